package textgen_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/scree-ml/scree/models/llama"
	"github.com/scree-ml/scree/models/textgen"
)

func Example() {
	ctx := context.Background()
	generator, err := textgen.Load(ctx, "HuggingFaceTB/SmolLM2-135M-Instruct") // or a run's output, an adapter or a checkpoint
	if err != nil {
		log.Fatal(err)
	}
	chat, err := generator.NewChat("Answer in one sentence.")
	if err != nil {
		log.Fatal(err)
	}
	options := generator.Defaults()
	options.Stop = []string{"\n\n"}
	for _, question := range []string{"What is scree?", "How does it form?"} {
		for text, err := range chat.Send(ctx, question, options) {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Print(text)
		}
		fmt.Println()
	}
}
