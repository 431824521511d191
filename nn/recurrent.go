package nn

import (
	"fmt"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/tensor"
)

// recurrent is what LSTM and GRU share. Its variables have PyTorch's names.
type recurrent struct {
	weights                    map[string]*tensor.Variable `nn:",inline"`
	hidden, layers, directions int
}

func suffix(layer, direction int) string {
	return fmt.Sprint("_l", layer, []string{"", "_reverse"}[direction])
}

func newRecurrent(in, hidden, layers, directions, gates int) recurrent {
	r := recurrent{make(map[string]*tensor.Variable), hidden, layers, directions}
	for layer := range layers {
		for direction := range directions {
			for i, side := range []string{"ih", "hh"} {
				r.weights["weight_"+side+suffix(layer, direction)] = uniformByFanIn(hidden, gates*hidden, []int{in, hidden}[i])
				r.weights["bias_"+side+suffix(layer, direction)] = uniformByFanIn(hidden, gates*hidden)
			}
		}
		in = directions * hidden
	}
	return r
}

// steps says which steps of [time, batch, …] belong to each sequence. Without lengths, all are.
type steps struct{ lengths *tensor.Tensor }

func (s steps) within(x *tensor.Tensor) (time, inside *tensor.Tensor) {
	time = tensor.Arange(x.Dim(0)).Reshape(-1, 1, 1)
	return time, time.Less(s.lengths)
}

// clear makes the padding 0.
func (s steps) clear(x *tensor.Tensor) *tensor.Tensor {
	if s.lengths == nil {
		return x
	}
	_, inside := s.within(x)
	return tensor.Where(inside, x, 0)
}

// inOrder returns x for direction 0. For 1, it reverses each sequence and leaves the padding after it.
func (s steps) inOrder(direction int, x *tensor.Tensor) *tensor.Tensor {
	switch {
	case direction == 0:
		return x
	case s.lengths == nil:
		return x.Flip(0)
	}
	time, inside := s.within(x)
	return x.Gather(0, tensor.Where(inside, s.lengths.Sub(time).Sub(1), time))
}

// last picks each sequence's final state from [parts, 1+time, batch, width].
func (s steps) last(states *tensor.Tensor) *tensor.Tensor {
	if s.lengths == nil {
		return states.Index(1, -1)
	}
	return states.Gather(1, s.lengths.Unsqueeze(0)).Squeeze(1)
}

// run takes each part of the state as [layers·directions, batch, hidden], or nil for zeros, and returns the last ones likewise.
func (r *recurrent) run(op fused.Recurrence, x, lengths *tensor.Tensor, initial ...*tensor.Tensor) (*tensor.Tensor, []*tensor.Tensor) {
	if x.Rank() != 3 || x.Dim(1) == 0 {
		misuse("recurrent", "needs [batch, time, features] with at least one step", x)
	}
	var s steps
	if lengths != nil {
		if !slices.Equal(lengths.Shape(), x.Shape()[:1]) {
			misuse("recurrent", "needs one length for each sequence", x, lengths)
		}
		s.lengths = lengths.Reshape(1, -1, 1)
	}
	x = s.clear(x.Transpose(0, 1)) // so that each step's rows are contiguous
	var finals []*tensor.Tensor
	for layer := range r.layers {
		var outputs []*tensor.Tensor
		for direction := range r.directions {
			states := r.states(op, layer, direction, s.inOrder(direction, x), initial)
			outputs, finals = append(outputs, s.inOrder(direction, states.Index(0, 0).Narrow(0, 1, x.Dim(0)))), append(finals, s.last(states))
		}
		x = tensor.Cat(2, outputs...)
	}
	return s.clear(x).Transpose(0, 1), stateAt(tensor.Stack(1, finals...).Unsqueeze(1), 0)
}

