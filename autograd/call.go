package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/fused"
	"github.com/scree-ml/scree/tensor"
)

// pullBackCall uses a fused operation's own backward pass where that applies,
// and otherwise differentiates its definition.
func (r *reversePass) pullBackCall(l link) {
	cotangents, call := r.results[l.Node], fused.CallOf(l.Node)
	if cotangents == nil {
		return
	}
	if call.Backward != nil && !slices.ContainsFunc(cotangents[1:], func(g *tensor.Tensor) bool { return g != nil }) {
		for i, grad := range tensors(call.Backward(nodes(l.in), l.Results(), node(cotangents[0]))) {
			if grad != nil && r.on[l.in[i]] {
				r.add(l.in[i], grad.CastLike(l.in[i]))
			}
		}
		return
	}
	results, aliases, numbers := r.define(l)
	for i, grad := range reverse(results, cotangents, aliases) {
		r.add(l.in[numbers[i]], grad)
	}
}

// pullBackResult holds g until the pass reaches the call that it is a result of.
func pullBackResult(r *reversePass, l link, g *tensor.Tensor) {
	call := node(l.in[0])
	if r.results[call] == nil {
		r.results[call] = make([]*tensor.Tensor, len(call.ResultTypes()))
	}
	sum := &r.results[call][l.Ints()[0]]
	*sum = plus(*sum, g)
}

// callTangents returns the tangents of a fused operation's results.
func (p path) callTangents(l link, tangents []*tensor.Tensor) []*tensor.Tensor {
	if call := fused.CallOf(l.Node); call.Opaque {
		return transposeBackward(l, call, tangents)
	}
	results, aliases, numbers := p.define(l)
	directions := make([]*tensor.Tensor, len(numbers))
	for i, number := range numbers {
		directions[i] = tangents[number]
	}
	return forward(results, aliases, directions)
}

// transposeBackward gets the tangent of the first result from the backward pass,
// which is linear in its gradient, by differentiating that.
func transposeBackward(l link, call *fused.Call, tangents []*tensor.Tensor) []*tensor.Tensor {
	results := l.Results()
	probe := tensor.ZerosLike(tensors(results)[0]).RequireGrad()
	defer node(probe).Retire()
	var grads, directions []*tensor.Tensor
	for i, grad := range tensors(call.Backward(nodes(l.in), results, node(probe))) {
		if grad != nil && tangents[i] != nil {
			grads, directions = append(grads, grad), append(directions, tangents[i])
		}
	}
	return reverse(grads, directions, []*tensor.Tensor{probe})
}
