package models

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// GenerateAll returns what [Generate] gives for each prompt. They go through the model together,
// which reads its weights once for all of them, and wastes least if their lengths are alike.
//
// If done is not nil, it is told each prompt's tokens so far, and can end that one.
func GenerateAll(ctx context.Context, model Model, prompts [][]int32, sampling Sampling, done func(prompt int, tokens []int32) bool) ([][]int32, error) {
	info := model.Info()
	b := batch{model: model, sampling: sampling, done: done, answers: make([][]int32, len(prompts))}
	for _, prompt := range prompts {
		text := startOf(prompt, info)
		if err := errors.Join(sampling.check(), checkPrompt(text, info)); err != nil {
			return nil, err
		}
		b.texts, b.longest = append(b.texts, text), max(b.longest, len(text))
	}
	if b.done == nil {
		b.done = func(int, []int32) bool { return false }
	}
	parts, separable := PartsOf(model)
	fits := sampling.MaxTokens <= cmp.Or(info.Recache, info.Positions)-b.longest
	if separable && fits && len(prompts) > 1 {
		return b.answers, b.together(ctx, parts)
	}
	return b.answers, b.inTurn(ctx)
}

type batch struct {
	model          Model
	sampling       Sampling
	done           func(prompt int, tokens []int32) bool
	texts, answers [][]int32
	longest        int // of the prompts
}

func (b *batch) inTurn(ctx context.Context) error {
	for i, text := range b.texts {
		for token, err := range Generate(ctx, b.model, text, b.sampling) {
			if err != nil {
				return err
			}
			if b.answers[i] = append(b.answers[i], token); b.done(i, b.answers[i]) {
				break
			}
		}
	}
	return nil
}

// together pads the prompts on the left, so that all their next tokens are in one column.
func (b *batch) together(ctx context.Context, parts Parts) error {
	info, rows := b.model.Info(), len(b.texts)
	capacity, ends := capacityFor(b.longest, b.sampling, info), info.Config.EndTokens()
	cache, samplers := nn.NewCache(capacity), make([]*sampler, rows) // nil for a row that has ended
	pads, unseen := make([]int32, rows), []int32(nil)
	for i, text := range b.texts {
		samplers[i], pads[i] = newSampler(b.sampling), int32(b.longest-len(text))
		unseen = slices.Concat(unseen, make([]int32, pads[i]), text)
	}
	padding := tensor.FromSlice(pads, rows, 1)
	f := newFeeder(b.model, cache, func(ids *tensor.Tensor) *tensor.Tensor {
		positions := cache.Positions(ids.Dim(1)).Sub(padding).Maximum(0)
		return parts.Body(Inputs{IDs: ids, Positions: positions, Cache: cache, Padding: tensor.Arange(capacity).Less(padding)})
	})
	for step, running := 0, rows; step < b.sampling.MaxTokens && running > 0; step++ {
		logits, err := f.feed(ctx, unseen, rows)
		unseen = make([]int32, rows)
		for i := 0; i < rows && err == nil; i++ {
			if samplers[i] == nil {
				continue
			}
			unseen[i], err = samplers[i].next(logits[i*len(logits)/rows:][:len(logits)/rows], b.texts[i])
			ended := slices.Contains(ends, unseen[i])
			if !ended {
				b.texts[i], b.answers[i] = append(b.texts[i], unseen[i]), append(b.answers[i], unseen[i])
			}
			if ended || b.done(i, b.answers[i]) {
				samplers[i], running = nil, running-1
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
