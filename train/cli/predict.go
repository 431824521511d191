package cli

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/language"
)

func predictCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	source, sampling := defineModelFlags(flags), defineSamplingFlags(flags, true)
	rows := defineRowFlags(flags, "the rows to answer: a `file`, folder or glob")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "data"); err != nil || !p.leads() {
			return err
		}
		files, err := rows.find(ctx)
		if err != nil {
			return err
		}
		alone := &process{console: p.console}
		if pass, err := rows.passOver(ctx, alone, source, files, train.Setup{Use: train.Predicting}); err != nil {
			return err
		} else if pass != nil {
			return predict(ctx, alone, pass)
		}
		m, err := source.load(ctx, p)
		if err != nil {
			return err
		}
		if files, err = rows.apply(ctx, m, files, language.PromptLayouts); err != nil {
			return err
		}
		g := m.Generator()
		prompts, err := promptsOf(ctx, m, g, files)
		if err != nil {
			return err
		}
		options, batchSize := sampling.over(g.Defaults().Sampling), cmp.Or(int(rows.batchSize), 16)
		options.Temperature = 0
		const sortedBatches = 8
		for some := range slices.Chunk(prompts, sortedBatches*batchSize) {
			texts, err := g.All(ctx, some, options, batchSize)
			for i := 0; i < len(texts) && err == nil; i++ {
				err = p.printJSON(map[string]string{"completion": texts[i]})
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
