package models

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"slices"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Generate yields the tokens that follow prompt, one at a time, and stops after
// sampling.MaxTokens or at an eos_token_id of the model's config or generation config,
// which it leaves out. Logits that are not finite are an error. An empty
// prompt starts from bos_token_id. When the text outgrows the model's
// positions, it goes on from the most recent half of them.
//
// The model should be in evaluation mode. Any number of goroutines may generate
// from it at once.
func Generate(ctx context.Context, model Model, prompt []int32, sampling Sampling) iter.Seq2[int32, error] {
	return func(yield func(int32, error) bool) { NewSession(model).Generate(ctx, prompt, sampling)(yield) }
}

// A Session generates from one model again and again, and keeps its cache between
// prompts that each start with all that went before, as the turns of a chat do. It serves one goroutine,
// and the model must not change while it is in use.
type Session struct {
	model    Model
	feeder   *feeder
	capacity int
	cached   []int32
}

// NewSession returns one with an empty cache.
func NewSession(model Model) *Session { return &Session{model: model} }

// Generate is like the function of that name.
func (s *Session) Generate(ctx context.Context, prompt []int32, sampling Sampling) iter.Seq2[int32, error] {
	return func(yield func(int32, error) bool) {
		info := s.model.Info()
		text, ends := startOf(prompt, info), info.Config.EndTokens()
		if err := errors.Join(sampling.check(), checkPrompt(text, info)); err != nil {
			yield(0, err)
			return
		}
		capacity, sampler, first := capacityFor(len(text), sampling, info), newSampler(sampling), 0
		for range sampling.MaxTokens {
			if len(text)-first > capacity {
				first = len(text) - (capacity+1)/2
			}
			var token int32
			logits, err := s.logitsAfter(ctx, text[first:], capacity)
			if err == nil {
				token, err = sampler.next(logits, text)
			}
			if err != nil {
				yield(0, err)
				return
			}
			if slices.Contains(ends, token) || !yield(token, nil) {
				return
			}
			text = append(text, token)
		}
	}
}

// startOf returns a copy of the prompt or, if that is empty, the model's first token.
func startOf(prompt []int32, info Info) []int32 {
	if len(prompt) == 0 {
		return info.Config.Tokens("bos_token_id")
	}
	return slices.Clone(prompt)
}

// capacityFor returns a power of two, which keeps the plans for all requests few.
func capacityFor(prompt int, sampling Sampling, info Info) int {
	return min(1<<bits.Len(uint(max(prompt+min(sampling.MaxTokens, info.Positions), 255))), info.Positions)
}

// logitsAfter feeds the model as much of a text as the cache does not hold.
func (s *Session) logitsAfter(ctx context.Context, text []int32, capacity int) ([]float32, error) {
	held, recache := len(s.cached), s.model.Info().Recache
	if held == 0 || held >= len(text) || len(text) > s.capacity || held <= recache && len(text) > recache || !slices.Equal(s.cached, text[:held]) {
		cache := nn.NewCache(capacity)
		s.feeder = newFeeder(s.model, cache, func(ids *tensor.Tensor) *tensor.Tensor { return s.model.Hidden(ids, cache) })
		s.capacity, s.cached = capacity, nil
	}
	unseen := text[len(s.cached):]
	logits, err := s.feeder.feed(ctx, unseen, 1)
	if s.cached = append(s.cached, unseen...); err != nil {
		s.cached = nil
	}
	return logits, err
}

func checkPrompt(prompt []int32, info Info) error {
	switch {
	case len(prompt) == 0:
		return errors.New("the prompt is empty, and the model has no bos_token_id to start from")
	case len(prompt) > info.Positions:
		return fmt.Errorf("the prompt has %d tokens, and the model takes at most %d", len(prompt), info.Positions)
	case slices.Min(prompt) < 0 || int(slices.Max(prompt)) >= info.Vocabulary:
		return fmt.Errorf("the prompt has a token outside the model's vocabulary of %d", info.Vocabulary)
	}
	return nil
}
