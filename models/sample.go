package models

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Sampling says how [Generate] chooses tokens.
type Sampling struct {
	MaxTokens int
	// Temperature divides the logits; 0 always takes the likeliest token.
	Temperature float64
	// TopK, if not 0, keeps only that many of the likeliest tokens.
	TopK int
	// TopP, if not 0, then keeps the fewest whose probabilities add up to it.
	TopP float64
	Seed uint64
}

func (s Sampling) check() error {
	switch {
	case s.MaxTokens < 0 || s.TopK < 0:
		return fmt.Errorf("max-tokens %d and top-k %d must not be negative", s.MaxTokens, s.TopK)
	case !(s.Temperature >= 0) || math.IsInf(s.Temperature, 1):
		return fmt.Errorf("temperature %v must be finite and not negative", s.Temperature)
	case !(s.TopP >= 0 && s.TopP <= 1):
		return fmt.Errorf("top-p %v must be between 0 and 1", s.TopP)
	}
	return nil
}

type candidate struct {
	token  int32
	weight float64
}

type sampler struct {
	Sampling
	rng        *rand.Rand
	candidates []candidate
}

func newSampler(s Sampling) *sampler {
	return &sampler{Sampling: s, rng: rand.New(rand.NewPCG(s.Seed, 0))}
}

func (s *sampler) pick(logits []float32) int32 {
	best := 0
	for i, logit := range logits {
		if logit > logits[best] {
			best = i
		}
	}
	if s.Temperature == 0 {
		return int32(best)
	}
	s.candidates = s.candidates[:0]
	for i, logit := range logits {
		// Leaving out what a float64 sum would lose anyway makes sorting cheap.
		if gap := float64(logit-logits[best]) / s.Temperature; gap > -36 {
			s.candidates = append(s.candidates, candidate{int32(i), math.Exp(gap)})
		}
	}
	kept := s.candidates
	if s.TopK > 0 || s.TopP > 0 && s.TopP < 1 {
		slices.SortFunc(kept, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.weight, a.weight), int(a.token-b.token)) })
		kept = kept[:min(len(kept), cmp.Or(s.TopK, len(kept)))]
		kept = upTo(kept, cmp.Or(s.TopP, 1))
	}
	kept = upTo(kept, s.rng.Float64())
	return kept[len(kept)-1].token
}

// upTo returns the first candidates that make up a share of their total weight.
func upTo(candidates []candidate, share float64) []candidate {
	total, sum := 0.0, 0.0
	for _, c := range candidates {
		total += c.weight
	}
	for i, c := range candidates {
		sum += c.weight
		if sum >= share*total {
			return candidates[:i+1]
		}
	}
	return candidates
}
