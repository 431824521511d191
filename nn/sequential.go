package nn

import (
	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/tensor"
)

// A Layer is a module with one input and one output.
type Layer interface {
	Forward(x *tensor.Tensor) *tensor.Tensor
}

// Sequential applies layers in order. Their variables are named by their places.
type Sequential []Layer

// Forward passes x through every layer.
func (s Sequential) Forward(x *tensor.Tensor) *tensor.Tensor {
	for _, layer := range s {
		x = layer.Forward(x)
	}
	return x
}

// Func makes a layer of a function that has no variables.
type Func func(x *tensor.Tensor) *tensor.Tensor

// Forward calls f.
func (f Func) Forward(x *tensor.Tensor) *tensor.Tensor { return f(x) }

// Flatten is a layer that merges all axes but the first.
var Flatten = Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Flatten(1, -1) })

// A Recompute is a switch, held by a model, that trades time for memory in training.
type Recompute struct{ On bool }

// Call returns f(), through [autograd.Recompute] if the switch is on.
func (r *Recompute) Call(f func() *tensor.Tensor) *tensor.Tensor {
	if r.On {
		return autograd.Recompute(f)
	}
	return f()
}
