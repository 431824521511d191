package cli

import (
	"context"
	"flag"

	"github.com/scree-ml/scree/models"
)

func generateCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	var sampling models.Sampling
	source := defineModelFlags(flags)
	prompt := flags.String("prompt", "", "the `text` to continue")
	sampling.MaxTokens = 100
	flags.Var((*decimal)(&sampling.MaxTokens), "max-tokens", "the largest `number` of tokens to add")
	flags.Float64Var(&sampling.Temperature, "temperature", 1, "divides the logits; 0 always takes the likeliest token")
	flags.Var((*decimal)(&sampling.TopK), "top-k", "sample from this `number` of the likeliest tokens; 0 means all")
	flags.Float64Var(&sampling.TopP, "top-p", 1, "sample from the fewest tokens that have this much probability")
	var seed decimal
	flags.Var(&seed, "seed", "the same `number` gives the same text")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "prompt"); err != nil || !p.leads() {
			return err
		}
		sampling.Seed = uint64(seed)
		if sampling.TopP == 0 {
			sampling.TopK = 1
		}
		model, err := source.load(ctx, p)
		if err != nil {
			return err
		}
		return model.Continue(ctx, *prompt, sampling, func(text string) error { return p.printf("%s", text) })
	}
}
