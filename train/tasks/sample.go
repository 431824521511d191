package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/generate"
	"github.com/scree-ml/scree/models/textgen"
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

// DefaultSample makes no sample, until MaxTokens is set.
var DefaultSample = SampleConfig{Temperature: 0.7, TopK: 40}

func (c SampleConfig) check() error {
	for key, x := range map[string]float64{"max_tokens": float64(c.MaxTokens), "temperature": c.Temperature, "top_k": float64(c.TopK)} {
		if !(x >= 0) || math.IsInf(x, 1) {
			return train.KeyErrorf("sample."+key, "%v must be finite and not negative", x)
		}
	}
	return nil
}

func (l *Language) encodeQuestions() error {
	if _, err := l.Encoder.Prompt(l.sample.Prompt); err != nil {
		return &train.KeyError{Key: "sample.prompt", Err: err}
	}
	for _, question := range l.sample.Questions {
		prompt, err := l.generator.Conversation(chat.Conversation{Messages: []chat.Message{{Role: chat.User, Content: question}}})
		if err != nil {
			return &train.KeyError{Key: "sample.questions", Err: err}
		}
		l.questions = append(l.questions, prompt)
	}
	return nil
}

// Sample implements [train.Sampler].
func (l *Language) Sample(ctx context.Context, step int, set *examples.Set) (text string, err error) {
	c, prompts := l.sample, l.questions
	if len(prompts) == 0 && (c.MaxTokens == 0 || step == 0) {
		return "", nil
	}
	if len(prompts) == 0 {
		text = cmp.Or(c.Prompt, l.defaultPrompt(set))
		prompt, err := l.generator.Text(text)
		if err != nil {
			return "", err
		}
		prompts = append(prompts, prompt)
	}
	sampling := generate.Sampling{MaxTokens: cmp.Or(c.MaxTokens, 64), Temperature: c.Temperature, TopK: c.TopK, Seed: &l.Setup.Seed, Slide: len(l.questions) == 0}
	answers, err := l.generator.All(ctx, prompts, textgen.Options{Sampling: sampling})
	if err != nil && !errors.Is(err, textgen.ErrFull) {
		return "", err
	}
	for i, answer := range answers {
		if i < len(c.Questions) {
			text += fmt.Sprintf("> %s\n", c.Questions[i])
		}
		text += answer + "\n"
	}
	return text, nil
}

// defaultPrompt is the first pair's prompt or the start of a paragraph.
func (l *Language) defaultPrompt(set *examples.Set) string {
	const searched, taken = 2048, 12
	tokenizer, tokens := l.Model.Tokenizer, []int32(nil)
	for i := 0; i < set.Len() && len(tokens) < searched; i++ {
		e, err := set.At(i)
		if err != nil { // it stops the training
			break
		}
		part := e.Parts[0]
		if prompt := slices.Index(part.Scored, true); prompt > 1 {
			return tokenizer.Decode(part.IDs[:prompt])
		}
		tokens = append(tokens, part.IDs[:part.Len()]...)
	}
	text := tokenizer.Decode(tokens)
	for paragraph := range strings.SplitSeq(text[strings.Index(text, "\n\n")+1:], "\n\n") {
		ids, err := tokenizer.Encode(strings.TrimLeft(paragraph, "\n"))
		if err == nil && len(ids) > 0 && !strings.ContainsAny(tokenizer.Decode(ids[:1]), " \t") {
			tokens = ids
			break
		}
	}
	return strings.Trim(tokenizer.Decode(tokens[:min(len(tokens), taken, l.Encoder.Limit)]), string(utf8.RuneError))
}
