package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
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

// call returns the batches of a fused operation's results. It stays fused if the examples can join
// its own batch axis. Otherwise its definition is rewritten.
func (b *batcher) call(l link) []*tensor.Tensor {
	call := fused.CallOf(l.Node)
	if call.Opaque {
		return b.opaque(l, call)
	}
	if results := b.joined(l, call); results != nil {
		return results
	}
	from := graph.NextID()
	results := tensors(call.Expand(nodes(l.in)))
	b.rewrite(results, from)
	return b.all(results)
}

// joined returns nil if an input varies that has no batch axis.
func (b *batcher) joined(l link, call *fused.Call) []*tensor.Tensor {
	batched, in := fused.SignatureFor(call.Op, nodes(l.in)).Batched, slices.Clone(l.in)
	for i, x := range in {
		if slices.ContainsFunc(batched, func(input fused.Input) bool { return input.Index == i }) {
			in[i] = b.of(x).Flatten(0, 1)
		} else if b.varies(x) {
			return nil
		}
	}
	results := tensors(call.Apply(nodes(in)...))
	for i, t := range l.ResultTypes() {
		results[i] = results[i].Reshape(b.shape(t.Shape)...)
	}
	return results
}

// opaque maps the backward pass too, since the definition does not give it.
func (b *batcher) opaque(l link, call *fused.Call) []*tensor.Tensor {
	mapped, count := *call, len(l.in)
	mapped.Backward = func(in, out []*graph.Node, grad *graph.Node) []*graph.Node {
		return nodes(b.fork().apply(func(xs ...*tensor.Tensor) []*tensor.Tensor {
			return tensors(call.Backward(nodes(xs[:count]), nodes(xs[count:len(xs)-1]), node(xs[len(xs)-1])))
		}, tensors(slices.Concat(in, out, []*graph.Node{grad}))))
	}
	return tensors(mapped.Apply(nodes(b.all(l.in))...))
}
