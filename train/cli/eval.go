package cli

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/job"
	"github.com/scree-ml/scree/train/internal/language"
)

// evalTokens is the default window, and how many tokens a pass takes.
const evalTokens = 1024

func evalCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	var length int
	var picture string
	pathFlag(flags, &picture, "confusion", "draw a classifier's or tagger's confusion matrix into this PNG `file`")
	source, rows := defineModelFlags(flags), defineRowFlags(flags, "the text to score: a `file`, folder or glob")
	overlong := flags.String("overlong", "", "as data.overlong: error, truncate or drop; by default error for a language model, and otherwise truncate")
	flags.Var((*decimal)(&length), "seq-len", "the `number` of tokens in a window; 0 means the model's positions, up to 1024")
	asJSON := flags.Bool("json", false, "print one JSON object")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "data"); err != nil {
			return err
		}
		if *overlong = strings.ToLower(*overlong); !slices.Contains([]string{"", "error", "truncate", "drop"}, *overlong) {
			return usageErrorf("-overlong is error, truncate or drop, not %q", *overlong)
		}
		files, err := rows.find(ctx)
		if err != nil {
			return err
		}
		setup := train.Setup{Use: train.Evaluating, SeqLen: length, Overlong: *overlong}
		if pass, err := rows.passOver(ctx, p, source, files, setup); err != nil {
			return err
		} else if pass != nil {
			return judge(ctx, p, pass, *asJSON, picture)
		}
		if picture != "" {
			return usageErrorf("-confusion is not for a language model")
		}
		var m *language.Model
		err = p.firstOnEachMachine(func() (err error) {
			m, err = source.load(ctx, p)
			return err
		})
		if err != nil {
			return err
		}
		m.Length, m.Overlong = cmp.Or(length, min(m.Info().Positions, evalTokens)), *overlong
		if err := m.CheckLength(); err != nil {
			return fmt.Errorf("-seq-len: %w", err)
		}
		if files, err = rows.apply(ctx, m, files, language.Layouts); err != nil {
			return err
		}
		examples, err := m.Read(ctx, files)
		if err != nil {
			return err
		}
		defer func() { _ = examples.Close() }() // they were only read
		if err := p.group.Agree(map[string]string{"-model": source.model, "-data": job.Describe(examples.Len(), examples.Source)}); err != nil {
			return err
		}
		batches := job.Reporting(data.Loader[data.Sequence]{Dataset: examples, BatchSize: examplesPerPass(examples), Processes: p.group}, p.scored)
		loss, tokens, err := train.Evaluate(ctx, m.Model, train.NextTokenLoss(m.Model), batches, p.group)
		if err != nil {
			return err
		}
		perplexity := min(math.Exp(loss), math.MaxFloat64) // JSON has no infinity
		if *asJSON {
			return p.printJSON(map[string]any{"loss": loss, "perplexity": perplexity, "tokens": tokens})
		}
		return p.printf("loss %.4f, perplexity %.2f, %d tokens\n", loss, perplexity, tokens)
	}
}

// examplesPerPass returns how many examples make about evalTokens, going by some of them.
func examplesPerPass(examples data.Dataset[data.Sequence]) int {
	count, tokens := 0, 0
	for i := 0; i < examples.Len(); i += examples.Len()/100 + 1 {
		s, _ := examples.At(i) // a fault comes up again in the scoring
		count, tokens = count+1, tokens+len(s.Inputs)
	}
	return max(evalTokens*count/max(tokens, 1), 1)
}
