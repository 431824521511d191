package nn

import (
	"fmt"

	"github.com/scree-ml/scree/internal/fused"
	"github.com/scree-ml/scree/tensor"
)

// recurrent is what LSTM and GRU share. Its variables have PyTorch's names.
type recurrent struct {
	weights        map[string]*tensor.Variable `nn:",inline"`
	hidden, layers int
}

func newRecurrent(in, hidden, layers, gates int) recurrent {
	r := recurrent{make(map[string]*tensor.Variable), hidden, layers}
	for layer := range layers {
		for i, side := range []string{"ih", "hh"} {
			r.weights[fmt.Sprint("weight_", side, "_l", layer)] = uniformByFanIn(hidden, gates*hidden, []int{in, hidden}[i])
			r.weights[fmt.Sprint("bias_", side, "_l", layer)] = uniformByFanIn(hidden, gates*hidden)
		}
		in = hidden
	}
	return r
}

// run takes each part of the state as [layers, batch, hidden], or nil for zeros, and returns the last ones likewise.
func (r *recurrent) run(op fused.Recurrence, x *tensor.Tensor, initial ...*tensor.Tensor) (*tensor.Tensor, []*tensor.Tensor) {
	if x.Rank() != 3 || x.Dim(1) == 0 {
		panic(&tensor.Error{Op: "recurrent", Shapes: [][]int{x.Shape()}, Reason: "needs [batch, time, features] with at least one step"})
	}
	x = x.Transpose(0, 1) // so that each step's rows lie together
	var finals []*tensor.Tensor
	for layer := range r.layers {
		variable := func(name string) *tensor.Tensor { return r.weights[fmt.Sprint(name, "_l", layer)].Value() }
		bias := variable("bias_ih")
		if !op.GRU {
			bias = bias.Add(variable("bias_hh"))
		}
		inputs := x.MatMul(variable("weight_ih").T()).Add(bias)
		in := recurrenceIn{Inputs: inputs, Weight: variable("weight_hh").CastLike(inputs), Initial: r.stateOf(layer, inputs, initial)}
		if op.GRU {
			in.Bias = variable("bias_hh").CastLike(inputs)
		}
		states := recurrence.Apply(op, in).States
		x, finals = states.Index(0, 0).Narrow(0, 1, x.Dim(0)), append(finals, states.Index(1, -1))
	}
	return x.Transpose(0, 1), stateAt(tensor.Stack(1, finals...).Unsqueeze(1), 0)
}

// stateOf returns one layer's initial state, for inputs of [time, batch, …].
func (r *recurrent) stateOf(layer int, inputs *tensor.Tensor, initial []*tensor.Tensor) *tensor.Tensor {
	parts := make([]*tensor.Tensor, len(initial))
	for i, part := range initial {
		parts[i] = tensor.Full(inputs.DType(), 0)
		if part != nil {
			parts[i] = part.Index(0, layer).CastLike(inputs)
		}
		parts[i] = parts[i].Broadcast(inputs.Dim(1), r.hidden)
	}
	return tensor.Stack(0, parts...)
}

// LSTM is a stack of long short-term memory layers, batch first.
type LSTM struct{ recurrent }

// NewLSTM returns a stack, initialized as in PyTorch.
func NewLSTM(in, hidden, layers int) *LSTM { return &LSTM{newRecurrent(in, hidden, layers, 4)} }

// Forward maps [batch, time, in] to [batch, time, hidden], from a state of zeros.
func (l *LSTM) Forward(x *tensor.Tensor) *tensor.Tensor {
	y, _, _ := l.Continue(x, nil, nil)
	return y
}

// Continue is Forward from a state, which it also returns. Both its parts are
// [layers, batch, hidden], or nil for zeros.
func (l *LSTM) Continue(x, hidden, memory *tensor.Tensor) (y, nextHidden, nextMemory *tensor.Tensor) {
	y, state := l.run(fused.Recurrence{}, x, hidden, memory)
	return y, state[0], state[1]
}

// GRU is a stack of gated recurrent layers, batch first.
type GRU struct{ recurrent }

// NewGRU returns a stack, initialized as in PyTorch.
func NewGRU(in, hidden, layers int) *GRU { return &GRU{newRecurrent(in, hidden, layers, 3)} }

// Forward maps [batch, time, in] to [batch, time, hidden], from a state of zeros.
func (g *GRU) Forward(x *tensor.Tensor) *tensor.Tensor {
	y, _ := g.Continue(x, nil)
	return y
}

// Continue is Forward from a state, which it also returns. That is
// [layers, batch, hidden], or nil for zeros.
func (g *GRU) Continue(x, hidden *tensor.Tensor) (y, nextHidden *tensor.Tensor) {
	y, state := g.run(fused.Recurrence{GRU: true}, x, hidden)
	return y, state[0]
}
