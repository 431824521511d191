package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/tensor"
)

// forward returns the tangent of each of ys, or nil where there is none.
func forward(ys, wrt, directions []*tensor.Tensor) []*tensor.Tensor {
	p := findPath(ys, wrt)
	tangents := make(map[*tensor.Tensor]*tensor.Tensor)
	for i, x := range wrt {
		tangents[x] = plus(tangents[x], directions[i])
	}
	lookUp := func(xs []*tensor.Tensor) []*tensor.Tensor {
		found := make([]*tensor.Tensor, len(xs))
		for i, x := range xs {
			found[i] = tangents[x]
		}
		return found
	}
	results := make(map[*tensor.Tensor][]*tensor.Tensor) // the tangents of each Call's results
	for _, l := range p.links {
		in := lookUp(l.in)
		switch {
		case l.Op() == graph.Call:
			results[l.out()] = p.callTangents(l, in)
		case l.Op() == graph.Result:
			tangents[l.out()] = plus(tangents[l.out()], results[l.in[0]][l.Ints()[0]])
		case slices.ContainsFunc(in, func(t *tensor.Tensor) bool { return t != nil }):
			tangents[l.out()] = plus(tangents[l.out()], rules[l.Op()].forward(l, in))
		}
	}
	return lookUp(ys)
}
