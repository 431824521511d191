package models

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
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
	return func(yield func(int32, error) bool) {
		info := model.Info()
		unseen, ends := prompt, info.Config.endTokens()
		if len(prompt) == 0 {
			unseen = info.Config.Tokens("bos_token_id")
		}
		if err := errors.Join(sampling.check(), checkPrompt(unseen, info)); err != nil {
			yield(0, err)
			return
		}
		// Whole powers of two keep the plans for all requests few.
		capacity := min(1<<bits.Len(uint(max(len(unseen)+min(sampling.MaxTokens, info.Positions), 255))), info.Positions)
		text, cache, sampler := slices.Clone(unseen), nn.NewCache(capacity), newSampler(sampling)
		for range sampling.MaxTokens {
			if cache.Len()+len(unseen) > capacity {
				unseen, cache = text[len(text)-(capacity+1)/2:], nn.NewCache(capacity)
			}
			if length := cache.Len(); length > 0 && length == info.Recache {
				unseen, cache = text[len(text)-length-1:], nn.NewCache(capacity)
			}
			logits, err := feed(ctx, model, cache, unseen)
			if err == nil {
				err = checkLogits(logits)
			}
			if err != nil {
				yield(0, err)
				return
			}
			token := sampler.pick(logits)
			if slices.Contains(ends, token) || !yield(token, nil) {
				return
			}
			text, unseen = append(text, token), []int32{token}
		}
	}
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

// checkLogits lets some be -Inf, by which a model can rule tokens out.
func checkLogits(logits []float32) error {
	if largest := float64(slices.Max(logits)); math.IsNaN(largest) || math.IsInf(largest, 0) {
		return fmt.Errorf("the model gives logits that are not finite (%v); its training may have diverged", largest)
	}
	return nil
}

// feed adds tokens to the cache and returns the logits after the last. Chunks
// are powers of two, so a few plans serve prompts of every length.
func feed(ctx context.Context, model Model, cache *nn.Cache, tokens []int32) ([]float32, error) {
	const maxChunk = 256
	cache.Expect(len(tokens))
	for {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		n := min(1<<(bits.Len(uint(len(tokens)))-1), maxChunk)
		hidden := model.Hidden(tensor.FromSlice(tokens[:n], 1, n), cache)
		tokens = tokens[n:]
		if len(tokens) > 0 {
			if err := cache.Commit(); err != nil {
				return nil, err
			}
			continue
		}
		logits := model.Logits(hidden.Index(1, -1))
		if err := cache.Commit(logits); err != nil {
			return nil, err
		}
		return tensor.ToSlice[float32](logits)
	}
}
