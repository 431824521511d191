package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"iter"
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
	source, reading := defineModelFlags(flags), defineRowFlags(flags, "the text to score: a `file`, folder or glob")
	overlong := flags.String("overlong", "error", "as data.overlong: error, truncate or drop")
	flags.Var((*decimal)(&length), "seq-len", "the `number` of tokens in a window; 0 means the model's positions, up to 1024")
	asJSON := flags.Bool("json", false, "print one JSON object")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "data"); err != nil {
			return err
		}
		if *overlong = strings.ToLower(*overlong); !slices.Contains([]string{"error", "truncate", "drop"}, *overlong) {
			return usageErrorf("-overlong is error, truncate or drop, not %q", *overlong)
		}
		files, err := reading.Find(ctx, reading.path)
		if err != nil {
			return err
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
		examples, err := m.Read(ctx, reading.apply(ctx, m, files, language.Layouts))
		if err != nil {
			return err
		}
		defer func() { _ = examples.Close() }() // they were only read
		if err := p.group.Agree(map[string]string{"-model": source.model, "-data": job.Describe(examples.Len(), examples.Source)}); err != nil {
			return err
		}
		batches := scoring(p, examples.Dataset, examplesPerPass(examples))
		loss, tokens, err := train.Evaluate(ctx, m.Model, train.NextTokenLoss(m.Model), batches, p.group)
		if err != nil {
			return err
		}
		perplexity := min(math.Exp(loss), math.MaxFloat64) // JSON has no infinity
		if *asJSON {
			return json.NewEncoder(p.stdout).Encode(map[string]any{"loss": loss, "perplexity": perplexity, "tokens": tokens})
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

// scoring yields every example in order, and shows how far it has got.
func scoring[E any](p *process, examples data.Dataset[E], batchSize int) iter.Seq2[[]E, error] {
	return func(yield func([]E, error) bool) {
		defer p.endBar()
		p.endBar()
		loader := data.Loader[E]{Dataset: examples, BatchSize: batchSize, Processes: p.group}
		for batch, err := range loader.Epoch() {
			if !yield(batch, err) {
				return
			}
			if done, total := loader.Position, examples.Len(); done < total {
				p.progress(fmt.Sprintf("scoring example %d/%d", done, total), int64(done), int64(total))
			}
		}
	}
}
