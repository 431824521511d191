package pipeline_test

import (
	"context"
	"fmt"
	"log"

	"github.com/scree-ml/scree/models/pipeline"
)

func ExamplePipeline_Classify() {
	ctx := context.Background()
	model, err := pipeline.Load(ctx, "distilbert/distilbert-base-uncased-finetuned-sst-2-english") // or a run's output
	if err != nil {
		log.Fatal(err)
	}
	classes, err := model.Classify(ctx, "The view was worth the climb")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(classes[0].Label, classes[0].Scores)
}
