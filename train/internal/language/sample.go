package language

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
)

// SampleConfig is the config's section sample.
type SampleConfig struct {
	Prompt      string  `yaml:"prompt,omitempty"`
	MaxTokens   int     `yaml:"max_tokens"`
	Temperature float64 `yaml:"temperature"`
	TopK        int     `yaml:"top_k"`
	// Questions are put to the model as a user's, before training too.
	Questions []string `yaml:"questions,omitempty"`
}

// DefaultSample makes none, until MaxTokens is set.
var DefaultSample = SampleConfig{Temperature: 0.7, TopK: 40}

// Check refuses a number that is out of range.
func (c SampleConfig) Check() error {
	for key, x := range map[string]float64{"max_tokens": float64(c.MaxTokens), "temperature": c.Temperature, "top_k": float64(c.TopK)} {
		if !(x >= 0) || math.IsInf(x, 1) {
			return &train.KeyError{Key: "sample." + key, Err: fmt.Errorf("%v must be finite and not negative", x)}
		}
	}
	return nil
}

// Sampler returns nil if no sample is wanted.
func (c SampleConfig) Sampler(m *Model, seed uint64) (func(context.Context, data.Dataset[data.Sequence]) (string, error), error) {
	g := m.Generator()
	if _, err := g.Text(c.Prompt); err != nil {
		return nil, &train.KeyError{Key: "sample.prompt", Err: errors.Unwrap(err)}
	}
	questions := make([]textgen.Prompt, len(c.Questions))
	for i, question := range c.Questions {
		var err error
		if questions[i], err = g.Conversation(chat.Conversation{Messages: []chat.Message{{Role: chat.User, Content: question}}}); err != nil {
			return nil, &train.KeyError{Key: "sample.questions", Err: err}
		}
	}
	if c.MaxTokens == 0 && len(questions) == 0 {
		return nil, nil
	}
	options := textgen.Options{Sampling: models.Sampling{MaxTokens: cmp.Or(c.MaxTokens, 64), Temperature: c.Temperature, TopK: c.TopK, Seed: seed}}
	return func(ctx context.Context, examples data.Dataset[data.Sequence]) (text string, err error) {
		if len(questions) > 0 {
			answers, err := g.All(ctx, questions, options, len(questions))
			for i, answer := range answers {
				text += fmt.Sprintf("> %s\n%s\n", c.Questions[i], answer)
			}
			return text, err
		}
		if text = c.Prompt; text == "" {
			text = defaultPrompt(m.Tokenizer, examples, m.Length)
		}
		prompt, err := g.Text(text)
		if err != nil {
			return "", err
		}
		continued, err := g.All(ctx, []textgen.Prompt{prompt}, options, 1)
		return text + strings.Join(continued, "") + "\n", err
	}, nil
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
