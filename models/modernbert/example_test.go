package modernbert_test

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/models"
	_ "github.com/scree-ml/scree/models/modernbert"
)

// Importing the package lets package models make its types. This is a tagger, with random weights.
func Example() {
	model, err := models.New("modernbert", models.Config{"num_labels": 9}, models.TokenClassifier)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Info().Width, model.Info().HeadModules)
	// Output: 768 [classifier head]
}
