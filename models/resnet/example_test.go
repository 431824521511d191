package resnet_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/resnet"
)

// Importing the package lets package models make its types. This is ResNet-50 for ten classes, with random weights.
func Example() {
	model, err := models.New("resnet", models.Config{"num_labels": 10}, models.SequenceClassifier)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Info().Width, model.Info().HeadModules)
	// Output: 2048 [classifier]
}