// states runs one direction of a layer over [time, batch, features].
func (r *recurrent) states(op fused.Recurrence, layer, direction int, x *tensor.Tensor, initial []*tensor.Tensor) *tensor.Tensor {
	variable := func(name string) *tensor.Tensor { return r.weights[name+suffix(layer, direction)].Value() }
	bias := variable("bias_ih")
	if !op.GRU {
		bias = bias.Add(variable("bias_hh"))
	}
	inputs := x.MatMul(variable("weight_ih").T()).Add(bias)
	in := recurrenceIn{Inputs: inputs, Weight: variable("weight_hh").CastLike(inputs), Initial: r.stateOf(layer*r.directions+direction, inputs, initial)}
	if op.GRU {
		in.Bias = variable("bias_hh").CastLike(inputs)
	}
	return recurrence.Apply(op, in).States
}

// stateOf returns one of the initial states, for inputs of [time, batch, …].
func (r *recurrent) stateOf(index int, inputs *tensor.Tensor, initial []*tensor.Tensor) *tensor.Tensor {
	parts := make([]*tensor.Tensor, len(initial))
	for i, part := range initial {
		parts[i] = tensor.Full(inputs.DType(), 0)
		if part != nil {
			parts[i] = part.Index(0, index).CastLike(inputs)
		}
		parts[i] = parts[i].Broadcast(inputs.Dim(1), r.hidden)
	}
	return tensor.Stack(0, parts...)
}

// LSTM is a stack of long short-term memory layers, batch first.
type LSTM struct{ recurrent }

// NewLSTM returns a stack, initialized as in PyTorch.
func NewLSTM(in, hidden, layers int) *LSTM { return &LSTM{newRecurrent(in, hidden, layers, 1, 4)} }

// NewBidirectionalLSTM returns a stack whose layers also read backwards, and join the outputs of both directions.
func NewBidirectionalLSTM(in, hidden, layers int) *LSTM {
	return &LSTM{newRecurrent(in, hidden, layers, 2, 4)}
}

// Forward maps [batch, time, in] to [batch, time, directions·hidden], from a state of zeros.
func (l *LSTM) Forward(x *tensor.Tensor) *tensor.Tensor {
	y, _, _ := l.Continue(x, nil, nil)
	return y
}

// Continue is Forward from a state, which it also returns. Both its parts are
// [layers·directions, batch, hidden], or nil for zeros.
func (l *LSTM) Continue(x, hidden, memory *tensor.Tensor) (y, nextHidden, nextMemory *tensor.Tensor) {
	return l.Padded(x, nil, hidden, memory)
}

// Padded is Continue for sequences that end at their lengths, [batch], as PyTorch's packed
// sequences do. The padding after them changes nothing, and its outputs are 0.
func (l *LSTM) Padded(x, lengths, hidden, memory *tensor.Tensor) (y, nextHidden, nextMemory *tensor.Tensor) {
	y, state := l.run(fused.Recurrence{}, x, lengths, hidden, memory)
	return y, state[0], state[1]
}

// GRU is a stack of gated recurrent layers, batch first.
type GRU struct{ recurrent }

// NewGRU returns a stack, initialized as in PyTorch.
func NewGRU(in, hidden, layers int) *GRU { return &GRU{newRecurrent(in, hidden, layers, 1, 3)} }

// NewBidirectionalGRU returns a stack whose layers also read backwards, and join the outputs of both directions.
func NewBidirectionalGRU(in, hidden, layers int) *GRU {
	return &GRU{newRecurrent(in, hidden, layers, 2, 3)}
}

// Forward maps [batch, time, in] to [batch, time, directions·hidden], from a state of zeros.
func (g *GRU) Forward(x *tensor.Tensor) *tensor.Tensor {
	y, _ := g.Continue(x, nil)
	return y
}

// Continue is Forward from a state, which it also returns. That is
// [layers·directions, batch, hidden], or nil for zeros.
func (g *GRU) Continue(x, hidden *tensor.Tensor) (y, nextHidden *tensor.Tensor) {
	return g.Padded(x, nil, hidden)
}

// Padded is Continue for sequences that end at their lengths; see [LSTM.Padded].
func (g *GRU) Padded(x, lengths, hidden *tensor.Tensor) (y, nextHidden *tensor.Tensor) {
	y, state := g.run(fused.Recurrence{GRU: true}, x, lengths, hidden)
	return y, state[0]
}
