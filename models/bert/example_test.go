package bert_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/bert"
)

// Importing the package lets package models make and load its types. This is a classifier of texts, with random weights.
func Example() {
	network, err := models.NewNetwork("distilbert", models.Config{"num_labels": 3}, models.SequenceHead)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(network.Width, network.HeadModules())
	// Output: 768 [classifier pre_classifier]
}
