package textgen_test

import (
	"context"
	"fmt"
	"log"

	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/pretrained"
)

func Example() {
	ctx := context.Background()
	// A real one is opened by textgen.Load. This one has random weights.
	model, err := pretrained.New(ctx, "gpt2", pretrained.Options{
		Config: models.Config{"n_layer": 1, "n_embd": 8, "n_head": 1}, Tokenizer: tokenizer.Bytes(), ChatTemplate: "chatml",
	})
	if err != nil {
		log.Fatal(err)
	}
	generator := textgen.New(model)
	chat, err := generator.NewChat("Answer in one sentence.")
	if err != nil {
		log.Fatal(err)
	}
	options := generator.Defaults()
	options.MaxTokens = 5
	for _, question := range []string{"What is scree?", "How does it form?"} {
		for _, err := range chat.Send(ctx, question, options) { // it yields the text as it comes
			if err != nil {
				log.Fatal(err)
			}
		}
	}
	for _, message := range chat.Messages {
		fmt.Print(message.Role, " ")
	}
	// Output: system user assistant user assistant
}
