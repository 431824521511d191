package graph

import (
	"sync/atomic"
	"unsafe"

	"github.com/scree-ml/scree/internal/dtype"
)

// A Device is where a node is computed. A node with none goes wherever the
// nodes that use it are.
type Device interface{ String() string }

// A Node is a primitive applied to other nodes. What it stands for never
// changes, but it may gain a value and then lose its history.
//
// The fields are unexported because tensor.Tensor is defined as this type.
type Node struct {
	id      uint64
	op      Op
	dtype   dtype.DType
	shape   []int
	ints    []int
	scalar  dtype.Scalar
	payload any
	device  Device

	inputs atomic.Pointer[[]*Node]
	value  atomic.Pointer[Value]

	source   atomic.Pointer[Node] // one origin of gradients that this node depends on
	retired  atomic.Bool          // of an origin: an update has replaced it
	learning atomic.Bool          // of an origin: its gradient has been asked for
	computed atomic.Int32         // how many evaluations computed this node and threw it away
}

var lastID atomic.Uint64

// NextID returns a number above the ID of every node so far, and no greater
// than that of any later one.
func NextID() uint64 { return lastID.Load() + 1 }

// New returns a node with the given result type.
func New(op Op, d dtype.DType, shape, ints []int, inputs ...*Node) *Node {
	n := &Node{id: lastID.Add(1), op: op, dtype: d, shape: shape, ints: ints}
	if len(inputs) == 0 {
		return n
	}
	n.inputs.Store(&inputs)
	for _, in := range inputs {
		if n.device == nil {
			n.device = in.device
		}
	}
	n.inheritSource(inputs)
	return n
}

// WithInputs returns a new node that does what n does to other inputs of the
// same types.
func (n *Node) WithInputs(inputs ...*Node) *Node {
	m := New(n.op, n.dtype, n.shape, n.ints, inputs...)
	m.scalar, m.payload = n.scalar, n.payload
	if n.device != nil {
		m.device = n.device
	}
	return m
}

// ID orders nodes by creation, so inputs come before their users.
func (n *Node) ID() uint64 { return n.id }

// Op returns the primitive.
func (n *Node) Op() Op { return n.op }

// DType returns the element type.
func (n *Node) DType() dtype.DType { return n.dtype }

// Shape returns the shape, which must not be modified.
func (n *Node) Shape() []int { return n.shape }

// Ints returns the primitive's settings, which must not be modified.
func (n *Node) Ints() []int { return n.ints }

// Scalar returns the value of a Constant.
func (n *Node) Scalar() dtype.Scalar { return n.scalar }

// Payload returns what a Call, a variable's Data node or a NewCarrier carries.
func (n *Node) Payload() any { return n.payload }

// Device returns where the node is computed, or nil.
func (n *Node) Device() Device { return n.device }

// Inputs returns the nodes that n is computed from, or nil once its history
// has ended. History ends only after a value is set, so read Inputs first.
func (n *Node) Inputs() []*Node {
	if inputs := n.inputs.Load(); inputs != nil {
		return *inputs
	}
	return nil
}

// Value returns the node's elements, or nil if it has not been evaluated.
func (n *Node) Value() *Value { return n.value.Load() }

// SetValue gives the node its elements, unless it has them already.
func (n *Node) SetValue(v *Value) { n.value.CompareAndSwap(nil, v) }

// TimesComputed returns how many evaluations have called CountComputed.
func (n *Node) TimesComputed() int { return int(n.computed.Load()) }

// CountComputed notes that an evaluation computed n without keeping it.
func (n *Node) CountComputed() { n.computed.Add(1) }

// Recast converts between slices of Node and of a type defined as Node.
func Recast[To, From any](from []*From) []*To {
	return unsafe.Slice((**To)(unsafe.Pointer(unsafe.SliceData(from))), len(from))
}

// Label names what the node does, for people.
func (n *Node) Label() string {
	if n.op == Call {
		return n.Invocation().Name
	}
	return n.op.String()
}
