package graph

import (
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/peers"
)

// A Composite is an operation defined by simpler ones. A back end with a kernel
// of its Name runs that; any other runs the definition.
type Composite struct {
	Name string

	// Define builds the results. It may depend on nothing but its arguments,
	// because plans are cached by them.
	Define func(settings []float64, inputs []*Node) []*Node

	// Backward, if not nil, gives each input's gradient (nil for none) from that
	// of the first result. Otherwise the definition is differentiated.
	Backward func(settings []float64, inputs, results []*Node, grad *Node) []*Node

	// Group is the processes of an [Exchange], and otherwise nil.
	Group *peers.Group
}

// NewComposite returns a composite that is written with T, a type defined as Node.
func NewComposite[T any](name string,
	define func(settings []float64, inputs []*T) []*T,
	backward func(settings []float64, inputs, results []*T, grad *T) []*T,
) *Composite {
	c := &Composite{Name: name, Define: func(settings []float64, inputs []*Node) []*Node {
		return Recast[Node](define(settings, Recast[T](inputs)))
	}}
	if backward != nil {
		c.Backward = func(settings []float64, inputs, results []*Node, grad *Node) []*Node {
			return Recast[Node](backward(settings, Recast[T](inputs), Recast[T](results), Recast[T]([]*Node{grad})[0]))
		}
	}
	return c
}

// The composites that back ends may have kernels for, as
// (inputs; settings) → results. Softmax, norms and losses work along the last axis.
const (
	Softmax          = "softmax"            // (x) → y
	LogSoftmax       = "log-softmax"        // (x) → y
	GELUTanh         = "gelu-tanh"          // (x) → y
	GELUTanhGrad     = "gelu-tanh-grad"     // (x, dy) → dx
	LayerNorm        = "layer-norm"         // (x, weight, bias; eps) → y, mean, rstd
	LayerNormGrad    = "layer-norm-grad"    // (x, weight, mean, rstd, dy) → dx, dweight, dbias
	CrossEntropy     = "cross-entropy"      // (logits, targets; ignored) → losses, logsumexp
	CrossEntropyGrad = "cross-entropy-grad" // (logits, targets, logsumexp, dlosses; ignored) → dlogits
	Attention        = "attention"          // (q, k, v, offset, key, mask; scale, causal, dropout) → y, logsumexp
	AttentionGrad    = "attention-grad"     // (those, y, logsumexp, dy; those) → dq, dk, dv
	Conv             = "conv"               // (x, weight; Window, groups) → y
	ConvInputGrad    = "conv-input-grad"    // (weight, dy; those) → dx
	ConvWeightGrad   = "conv-weight-grad"   // (x, dy; those) → dweight
	MaxPool          = "max-pool"           // (x; Window) → y, which element of each window
	MaxPoolGrad      = "max-pool-grad"      // (which, dy; Window) → dx
	AdamW            = "adamw"              // (p, m, v, grad, scale, decay, 1-β₁, β₂, 1-β₂, step, debias, eps) → p, m, v
)

// A Type is a dtype and a shape.
type Type struct {
	DType dtype.DType
	Shape []int
}

// Type returns the node's dtype and shape.
func (n *Node) Type() Type { return Type{n.dtype, n.shape} }

// An Invocation is the payload of a Call node.
type Invocation struct {
	*Composite
	Settings []float64
	Results  []Type
}

// Call applies the composite and returns its results, which have the given types.
func (c *Composite) Call(settings []float64, results []Type, inputs ...*Node) []*Node {
	call := New(Call, results[0].DType, nil, nil, inputs...)
	call.payload = &Invocation{c, settings, results}
	return call.Results()
}

// Invocation returns the payload of a Call node.
func (n *Node) Invocation() *Invocation { return n.payload.(*Invocation) }

// Results returns new nodes that read each result of a Call node.
func (n *Node) Results() []*Node {
	types := n.Invocation().Results
	results := make([]*Node, len(types))
	for i, t := range types {
		results[i] = New(Result, t.DType, t.Shape, []int{i}, n)
	}
	return results
}
