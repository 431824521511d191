package cli

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/train/internal/language"
)

func predictCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	source, sampling := defineModelFlags(flags), defineSamplingFlags(flags, true)
	reading := defineRowFlags(flags, "the rows to answer: a `file`, folder or glob")
	batchSize := decimal(16)
	flags.Var(&batchSize, "batch-size", "the `number` of rows that go through the model together")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "data"); err != nil || !p.leads() {
			return err
		}
		if batchSize < 1 || batchSize > 1<<16 {
			return usageErrorf("-batch-size is between 1 and 65536")
		}
		files, err := reading.Find(ctx, reading.path)
		if err != nil {
			return err
		}
		m, err := source.load(ctx, p)
		if err != nil {
			return err
		}
		g := m.Generator()
		prompts, err := promptsOf(ctx, m, g, reading.apply(ctx, m, files, language.PromptLayouts))
		if err != nil {
			return err
		}
		options, out := sampling.over(g.Defaults().Sampling), json.NewEncoder(p.stdout)
		options.Temperature = 0
		out.SetEscapeHTML(false)
		const sortedBatches = 8
		for some := range slices.Chunk(prompts, sortedBatches*int(batchSize)) {
			texts, err := g.All(ctx, some, options, int(batchSize))
			for i := 0; i < len(texts) && err == nil; i++ {
				p.endBar()
				p.closed = out.Encode(map[string]string{"completion": texts[i]})
				err = p.closed
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// promptsOf reads every row first, so that a fault in one costs no generation.
func promptsOf(ctx context.Context, m *language.Model, g *textgen.Generator, files *data.Files) (prompts []textgen.Prompt, err error) {
	err = files.RowsOf(ctx, language.PromptLayouts, func(layout int, row data.Row) error {
		var prompt textgen.Prompt
		item, err := m.Question(layout, row)
		if err == nil && item.Conversation != nil {
			prompt, err = g.Conversation(*item.Conversation)
		} else if err == nil {
			prompt, err = g.Text(item.Prompt)
		}
		if limit := m.Info().Positions; prompt.Len() > limit {
			return fmt.Errorf("the prompt has %d tokens, and the model takes at most %d", prompt.Len(), limit)
		}
		prompts = append(prompts, prompt)
		return err
	})
	if err == nil && len(prompts) == 0 {
		err = fmt.Errorf("%v: there are no rows", files)
	}
	return prompts, err
}
