package graph

import (
	"slices"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/layout"
)

// NewData returns a leaf. Its value may be nil if owner, a variable, supplies it later.
func NewData(d dtype.DType, shape []int, device Device, value *Value, owner any) *Node {
	n := New(Data, d, shape, nil)
	n.device, n.payload = device, owner
	n.value.Store(value)
	return n
}

// NewConstant returns a scalar.
func NewConstant(d dtype.DType, value dtype.Scalar) *Node {
	n := New(Constant, d, nil, nil)
	n.scalar = value
	return n
}

// NewPlaced returns x on device: a Transfer if x belongs to another, and
// otherwise a view, so that x is computed there in the first place.
func NewPlaced(x *Node, device Device) *Node {
	op := Transfer
	if x.device == nil && x.Value() == nil {
		op = Unshared
	}
	n := New(op, x.dtype, x.shape, nil, x)
	n.device = device
	return n
}

// NewCarrier returns a view of the first input that carries a payload for a
// higher layer.
func NewCarrier(op Op, payload any, inputs ...*Node) *Node {
	n := Apply(op, nil, inputs...)
	n.payload = payload
	return n
}

// Apply returns the node for a primitive whose result type follows from its
// inputs and settings. The others are made with New.
func Apply(op Op, ints []int, inputs ...*Node) *Node {
	return New(op, inferDType(op, inputs), inferShape(op, ints, inputs), ints, inputs...)
}

func inferDType(op Op, inputs []*Node) dtype.DType {
	switch {
	case op.IsComparison():
		return dtype.Bool
	case op == ArgMax || op == ArgMin || op == ArgSort:
		return dtype.Int64
	case op == Where:
		return inputs[1].dtype
	case op == MatMul && dtype.IsHalf(inputs[0].dtype):
		return dtype.Float32
	}
	return inputs[0].dtype
}

func inferShape(op Op, ints []int, inputs []*Node) []int {
	shape := inputs[0].shape
	switch op {
	case Permute:
		return layout.Pick(shape, ints)
	case Windows:
		axis, size := ints[0], ints[1]
		return slices.Insert(layout.With(shape, axis, layout.WindowCount(shape[axis], size, ints[2], ints[3])), axis, size)
	case Sum, Max, Min, ArgMax, ArgMin:
		shape = slices.Clone(shape)
		for _, axis := range ints {
			shape[axis] = 1
		}
	case MatMul:
		last := len(shape) - 1
		return layout.With(shape, last, inputs[1].shape[last])
	case Gather:
		return inputs[1].shape
	case Concat:
		shape = slices.Clone(shape)
		for _, in := range inputs[1:] {
			shape[ints[0]] += in.shape[ints[0]]
		}
	}
	return shape
}

// View applies a view primitive to the layout of its input. It reports false
// for a reshape that strides cannot express.
func (n *Node) View(l layout.Layout) (layout.Layout, bool) {
	switch n.op {
	case Reshape:
		return l.Reshape(n.shape)
	case Permute:
		return l.Permute(n.ints), true
	case Broadcast:
		return l.Broadcast(n.shape), true
	case Slice:
		return l.Slice(n.ints[0], n.ints[1], n.ints[2], n.shape[n.ints[0]]), true
	case Windows:
		return l.Windows(n.ints[0], n.ints[1], n.ints[2], n.ints[3]), true
	}
	return l, true
}
