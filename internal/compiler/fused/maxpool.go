package fused

import (
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// MaxPool takes the greatest element of each window of [batch, channels, height, width].
type MaxPool struct{ Window }

// MaxPoolOut is the largest elements, and the index of each within its window.
type MaxPoolOut[T any] struct{ Y, Which T }

// Name implements [Op].
func (MaxPool) Name() string { return "max-pool" }

// Signature implements [Op].
func (p MaxPool) Signature(inputs []Input) Signature {
	x := Named[Input](inputs)
	shape := p.OutputShape(x.Shape[0], x.Shape[1])
	return Signature{Results: List[Result](MaxPoolOut[Result]{
		Y: Result{Type: graph.Type{DType: x.DType, Shape: shape}}, Which: Result{Type: graph.Type{DType: dtype.Int64, Shape: shape}},
	}), Batched: inputs}
}

// MaxPoolGrad gives the gradient of MaxPool's input.
type MaxPoolGrad MaxPool

// MaxPoolGradIn is the indices that MaxPool gave, and the gradient of its result.
type MaxPoolGradIn[T any] struct{ Which, DY T }

// Name implements [Op].
func (MaxPoolGrad) Name() string { return "max-pool-grad" }

// Signature implements [Op].
func (p MaxPoolGrad) Signature(inputs []Input) Signature {
	dy := Named[MaxPoolGradIn[Input]](inputs).DY
	return only(dy, p.InputShape(dy.Shape[0], dy.Shape[1]), inputs...)
}
