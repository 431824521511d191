package cli

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"iter"
	"math"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
)

// evalTokens is the default window, and how many tokens a pass takes.
const evalTokens = 1024

func evalCommand(flags *flag.FlagSet) func(context.Context, *console) error {
	source := defineModelFlags(flags)
	path := flags.String("data", "", "the text to score: a `file`, folder or glob")
	field := fieldFlag(flags)
	seqLen := flags.Int("seq-len", 0, "the tokens in a window; 0 means the model's positions, up to 1024")
	asJSON := flags.Bool("json", false, "print one JSON object")
	return func(ctx context.Context, c *console) error {
		if err := requireFlags(flags, 0, "model", "data"); err != nil {
			return err
		}
		files, err := data.FindFiles(ctx, *field, *path)
		if err != nil {
			return err
		}
		var model models.Model
		var tokenizer *data.Tokenizer
		err = c.firstOnEachMachine(func() (err error) {
			model, tokenizer, err = source.load(ctx, c)
			return err
		})
		if err != nil {
			return err
		}
		if *seqLen == 0 {
			*seqLen = min(model.Info().Positions, evalTokens)
		}
		if err := checkLength(*seqLen, model); err != nil {
			return fmt.Errorf("-seq-len: %w", err)
		}
		corpus, err := corpusFor(ctx, files, tokenizer, model, *seqLen)
		if err != nil {
			return err
		}
		defer func() { _ = corpus.Close() }() // it was only read
		if err := c.processes.Agree(map[string]string{"-model": source.model, "-data": describeCorpus(corpus, corpus.Examples(*seqLen))}); err != nil {
			return err
		}
		batches := c.scoring(corpus.Examples(*seqLen), max(evalTokens / *seqLen, 1))
		loss, tokens, err := train.Evaluate(ctx, model, train.NextTokenLoss(model), batches, c.processes)
		if err != nil {
			return err
		}
		perplexity := min(math.Exp(loss), math.MaxFloat64) // JSON has no infinity
		if *asJSON {
			return json.NewEncoder(c.stdout).Encode(map[string]any{"loss": loss, "perplexity": perplexity, "tokens": tokens})
		}
		return c.printf("loss %.4f, perplexity %.2f, %d tokens\n", loss, perplexity, tokens)
	}
}

// scoring yields every window in order, and shows how far it has got.
func (c *console) scoring(windows data.Dataset[data.Sequence], rows int) iter.Seq2[[]data.Sequence, error] {
	return func(yield func([]data.Sequence, error) bool) {
		defer c.endBar()
		c.endBar()
		loader := data.Loader[data.Sequence]{Dataset: windows, BatchSize: rows, Processes: c.processes}
		for batch, err := range loader.Epoch() {
			if !yield(batch, err) {
				return
			}
			if done, total := loader.Position, windows.Len(); done < total {
				c.progress(fmt.Sprintf("scoring window %d/%d", done, total), int64(done), int64(total))
			}
		}
	}
}
