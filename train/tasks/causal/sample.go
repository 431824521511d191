package causal

import (
	"context"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/language"
)

type sampleConfig struct {
	Prompt      string  `yaml:"prompt,omitempty"`
	MaxTokens   int     `yaml:"max_tokens"`
	Temperature float64 `yaml:"temperature"`
	TopK        int     `yaml:"top_k"`
}

func (c sampleConfig) check() error {
	for key, x := range map[string]float64{"max_tokens": float64(c.MaxTokens), "temperature": c.Temperature, "top_k": float64(c.TopK)} {
		if !(x >= 0) || math.IsInf(x, 1) {
			return &train.KeyError{Key: "sample." + key, Err: fmt.Errorf("%v must be finite and not negative", x)}
		}
	}
	return nil
}

// sampler returns nil if no sample is wanted.
func (c sampleConfig) sampler(m language.Model, setup train.Setup) func(context.Context, data.Dataset[data.Sequence]) (string, error) {
	if c.MaxTokens == 0 {
		return nil
	}
	return func(ctx context.Context, examples data.Dataset[data.Sequence]) (text string, err error) {
		prompt := c.Prompt
		if prompt == "" {
			prompt = defaultPrompt(m.Tokenizer, examples, setup.SeqLen)
		}
		sampling := models.Sampling{MaxTokens: c.MaxTokens, Temperature: c.Temperature, TopK: c.TopK, Seed: setup.Seed}
		err = m.Continue(ctx, prompt, sampling, func(more string) error {
			text += more
			return nil
		})
		return text, err
	}
}

// defaultPrompt is the first pair's prompt or the start of a paragraph.
func defaultPrompt(tokenizer *data.Tokenizer, examples data.Dataset[data.Sequence], length int) string {
	const searched, taken = 2048, 12
	var tokens []int32
	for i := 0; i < examples.Len() && len(tokens) < searched; i++ {
		s, _ := examples.At(i) // a fault stops the training
		prompt := 0
		for prompt < len(s.Targets) && s.Targets[prompt] == nn.Ignore {
			prompt++
		}
		if 0 < prompt && prompt < len(s.Inputs) {
			return tokenizer.Decode(s.Inputs[:prompt+1])
		}
		tokens = append(tokens, s.Inputs...)
	}
	text := tokenizer.Decode(tokens)
	for paragraph := range strings.SplitSeq(text[strings.Index(text, "\n\n")+1:], "\n\n") {
		ids, err := tokenizer.Encode(strings.TrimLeft(paragraph, "\n"))
		if err == nil && len(ids) > 0 && !strings.ContainsAny(tokenizer.Decode(ids[:1]), " \t") {
			tokens = ids
			break
		}
	}
	return strings.Trim(tokenizer.Decode(tokens[:min(len(tokens), taken, length)]), string(utf8.RuneError))
}
