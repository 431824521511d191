package cli

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
)

func generateCommand(flags *flag.FlagSet) func(context.Context, *console) error {
	var sampling models.Sampling
	source := defineModelFlags(flags)
	prompt := flags.String("prompt", "", "the `text` to continue")
	flags.IntVar(&sampling.MaxTokens, "max-tokens", 100, "the most tokens to add")
	flags.Float64Var(&sampling.Temperature, "temperature", 1, "divides the logits; 0 always takes the likeliest token")
	flags.IntVar(&sampling.TopK, "top-k", 0, "sample from this many of the likeliest tokens; 0 means all")
	flags.Float64Var(&sampling.TopP, "top-p", 1, "sample from the fewest tokens that have this much probability")
	seed := flags.Int64("seed", 0, "the same seed gives the same text")
	return func(ctx context.Context, c *console) error {
		if err := requireFlags(flags, 0, "model", "prompt"); err != nil || !c.leads() {
			return err
		}
		if sampling.Seed = uint64(*seed); sampling.TopP == 0 {
			sampling.TopK = 1
		}
		model, tokenizer, err := source.load(ctx, c)
		if err != nil {
			return err
		}
		return writeSample(ctx, c, model, tokenizer, *prompt, sampling)
	}
}

// writeSample prints the prompt and then its continuation as it comes.
func writeSample(ctx context.Context, c *console, model models.Model, tokenizer *data.Tokenizer, prompt string, sampling models.Sampling) error {
	ids, err := tokenizer.Encode(prompt)
	if err != nil {
		return fmt.Errorf("the prompt: %w", err)
	}
	var held []int32
	for token, err := range models.Generate(ctx, model, ids, sampling) {
		if err != nil {
			return err
		}
		held = append(held, token)
		text := tokenizer.Decode(held)
		if strings.HasSuffix(text, string(utf8.RuneError)) {
			continue // the rest of the character may follow
		}
		if err := c.printf("%s%s", prompt, text); err != nil {
			return err
		}
		prompt, held = "", nil
	}
	return c.printf("%s%s\n", prompt, tokenizer.Decode(held))
}
