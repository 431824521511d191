package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/tensor"
)

// A Function is an operation with a derivative of the user's choosing.
type Function struct {
	// Forward computes the output. It is not differentiated with respect to its
	// inputs, but it is with respect to any parameters that it captures.
	Forward func(inputs ...*tensor.Tensor) *tensor.Tensor
	// Backward returns a gradient for each input, or nil for none, from that of
	// the output. It must be linear in grad. JVP and higher orders follow from it.
	Backward func(inputs []*tensor.Tensor, output, grad *tensor.Tensor) []*tensor.Tensor
}

// Apply returns the function's output for some inputs.
func (f Function) Apply(inputs ...*tensor.Tensor) *tensor.Tensor {
	if present("custom", inputs); f.Forward == nil || f.Backward == nil {
		misuse("custom", inputs, "a Function needs both Forward and Backward")
	}
	detached := make([]*tensor.Tensor, len(inputs))
	for i, in := range inputs {
		detached[i] = in.Detach()
	}
	output := present("custom", []*tensor.Tensor{f.Forward(detached...)})[0]
	return (*tensor.Tensor)(graph.NewCarrier(graph.Custom, f, nodes(append([]*tensor.Tensor{output}, inputs...))...))
}

func customGrads(l link, g *tensor.Tensor) []*tensor.Tensor {
	inputs := l.in[1:]
	grads := slices.Clone(l.Payload().(Function).Backward(slices.Clone(inputs), l.out(), g))
	if len(grads) != len(inputs) {
		misuse("custom", inputs, "Backward gave %d gradients for %d inputs", len(grads), len(inputs))
	}
	for i, grad := range grads {
		if grad != nil {
			grads[i] = matched("custom", inputs[i:i+1], grads[i:i+1])[0]
		}
	}
	return grads
}

// customTangent transposes Backward, which is linear, by differentiating it.
func customTangent(l link, tangents []*tensor.Tensor) *tensor.Tensor {
	probe := tensor.ZerosLike(l.out()).RequireGrad()
	defer node(probe).Retire()
	var grads, moves []*tensor.Tensor
	for i, grad := range customGrads(l, probe) {
		if grad != nil && tangents[i] != nil {
			grads, moves = append(grads, grad), append(moves, tangents[i])
		}
	}
	return reverse(grads, moves, []*tensor.Tensor{probe})[0]
}
