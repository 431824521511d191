package bert_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/bert"
)

// Importing the package lets package models make its types. This is a classifier of texts, with random weights.
func Example() {
	model, err := models.New("distilbert", models.Config{"num_labels": 3}, models.SequenceClassifier)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Info().Width, model.Info().HeadModules)
	// Output: 768 [classifier pre_classifier]
}
