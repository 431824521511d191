package graph

import "github.com/scree-ml/scree/internal/compiler/dtype"

// A Supplier gives a Data node its value, when that is first needed.
type Supplier interface {
	Supply(n *Node) error
}

// NewData returns a leaf. If value is nil, the supplier gives it later.
func NewData(t Type, device Device, value *Value, supplier Supplier) *Node {
	n := New(Data, t.DType, t.Shape, nil)
	n.device = device
	n.value.Store(value)
	if supplier != nil {
		n.attrs = &attributes{supplier: supplier}
	}
	return n
}

// Supplier returns that of a Data node, or nil.
func (n *Node) Supplier() Supplier {
	if n.attrs == nil {
		return nil
	}
	return n.attrs.supplier
}

// NewConstant returns a scalar.
func NewConstant(d dtype.DType, value dtype.Scalar) *Node {
	n := New(Constant, d, nil, nil)
	n.scalar = value
	return n
}

// Scalar returns the value of a Constant.
func (n *Node) Scalar() dtype.Scalar { return n.scalar }

// Absent is the one None node. It has no dtype and no elements.
var Absent = New(None, 0, []int{0}, nil)
