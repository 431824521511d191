package pipeline_test

import (
	"context"
	"fmt"
	"log"

	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/pipeline"
	"github.com/scree-ml/scree/pretrained"
)

func ExamplePipeline_Classify() {
	ctx := context.Background()
	// A real one is opened by pipeline.Load. This one has random weights.
	model, err := pretrained.New(ctx, "bert", pretrained.Options{
		Kind: models.SequenceClassifier, Labels: []string{"bad", "good"}, Tokenizer: tokenizer.Bytes(),
		Config: models.Config{"hidden_size": 24, "intermediate_size": 8, "num_hidden_layers": 1},
	})
	if err != nil {
		log.Fatal(err)
	}
	classes, err := pipeline.New(model).Classify(ctx, "The view was worth the climb")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", classes[0].Scores["bad"]+classes[0].Scores["good"])
	// Output: 1.000
}
