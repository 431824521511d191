package vit_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/vit"
)

// Importing the package lets package models make and load its types. This is ViT-B for ten classes, with random weights.
func Example() {
	network, err := models.NewNetwork("vit", models.Config{"num_labels": 10}, models.SequenceHead)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(network.Width, network.HeadModules())
	// Output: 768 [classifier]
}
