package generate

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Sampling says how tokens are chosen.
type Sampling struct {
	MaxTokens int
	// Temperature divides the logits; 0 always takes the likeliest token.
	Temperature float64
	// TopK, if not 0, keeps only that many of the likeliest tokens.
	TopK int
	// TopP, if not 0, then keeps the fewest whose probabilities add up to it.
	TopP float64
	// Seed, if not nil, makes the text repeatable. Otherwise each request draws its own.
	Seed *uint64
	// MinP then keeps the tokens that are at least this share as likely as the likeliest.
	MinP float64
	// RepetitionPenalty, if not 0, first divides the positive logits of the tokens that
	// the text already has, and multiplies the negative ones.
	RepetitionPenalty float64
	// Slide goes on past the model's positions, from the most recent half of them.
	Slide bool
}

func (s Sampling) check() error {
	switch {
	case s.MaxTokens < 0 || s.TopK < 0:
		return fmt.Errorf("max-tokens %d and top-k %d must not be negative", s.MaxTokens, s.TopK)
	case !(s.Temperature >= 0) || math.IsInf(s.Temperature, 1):
		return fmt.Errorf("temperature %v must be finite and not negative", s.Temperature)
	case !(s.TopP >= 0 && s.TopP <= 1):
		return fmt.Errorf("top-p %v must be between 0 and 1", s.TopP)
	case !(s.MinP >= 0 && s.MinP <= 1):
		return fmt.Errorf("min-p %v must be between 0 and 1", s.MinP)
	case !(s.RepetitionPenalty >= 0) || math.IsInf(s.RepetitionPenalty, 1):
		return fmt.Errorf("repetition-penalty %v must be finite and not negative", s.RepetitionPenalty)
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
	return &sampler{Sampling: s, rng: rand.New(rand.NewPCG(*cmp.Or(s.Seed, new(rand.Uint64())), 0))}
}

// next returns the token that follows a text. It may change the logits.
func (s *sampler) next(logits []float32, text []int32) (int32, error) {
	best := argMax(logits)
	// Some may be -Inf, by which a model can rule tokens out.
	if largest := float64(logits[best]); math.IsNaN(largest) || math.IsInf(largest, 0) {
		return 0, fmt.Errorf("the model gives logits that are not finite (%v); its training may have diverged", largest)
	}
	if penalty := float32(s.RepetitionPenalty); penalty != 0 && penalty != 1 {
		for _, token := range slices.Compact(slices.Sorted(slices.Values(text))) {
			if logits[token] < 0 {
				logits[token] *= penalty
			} else {
				logits[token] /= penalty
			}
		}
		best = argMax(logits)
	}
	return s.pick(logits, best), nil
}

// argMax returns the place of the first largest logit, or of one that is NaN. It is several times as fast as [slices.Max].
func argMax(logits []float32) int {
	best, largest := 0, logits[0]
	for i, logit := range logits {
		if logit <= largest {
			continue
		}
		if best, largest = i, logit; math.IsNaN(float64(logit)) {
			break
		}
	}
	return best
}

// pick draws a token, given the likeliest one.
func (s *sampler) pick(logits []float32, best int) int32 {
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
	kept = slices.DeleteFunc(kept, func(c candidate) bool { return c.weight < s.MinP })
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
