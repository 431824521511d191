// Package textgen generates text, where package models generates tokens: it continues
// prompts and holds chats, as the text comes.
package textgen

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
)

// A Generator is a model, in evaluation mode, with its tokenizer. It is safe for concurrent use.
type Generator struct {
	Model     models.Model
	Tokenizer *tokenizer.Tokenizer
	template  func() (*chat.Template, error)
}

// New returns a generator.
func New(model models.Model, t *tokenizer.Tokenizer) *Generator {
	return &Generator{model, t, sync.OnceValues(func() (*chat.Template, error) { return chat.New(t) })}
}

// Load takes any name that [models.Load] does. An adapter is merged into its base.
func Load(ctx context.Context, name string) (*Generator, error) {
	model, err := models.Load(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	t, err := tokenizer.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	nn.Inference(model)
	return New(model, t), nn.Merge(model)
}

// Options say how text is generated.
type Options struct {
	models.Sampling
	// Stop ends the text just before the first of these strings.
	Stop []string
}

// Defaults returns those of the model's generation_config.json, and otherwise up to 512 greedy tokens.
func (g *Generator) Defaults() Options {
	return Options{Sampling: models.DefaultSampling(g.Model, models.Sampling{MaxTokens: 512})}
}

// A Prompt is the start of a text, or a conversation that the assistant is to answer.
type Prompt struct {
	ids    []int32
	ends   []int32 // beside the model's own
	answer bool    // what follows is a text of its own, with no special tokens
}

// Len returns the number of its tokens.
func (p Prompt) Len() int { return len(p.ids) }

// Text returns the prompt that is some text, after any token that the tokenizer starts a text with.
func (g *Generator) Text(text string) (Prompt, error) {
	ids, err := g.Tokenizer.Encode(text)
	if err != nil {
		return Prompt{}, fmt.Errorf("the prompt: %w", err)
	}
	before, _ := g.Tokenizer.Surround()
	if len(ids) >= len(before) && slices.Equal(ids[:len(before)], before) { // it was typed
		before = nil
	}
	return g.Tokens(append(before, ids...)), nil
}

// Tokens returns the prompt that is some ids, such as those of an example up to its answer.
func (g *Generator) Tokens(ids []int32) Prompt {
	p := Prompt{ids: ids}
	// Training closes examples with the tokenizer's end token, which the model's list may lack.
	if end, ok := g.Tokenizer.EndOfText(); ok && len(g.Model.Info().Config.Tokens("eos_token_id")) > 0 {
		p.ends = []int32{end}
	}
	return p
}

// Conversation returns the prompt for the assistant's next turn.
func (g *Generator) Conversation(c chat.Conversation) (Prompt, error) {
	template, err := g.template()
	if err != nil {
		return Prompt{}, err
	}
	p := Prompt{answer: true}
	if end, ok := template.EndOfTurn(); ok {
		p.ends = []int32{end}
	}
	p.ids, err = template.Prompt(c)
	return p, err
}

// Stream yields the text that follows a prompt, in whole characters.
func (g *Generator) Stream(ctx context.Context, p Prompt, options Options) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { g.stream(ctx, models.NewSession(g.Model), p, options)(yield) }
}

func (g *Generator) stream(ctx context.Context, session *models.Session, p Prompt, options Options) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		w := g.newWriter(p, options.Stop)
		for token, err := range session.Generate(ctx, p.ids, options.Sampling) {
			if err != nil {
				yield("", err)
				return
			}
			if text := w.add(token); text != "" && !yield(text, nil) {
				return
			}
			if w.stopped {
				break
			}
		}
		if text := w.flush(); text != "" {
			yield(text, nil)
		}
	}
}

// All returns the text that follows each prompt. It takes them in batches of up to that many, of like length.
func (g *Generator) All(ctx context.Context, prompts []Prompt, options Options, batchSize int) ([]string, error) {
	order, texts := make([]int, len(prompts)), make([]string, len(prompts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return prompts[a].Len() - prompts[b].Len() })
	for batch := range slices.Chunk(order, max(batchSize, 1)) {
		var ids [][]int32
		var writers []*writer
		for _, i := range batch {
			ids, writers = append(ids, prompts[i].ids), append(writers, g.newWriter(prompts[i], options.Stop))
		}
		_, err := models.GenerateAll(ctx, g.Model, ids, options.Sampling, func(row int, tokens []int32) bool {
			texts[batch[row]] += writers[row].add(tokens[len(tokens)-1])
			return writers[row].stopped
		})
		if err != nil {
			return nil, err
		}
		for row, w := range writers {
			texts[batch[row]] += w.flush()
		}
	}
	return texts, nil
}
