package fused

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// A Call is an operation with its definition: what a [graph.Call] node applies.
// A device that has a kernel for it runs that, and any other runs the definition.
type Call struct {
	Op
	// Define builds the results from simpler operations, on inputs that are not of
	// a half type. It may depend only on them and on Op, as a plan's key does.
	Define func(inputs []*graph.Node) []*graph.Node
	// Backward, if not nil, gives each input's gradient (nil for none) from that of
	// the first result. Otherwise the definition is differentiated.
	Backward func(inputs, results []*graph.Node, grad *graph.Node) []*graph.Node
	// Opaque says that the definition does not have the derivative that Backward
	// gives, so every derivative must come from Backward.
	Opaque bool
}

// CallOf returns what a Call node applies.
func CallOf(n *graph.Node) *Call { return n.Callee().(*Call) }

// SignatureFor returns the signature of op on some inputs.
func SignatureFor(op Op, inputs []*graph.Node) Signature {
	types := make([]Input, len(inputs))
	for i, in := range inputs {
		types[i] = Input{in.Type(), i}
	}
	return op.Signature(types)
}

// Apply returns the call's results for some inputs.
func (c *Call) Apply(inputs ...*graph.Node) []*graph.Node {
	results := SignatureFor(c.Op, inputs).Results
	types := make([]graph.Type, len(results))
	for i, result := range results {
		types[i] = result.Type
	}
	return graph.NewCall(c, types, inputs...)
}

// Expand returns the results in terms of simpler operations. On half types, that
// is the same call in full precision between casts.
func (c *Call) Expand(inputs []*graph.Node) []*graph.Node {
	if c.Opaque || !slices.ContainsFunc(inputs, func(in *graph.Node) bool { return dtype.IsHalf(in.DType()) }) {
		return c.Define(inputs)
	}
	wide := slices.Clone(inputs)
	for i, in := range inputs {
		if dtype.IsHalf(in.DType()) {
			wide[i] = cast(in, dtype.Accumulator(in.DType()))
		}
	}
	results := c.Apply(wide...)
	for i, result := range SignatureFor(c.Op, inputs).Results {
		results[i] = cast(results[i], result.DType)
	}
	return results
}

func cast(n *graph.Node, d dtype.DType) *graph.Node {
	if n.DType() == d {
		return n
	}
	return graph.New(graph.Cast, d, n.Shape(), nil, n)
}

// A Definition is a [Call] written with named operands. In and Out are made of
// tensors, which are nodes. An optional input that is not given is nil.
type Definition[O Op, In, Out any] struct {
	define   func(op O, in In) Out
	backward func(op O, in In, out Out, grad *graph.Node) In
}

// Define returns the definition of an operation that is differentiated through it.
func Define[O Op, In, Out any](define func(op O, in In) Out) *Definition[O, In, Out] {
	return &Definition[O, In, Out]{define: define}
}

// DefineWithBackward returns the definition of an operation that has a backward pass of its own.
func DefineWithBackward[O Op, In, Out, T any](define func(op O, in In) Out, backward func(op O, in In, out Out, grad *T) In) *Definition[O, In, Out] {
	return &Definition[O, In, Out]{define, func(op O, in In, out Out, grad *graph.Node) In {
		return backward(op, in, out, Named[*T]([]*graph.Node{grad}))
	}}
}

// Apply returns the results of op on some inputs.
func (d *Definition[O, In, Out]) Apply(op O, in In) Out {
	c := &Call{Op: op, Define: func(inputs []*graph.Node) []*graph.Node { return nodesOf(d.define(op, tensorsOf[In](inputs))) }}
	if d.backward != nil {
		c.Backward = func(inputs, results []*graph.Node, grad *graph.Node) []*graph.Node {
			return List[*graph.Node](d.backward(op, tensorsOf[In](inputs), Named[Out](results), grad))
		}
	}
	return Named[Out](c.Apply(nodesOf(in)...))
}

// nodesOf and tensorsOf turn nil into [graph.Absent], and back.
func nodesOf[S any](tensors S) []*graph.Node {
	nodes := List[*graph.Node](tensors)
	for i, n := range nodes {
		if n == nil {
			nodes[i] = graph.Absent
		}
	}
	return nodes
}

func tensorsOf[S any](nodes []*graph.Node) S {
	given := slices.Clone(nodes)
	for i, n := range given {
		if n.Type().IsNone() {
			given[i] = nil
		}
	}
	return Named[S](given)
}
