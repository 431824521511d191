package models

import (
	"context"
	"math/bits"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A feeder passes tokens through a model and into its cache.
type feeder struct {
	cache *nn.Cache
	model Model
	body  func(ids *tensor.Tensor) *tensor.Tensor
	step  func(tokens []int32) (*tensor.Tensor, error) // or nil
}

// newFeeder replays the plan of a single token if the model has Parts, whose body depends only on its inputs.
func newFeeder(model Model, cache *nn.Cache, body func(ids *tensor.Tensor) *tensor.Tensor) *feeder {
	f := &feeder{cache: cache, model: model, body: body}
	if _, ok := PartsOf(model); ok {
		f.step = cache.Stepper(f.lastLogits)
	}
	return f
}

func (f *feeder) lastLogits(ids *tensor.Tensor) *tensor.Tensor {
	return f.model.Logits(f.body(ids).Index(1, -1))
}

// feed takes that many rows of tokens, and returns each row's logits after its last.
func (f *feeder) feed(ctx context.Context, tokens []int32, rows int) ([]float32, error) {
	var logits *tensor.Tensor
	err := ctx.Err()
	switch {
	case err != nil:
	case f.step != nil && len(tokens) == rows:
		logits, err = f.step(tokens)
	default:
		logits, err = f.inChunks(ctx, tensor.FromSlice(tokens, rows, len(tokens)/rows))
	}
	if err != nil {
		return nil, err
	}
	return tensor.ToSlice[float32](logits)
}

// inChunks takes powers of two, so that a few plans serve prompts of every length.
func (f *feeder) inChunks(ctx context.Context, ids *tensor.Tensor) (*tensor.Tensor, error) {
	const maxChunk = 256
	count := ids.Dim(1)
	f.cache.Expect(count)
	for first := 0; ctx.Err() == nil; {
		n := min(1<<(bits.Len(uint(count-first))-1), maxChunk)
		chunk := ids.Narrow(1, first, n)
		if first += n; first == count {
			logits := f.lastLogits(chunk)
			return logits, f.cache.Commit(logits)
		}
		f.body(chunk)
		if err := f.cache.Commit(); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}
