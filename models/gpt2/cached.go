package gpt2

import (
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Hidden is Body for tokens that follow those in the cache, which may be nil.
func (m *Model) Hidden(tokens *tensor.Tensor, cache *nn.Cache) *tensor.Tensor {
	return m.Body(models.Inputs{IDs: tokens, Cache: cache})
}

// Forward is Apply for positions that follow those in the cache, which may be nil.
func (b *Block) Forward(x *tensor.Tensor, cache *nn.Cache) *tensor.Tensor {
	return b.Apply(x, models.Inputs{Cache: cache})
}

// Forward is Apply for positions that follow those in the cache, which may be nil.
func (a *Attention) Forward(x *tensor.Tensor, cache *nn.Cache) *tensor.Tensor {
	return a.Apply(x, models.Inputs{Cache: cache})
}
