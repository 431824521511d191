package nn

import (
	"fmt"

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

// A cell gives the next state from the gates' inputs. The first part of a state is its output.
type cell func(fromInput, fromHidden *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor

// run takes each part of the state as [layers, batch, hidden], or nil for zeros.
func (r *recurrent) run(step cell, x *tensor.Tensor, initial ...*tensor.Tensor) (*tensor.Tensor, []*tensor.Tensor) {
	if x.Rank() != 3 || x.Dim(1) == 0 {
		panic(&tensor.Error{Op: "recurrent", Shapes: [][]int{x.Shape()}, Reason: "needs [batch, time, features] with at least one step"})
	}
	finals := make([][]*tensor.Tensor, len(initial))
	for layer := range r.layers {
		linear := func(side string) *Linear {
			return &Linear{Weight: r.weights[fmt.Sprint("weight_", side, "_l", layer)], Bias: r.weights[fmt.Sprint("bias_", side, "_l", layer)]}
		}
		state := make([]*tensor.Tensor, len(initial))
		for i, part := range initial {
			state[i] = tensor.Full(x.DType(), 0, x.Dim(0), r.hidden)
			if part != nil {
				state[i] = part.Index(0, layer)
			}
		}
		inputs, recur := linear("ih").Forward(x), linear("hh") // all steps' inputs in one matmul
		outputs := make([]*tensor.Tensor, x.Dim(1))
		for t := range outputs {
			state = step(inputs.Index(1, t), recur.Forward(state[0]), state)
			outputs[t] = state[0]
		}
		x = tensor.Stack(1, outputs...)
		for i, part := range state {
			finals[i] = append(finals[i], part)
		}
	}
	final := make([]*tensor.Tensor, len(finals))
	for i, parts := range finals {
		final[i] = tensor.Stack(0, parts...)
	}
	return x, final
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
	y, state := l.run(func(fromInput, fromHidden *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
		gates := fromInput.Add(fromHidden).Chunk(1, 4)
		input, forget, candidate, output := gates[0].Sigmoid(), gates[1].Sigmoid(), gates[2].Tanh(), gates[3].Sigmoid()
		memory := forget.Mul(state[1]).Add(input.Mul(candidate))
		return []*tensor.Tensor{output.Mul(memory.Tanh()), memory}
	}, x, hidden, memory)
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
	y, state := g.run(func(fromInput, fromHidden *tensor.Tensor, state []*tensor.Tensor) []*tensor.Tensor {
		in, recur := fromInput.Chunk(1, 3), fromHidden.Chunk(1, 3)
		reset, keep := in[0].Add(recur[0]).Sigmoid(), in[1].Add(recur[1]).Sigmoid()
		candidate := in[2].Add(reset.Mul(recur[2])).Tanh()
		return []*tensor.Tensor{candidate.Add(keep.Mul(state[0].Sub(candidate)))}
	}, x, hidden)
	return y, state[0]
}
