package vit_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/vit"
)

// Importing the package lets package models make its types. This is ViT-B for ten classes, with random weights.
func Example() {
	model, err := models.New("vit", models.Config{"num_labels": 10}, models.SequenceClassifier)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Info().Width, model.Info().HeadModules)
	// Output: 768 [classifier]
}
