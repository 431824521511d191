package language

import (
	"context"
	"fmt"

	"github.com/scree-ml/scree/models"
)

// Continue writes the prompt, then its continuation as it comes, and then a line break.
func (m Model) Continue(ctx context.Context, prompt string, sampling models.Sampling, write func(text string) error) error {
	ids, err := m.Tokenizer.Encode(prompt)
	if err != nil {
		return fmt.Errorf("the prompt: %w", err)
	}
	before, _ := m.Tokenizer.Surround()
	ids = append(before, ids...)
	// Training closes examples with the tokenizer's end token, which the model's list may lack.
	end, stops := m.Tokenizer.EndOfText()
	stops = stops && len(m.Info().Config.Tokens("eos_token_id")) > 0
	printer := m.Tokenizer.NewPrinter(ids)
	for token, err := range models.Generate(ctx, m.Model, ids, sampling) {
		if err != nil {
			return err
		}
		if stops && token == end {
			break
		}
		if text := printer.Add(token); text != "" {
			if err := write(prompt + text); err != nil {
				return err
			}
			prompt = ""
		}
	}
	return write(prompt + printer.Flush() + "\n")
}
