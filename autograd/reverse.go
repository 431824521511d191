package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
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
			r.call(l)
		} else if g := r.sums[l.out()].total(); g != nil {
			r.pullBack(l, g)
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

// pullBack passes g, the cotangent of a node, to the node's inputs.
func (r *reversePass) pullBack(l link, g *tensor.Tensor) {
	switch x := l.in[0]; l.Op() {
	case graph.Slice:
		r.of(x).addSlice(l, g)
	case graph.Gather:
		r.of(x).addScattered(l.Ints()[0], l.in[1], g)
	case graph.Result:
		if r.results[node(x)] == nil {
			r.results[node(x)] = make([]*tensor.Tensor, len(node(x).Invocation().Results))
		}
		sum := &r.results[node(x)][l.Ints()[0]]
		*sum = plus(*sum, g)
	case graph.Concat:
		start, axis := 0, l.Ints()[0]
		for _, in := range l.in {
			r.add(in, g.Narrow(axis, start, in.Dim(axis)))
			start += in.Dim(axis)
		}
	case graph.Custom:
		r.add(x, g) // for whatever the function captured
		for i, grad := range customGrads(l, g) {
			r.add(l.in[1+i], grad)
		}
	case graph.Recompute:
		r.recompute(l, g)
	default:
		for i, in := range l.in {
			if r.on[in] {
				r.add(in, vjp(l, i, g))
			}
		}
	}
}

// vjp returns the cotangent of a primitive's input number i.
func vjp(l link, i int, g *tensor.Tensor) *tensor.Tensor {
	x, ints := l.in[i], l.Ints()
	if l.Op().IsElementwise() {
		return partial(l, i, g).CastLike(x)
	}
	switch l.Op() {
	case graph.Watch, graph.Unshared:
		return g
	case graph.Transfer:
		return g.To(x.Device())
	case graph.Reshape:
		return g.Reshape(x.Shape()...)
	case graph.Permute:
		return g.Permute(layout.Inverse(ints)...)
	case graph.Broadcast:
		return g.SumTo(x.Shape()...)
	case graph.Windows:
		return primitive(graph.Fold, ints, tensor.ZerosLike(x).FullPrecision(), g.FullPrecision()).CastLike(x)
	case graph.Sum:
		return g.Broadcast(x.Shape()...)
	case graph.Max, graph.Min:
		return g.Mul(shares(l))
	case graph.CumSum:
		return g.Flip(ints[0]).CumSum(ints[0]).Flip(ints[0])
	case graph.MatMul:
		return matmulVJP(l, i, g.CastLike(x))
	case graph.SetSlice:
		if i == 0 {
			return l.with(g, tensor.ZerosLike(l.in[1]))
		}
		return (*tensor.Tensor)(graph.New(graph.Slice, g.DType(), x.Shape(), ints, node(g)))
	case graph.ScatterAdd:
		if i == 0 {
			return g
		}
		return g.Gather(ints[0], l.in[1])
	case graph.Fold:
		if i == 0 {
			return g
		}
		return primitive(graph.Windows, ints, g)
	}
	panic("autograd: no reverse rule for " + l.Op().String())
}

func primitive(op graph.Op, ints []int, in ...*tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(graph.Apply(op, ints, nodes(in)...))
}

// matmulVJP computes the gradient of a transposed operand transposed, so that it
// reaches the parameter behind it in that parameter's own layout.
func matmulVJP(l link, i int, g *tensor.Tensor) *tensor.Tensor {
	left, right := g, l.in[1].T()
	if i == 1 {
		left, right = l.in[0].T(), g
	}
	if x := node(l.in[i]); x.Op() == graph.Permute && x.Ints()[len(x.Ints())-2] == len(x.Ints())-1 {
		return right.T().MatMul(left.T()).T()
	}
	return left.MatMul(right)
}

// call uses a composite's own backward pass where that applies, and otherwise
// differentiates its definition.
func (r *reversePass) call(l link) {
	cotangents, call := r.results[l.Node], l.Invocation()
	if cotangents == nil {
		return
	}
	if call.Backward != nil && !slices.ContainsFunc(cotangents[1:], func(g *tensor.Tensor) bool { return g != nil }) {
		for i, grad := range tensors(call.Backward(call.Settings, nodes(l.in), l.Results(), node(cotangents[0]))) {
			r.add(l.in[i], grad)
		}
		return
	}
	results, aliases, numbers := r.define(l)
	for i, grad := range reverse(results, cotangents, aliases) {
		r.add(l.in[numbers[i]], grad)
	}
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
