package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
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
	present("custom", inputs)
	if f.Forward == nil || f.Backward == nil {
		misuse("custom", inputs, "a Function needs both Forward and Backward")
	}
	detached := make([]*tensor.Tensor, len(inputs))
	for i, in := range inputs {
		detached[i] = in.Detach()
	}
	output := present("custom", []*tensor.Tensor{f.Forward(detached...)})[0]
	// The call's first input is the output, which passes gradients on to whatever Forward captured.
	call := &fused.Call{
		Op: fused.Pointwise{Function: "custom"}, Opaque: true,
		Define: func(in []*graph.Node) []*graph.Node { return in[:1] },
		Backward: func(in, out []*graph.Node, grad *graph.Node) []*graph.Node {
			return append([]*graph.Node{grad}, nodes(f.gradients(tensors(in[1:]), tensors(out)[0], (*tensor.Tensor)(grad)))...)
		},
	}
	return tensors(call.Apply(nodes(append([]*tensor.Tensor{output}, inputs...))...))[0]
}

// gradients calls Backward, and checks what it gives.
func (f Function) gradients(inputs []*tensor.Tensor, output, grad *tensor.Tensor) []*tensor.Tensor {
	grads := slices.Clone(f.Backward(slices.Clone(inputs), output, grad))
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
