package modernbert_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/modernbert"
)

// Importing the package lets package models make and load its types. This is a tagger, with random weights.
func Example() {
	network, err := models.NewNetwork("modernbert", models.Config{"num_labels": 9}, models.TokenHead)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(network.Width, network.HeadModules())
	// Output: 768 [classifier head]
}
