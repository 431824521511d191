package gguf_test

import (
	"context"
	"log"

	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/gguf"
	_ "github.com/scree-ml/scree/models/llama"
)

func ExampleWrite() {
	const name = "HuggingFaceTB/SmolLM2-135M-Instruct" // or a run's model folder
	ctx := context.Background()
	model, err := models.Load(ctx, name, nil)
	if err != nil {
		log.Fatal(err)
	}
	t, err := tokenizer.Load(ctx, name)
	if err != nil {
		log.Fatal(err)
	}
	if err := gguf.Write(ctx, "smollm2.gguf", model, t, gguf.Options{Type: "q8"}); err != nil {
		log.Fatal(err)
	}
}
