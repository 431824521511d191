// Package generate samples tokens from a language model. Package textgen does the same with text.
package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"slices"

	"github.com/scree-ml/scree/internal/decoding"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
)

// A Request is a prompt, and how to continue it.
type Request struct {
	// Prompt, if empty, is the model's bos_token_id.
	Prompt []int32
	Sampling
	// Ends are the tokens at which to stop, beside the eos_token_id of the model's config.
	Ends []int32
	// Done, if not nil, is called after each token has been yielded, and can end the request.
	Done func() bool
}

// A Token is the next one of a request.
type Token struct {
	Request int // its place among the requests
	ID      int32
	// IsEnd marks the token at which the model has stopped, which is no part of its text.
	IsEnd bool
	// IsFull marks a token after which the model has no more positions. Its
	// request ends there, unless it has Slide.
	IsFull bool
}

// Tokens yields the tokens that follow some prompts, a step of all the requests at a time. They go
// through the model together, which reads its weights once for all, and equal prompts are read once.
//
// The model must be in evaluation mode. Any number of goroutines may generate from it at once.
func Tokens(ctx context.Context, model models.Model, requests ...Request) iter.Seq2[Token, error] {
	return NewSession(model).Tokens(ctx, requests...)
}

// A Session keeps its cache from one request to the next, if that starts with all that went before,
// as the turns of a chat do. It serves one goroutine, and the model must not change while it is in use.
type Session struct {
	model models.Model
	last  *batch // of the last call, if that had one request
}

// NewSession returns one with an empty cache.
func NewSession(model models.Model) *Session { return &Session{model: model} }

// A row is a request that is running.
type row struct {
	Request
	number  int
	sampler *sampler
	text    []int32 // the prompt, and what has been added
	first   int     // where in text the model's context starts
	added   int
	ended   bool
}

func (r *row) context() []int32 { return r.text[r.first:] }

// Tokens is like the function of that name.
func (s *Session) Tokens(ctx context.Context, requests ...Request) iter.Seq2[Token, error] {
	return func(yield func(Token, error) bool) {
		if err := s.run(ctx, requests, yield); err != nil {
			s.last = nil
			yield(Token{}, err)
		}
	}
}

// run is the one loop of generation.
func (s *Session) run(ctx context.Context, requests []Request, yield func(Token, error) bool) error {
	info := s.model.Info()
	rows, err := s.rowsOf(requests)
	if err != nil || len(rows) == 0 {
		return err
	}
	b := s.last
	if b == nil || len(rows) > 1 {
		b = &batch{model: s.model}
	}
	b.replaceRows(rows)
	for {
		if err := b.advance(ctx); err != nil {
			return err
		}
		if len(requests) == 1 {
			s.last = b
		}
		running := 0
		for i, r := range b.rows {
			if r.ended {
				continue
			}
			id, err := r.sampler.next(b.logits[i], r.text)
			if err != nil {
				return err
			}
			r.text, r.added = append(r.text, id), r.added+1
			t := Token{Request: r.number, ID: id, IsEnd: slices.Contains(r.Ends, id)}
			t.IsFull = !t.IsEnd && r.added < r.MaxTokens && len(r.context()) > info.Positions
			if !yield(t, nil) {
				return nil
			}
			r.ended = t.IsEnd || r.added == r.MaxTokens || t.IsFull && !r.Slide || r.Done != nil && r.Done()
			if t.IsFull {
				r.first = len(r.text) - (info.Positions+1)/2
			}
			if !r.ended {
				running++
			}
		}
		if running == 0 {
			return nil
		}
	}
}

// rowsOf checks the requests. It leaves out any that asks for no tokens.
func (s *Session) rowsOf(requests []Request) (rows []*row, err error) {
	if nn.IsTraining(s.model) {
		return nil, errors.New("the model is in training mode, so its dropout would change the text; call nn.Inference or nn.SetTraining first")
	}
	info := s.model.Info()
	for i, request := range requests {
		text := slices.Clone(request.Prompt)
		if len(text) == 0 {
			text = info.Config.Tokens("bos_token_id")
		}
		if err := cmp.Or(request.check(), CheckPrompt(text, info)); err != nil {
			return nil, err
		}
		request.Ends = slices.Concat(request.Ends, info.Config.Tokens("eos_token_id"))
		if request.MaxTokens > 0 {
			rows = append(rows, &row{Request: request, number: i, sampler: newSampler(request.Sampling), text: text})
		}
	}
	return rows, nil
}

// ErrLongPrompt is what the error for a prompt wraps if the model has too few positions for it.
var ErrLongPrompt = errors.New("the prompt is too long")

// CheckPrompt returns the error that generating from a prompt would.
func CheckPrompt(prompt []int32, info models.Info) error {
	switch {
	case len(prompt) == 0:
		return errors.New("the prompt is empty, and the model has no bos_token_id to start from")
	case len(prompt) > info.Positions:
		return fmt.Errorf("%w: it has %d tokens, and the model takes at most %d", ErrLongPrompt, len(prompt), info.Positions)
	case slices.Min(prompt) < 0 || int(slices.Max(prompt)) >= info.Vocabulary:
		return fmt.Errorf("the prompt has a token outside the model's vocabulary of %d", info.Vocabulary)
	}
	return nil
}

// capacityFor returns room for all that some rows may come to. It is a power of two, so that a few plans serve all requests.
func capacityFor(rows []*row, info models.Info) int {
	longest, more := 0, 0
	for _, r := range rows {
		longest, more = max(longest, len(r.context())), max(more, min(r.MaxTokens-r.added, info.Positions))
	}
	capacity := 1 << bits.Len(uint(max(longest+more, 255)))
	if len(rows) == 1 {
		return min(capacity, info.Positions)
	}
	return capacity
}

func asInputs(cache *decoding.Cache) *nn.Cache { return (*nn.Cache)(cache) }
