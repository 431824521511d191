package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/graph"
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
		case l.Op() == graph.Call: // a composite's backward pass says nothing of this direction
			defined, aliases, numbers := p.define(l)
			moves := make([]*tensor.Tensor, len(numbers))
			for i, number := range numbers {
				moves[i] = in[number]
			}
			results[l.out()] = forward(defined, aliases, moves)
		case l.Op() == graph.Result:
			tangents[l.out()] = plus(tangents[l.out()], results[l.in[0]][l.Ints()[0]])
		case slices.ContainsFunc(in, func(t *tensor.Tensor) bool { return t != nil }):
			tangents[l.out()] = plus(tangents[l.out()], jvp(l, in))
		}
	}
	return lookUp(ys)
}

// jvp returns the tangent of a primitive from those of its inputs, some of which may be nil.
func jvp(l link, tangents []*tensor.Tensor) *tensor.Tensor {
	var sum *tensor.Tensor
	switch op := l.Op(); {
	case op == graph.Watch || op == graph.Recompute:
		return tangents[0]
	case op == graph.Custom:
		return plus(tangents[0], customTangent(l, tangents[1:]))
	case op == graph.Max || op == graph.Min:
		return tangents[0].Mul(shares(l)).SumTo(l.Shape()...)
	case op.IsElementwise():
		for i, t := range tangents {
			if t != nil {
				sum = plus(sum, partial(l, i, t).CastLike(l.out()))
			}
		}
		return sum
	case op == graph.MatMul:
		if tangents[0] != nil {
			sum = l.with(tangents[0], l.in[1])
		}
		if tangents[1] != nil {
			sum = plus(sum, l.with(l.in[0], tangents[1]))
		}
		return sum
	}
	// Every other primitive is linear in its float inputs.
	for i, in := range l.in {
		if !in.DType().IsFloat() {
			tangents[i] = in
		}
	}
	return l.with(orZeros(tangents, l.in)...)
}
