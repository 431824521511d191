package cli

import (
	"context"
	"flag"

	"github.com/scree-ml/scree/train/run"
)

func predictCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	in, sampling := defineInference(flags, "the rows to answer: a `file`, folder or glob"), defineSamplingFlags(flags, true)
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "data"); err != nil {
			return err
		}
		in.Generation, in.Stop = make(map[string]any), sampling.given.Stop
		if sampling.has("max-tokens") {
			in.Generation["max_new_tokens"] = sampling.given.MaxTokens
		}
		if sampling.has("repetition-penalty") {
			in.Generation["repetition_penalty"] = sampling.given.RepetitionPenalty
		}
		return run.Predict(ctx, *in, p.Options)
	}
}
