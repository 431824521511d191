package graph

// A Callee is what a Call node applies. Package fused implements it.
type Callee interface {
	Name() string
}

// NewCall applies a callee and returns its results, which have the given types.
func NewCall(callee Callee, results []Type, inputs ...*Node) []*Node {
	call := New(Call, results[0].DType, nil, nil, inputs...)
	call.attrs = &attributes{callee: callee, results: results}
	return call.Results()
}

// Callee returns that of a Call node.
func (n *Node) Callee() Callee { return n.attrs.callee }

// ResultTypes returns the types of a Call's or an Exchange's results, and nil for
// any other node, which is its own result.
func (n *Node) ResultTypes() []Type {
	if n.attrs == nil {
		return nil
	}
	return n.attrs.results
}

// Results returns new nodes that read each result of a Call or an Exchange.
func (n *Node) Results() []*Node {
	results := make([]*Node, len(n.attrs.results))
	for i, t := range n.attrs.results {
		results[i] = New(Result, t.DType, t.Shape, []int{i}, n)
	}
	return results
}
