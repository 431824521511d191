// Package textgen generates text, where package generate gives tokens: it continues
// prompts and holds chats, as the text comes.
package textgen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/generate"
	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/pretrained"
)

// A Generator writes text with a language model. It is safe for concurrent use.
type Generator struct {
	Model   *pretrained.Model
	encoder *examples.Encoder
}

// New returns the generator of a model, which must be in evaluation mode while it generates.
func New(model *pretrained.Model) *Generator { return &Generator{model, model.Encoder()} }

// Load is [New] for the model that [pretrained.Open] gives with no options.
func Load(ctx context.Context, name string) (*Generator, error) {
	model, err := pretrained.Open(ctx, name, pretrained.Options{Kind: models.LanguageModel})
	if err != nil {
		return nil, err
	}
	return New(model), nil
}

// Options say how text is generated.
type Options struct {
	generate.Sampling
	// Stop ends the text just before the first of these strings.
	Stop []string
}

// Defaults returns the settings of the model's generation_config.json, and otherwise up to 512 greedy tokens.
func (g *Generator) Defaults() Options { return g.DefaultsOver(generate.Sampling{MaxTokens: 512}) }

// DefaultsOver returns a fallback, changed as the model's generation_config.json says.
func (g *Generator) DefaultsOver(s generate.Sampling) Options {
	fields := maps.Clone(g.Model.Generation)
	if sampled, said := fields["do_sample"].(bool); sampled {
		s.Temperature, s.TopK = 1, 50 // as in transformers
	} else if said {
		fields["temperature"] = 0
	} else if s.Temperature == 0 {
		delete(fields, "temperature")
	}
	for field, into := range map[string]any{
		"max_new_tokens": &s.MaxTokens, "temperature": &s.Temperature, "top_k": &s.TopK, "top_p": &s.TopP, "min_p": &s.MinP,
		"repetition_penalty": &s.RepetitionPenalty,
	} {
		encoded, _ := json.Marshal(fields[field]) // it was decoded from JSON
		_ = json.Unmarshal(encoded, into)         // null, or a value of another type, changes nothing
	}
	return Options{Sampling: s}
}

// A Prompt is the start of a text, or a conversation that the assistant is to answer.
type Prompt struct {
	IDs []int32
	// IsChat says that an answer follows: a text of its own, which the end of the turn closes.
	IsChat bool
}

// Text returns the prompt that is some text, after any token that the tokenizer starts a text with.
func (g *Generator) Text(text string) (Prompt, error) {
	ids, err := g.encoder.Prompt(text)
	if err != nil {
		return Prompt{}, fmt.Errorf("the prompt: %w", err)
	}
	return Prompt{IDs: ids}, nil
}

// Conversation returns the prompt for the assistant's next turn.
func (g *Generator) Conversation(c chat.Conversation) (Prompt, error) {
	template, err := g.encoder.Template()
	if err != nil {
		return Prompt{}, err
	}
	ids, err := template.Prompt(c)
	return Prompt{IDs: ids, IsChat: true}, err
}

// endsOf returns the tokens at which the text after a prompt ends, beside the config's.
func (g *Generator) endsOf(p Prompt) []int32 {
	ends := g.Model.Generation.Tokens("eos_token_id")
	if p.IsChat {
		if template, err := g.encoder.Template(); err == nil {
			if end, ok := template.EndOfTurn(); ok {
				ends = append(ends, end)
			}
		}
	} else if end, ok := g.Model.Tokenizer.EndOfText(); ok && len(g.encoder.Ends) > 0 {
		ends = append(ends, end) // training closes examples with it, and the model's list may lack it
	}
	return ends
}

// ErrFull follows a text that ended because the model has no more positions.
var ErrFull = errors.New("the text has filled the model's positions")

// Stream yields the text that follows a prompt, in whole characters.
func (g *Generator) Stream(ctx context.Context, p Prompt, options Options) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) { g.stream(ctx, generate.NewSession(g.Model), p, options)(yield) }
}

func (g *Generator) stream(ctx context.Context, session *generate.Session, p Prompt, options Options) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		stopped := false
		full, err := g.run(ctx, session, []Prompt{p}, options, func(_ int, text string) bool {
			stopped = !yield(text, nil)
			return !stopped
		})
		if full > 0 && err == nil {
			err = ErrFull
		}
		if err != nil && !stopped {
			yield("", err)
		}
	}
}

// All returns the text that follows each prompt. They go through the model together. With a seed, each
// prompt gets the next one, so copies of a prompt have different answers. If the error is [ErrFull],
// the texts are there, and some have been cut short.
func (g *Generator) All(ctx context.Context, prompts []Prompt, options Options) ([]string, error) {
	texts := make([]string, len(prompts))
	full, err := g.run(ctx, generate.NewSession(g.Model), prompts, options, func(prompt int, text string) bool {
		texts[prompt] += text
		return true
	})
	if full > 0 && err == nil {
		err = fmt.Errorf("for %d of %d prompts, %w", full, len(prompts), ErrFull)
	}
	return texts, err
}

// run gives emit each prompt's text as it comes, and counts the prompts that ran out of positions.
func (g *Generator) run(ctx context.Context, session *generate.Session, prompts []Prompt, options Options, emit func(prompt int, text string) bool) (full int, err error) {
	requests, writers := make([]generate.Request, len(prompts)), make([]*writer, len(prompts))
	stops := slices.DeleteFunc(slices.Clone(options.Stop), func(stop string) bool { return stop == "" })
	for i, p := range prompts {
		writers[i] = newWriter(g.Model.Tokenizer, p, stops)
		requests[i] = generate.Request{Prompt: p.IDs, Sampling: options.Sampling, Ends: g.endsOf(p), Done: func() bool { return writers[i].stopped }}
		if options.Seed != nil {
			requests[i].Seed = new(*options.Seed + uint64(i))
		}
	}
	slid := false
	for token, err := range session.Tokens(ctx, requests...) {
		if err != nil {
			return 0, err
		}
		if token.IsEnd {
			continue
		}
		w := writers[token.Request]
		if text := w.add(token.ID); text != "" && !emit(token.Request, text) {
			return 0, nil
		}
		if token.IsFull && !w.stopped && !options.Slide {
			full++
		}
		slid = slid || token.IsFull && options.Slide
	}
	for i, w := range writers {
		if text := w.flush(); text != "" && !emit(i, text) {
			return 0, nil
		}
	}
	if slid {
		progress.Notef(ctx, "the text passed the model's %d positions, and went on from the latest half of them", g.Model.Info().Positions)
	}
	return full, nil
}
