package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/tensor"
)

// A reversePass carries cotangents from outputs back to inputs.
type reversePass struct {
	path
	sums    map[*tensor.Tensor]*cotangent
	results map[*graph.Node][]*tensor.Tensor // the cotangents of each Call's results
}

// reverse returns the cotangent of each of wrt, or nil where there is none.
func reverse(ys, cotangents, wrt []*tensor.Tensor) []*tensor.Tensor {
	r := reversePass{findPath(ys, wrt), make(map[*tensor.Tensor]*cotangent), make(map[*graph.Node][]*tensor.Tensor)}
	for i, y := range ys {
		r.add(y, cotangents[i])
	}
	for _, l := range slices.Backward(r.links) {
		if l.Op() == graph.Call {
			r.pullBackCall(l)
		} else if g := r.sums[l.out()].total(); g != nil {
			rules[l.Op()].reverse(&r, l, g)
		}
	}
	grads := make([]*tensor.Tensor, len(wrt))
	for i, x := range wrt {
		grads[i] = r.sums[x].total()
	}
	return grads
}

func (r *reversePass) of(x *tensor.Tensor) *cotangent {
	if r.sums[x] == nil {
		r.sums[x] = &cotangent{of: x}
	}
	return r.sums[x]
}

func (r *reversePass) add(x, g *tensor.Tensor) {
	if g != nil && r.on[x] {
		r.of(x).add(g)
	}
}

func primitive(op graph.Op, ints []int, in ...*tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(graph.Apply(op, ints, nodes(in)...))
}

// plus adds two derivatives, either of which may be absent.
func plus(a, b *tensor.Tensor) *tensor.Tensor {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return a.Add(b)
}
