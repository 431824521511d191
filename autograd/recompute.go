package autograd

import (
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/tensor"
)

// Recompute returns f(), and has the backward pass compute f's intermediate
// results again in place of keeping them, which trades time for memory. This is
// also called gradient checkpointing. It calls f once; gradients reach all that
// f uses, and random numbers are the same both times.
func Recompute(f func() *tensor.Tensor) *tensor.Tensor {
	first := graph.NextID()
	y := present("recompute", []*tensor.Tensor{f()})[0]
	return primitive(graph.Recompute, []int{int(first)}, y)
}

// pullBackRecompute differentiates a copy of the nodes that f made. Steps run in the
// order that nodes were made, so the copy runs only when it is needed.
func pullBackRecompute(r *reversePass, l link, g *tensor.Tensor) {
	first := uint64(l.Ints()[0])
	inside := func(n *graph.Node) []*graph.Node {
		inputs := n.Inputs()
		if n.ID() < first || r.targets[(*tensor.Tensor)(n)] || n.Op() == graph.Result && len(inputs) > 0 && inputs[0].ID() < first {
			return nil
		}
		return inputs
	}
	copies := make(map[*graph.Node]*graph.Node)
	var originals, entries []*tensor.Tensor
	for _, n := range graph.Walk(nodes(l.in), inside) {
		inputs := inside(n)
		if len(inputs) == 0 {
			copies[n] = graph.Apply(graph.Unshared, nil, n)
			if r.on[(*tensor.Tensor)(n)] {
				originals, entries = append(originals, (*tensor.Tensor)(n)), append(entries, (*tensor.Tensor)(copies[n]))
			}
			continue
		}
		copied := make([]*graph.Node, len(inputs))
		for i, in := range inputs {
			copied[i] = copies[in]
		}
		copies[n] = n.WithInputs(copied...)
		if n.Op() == graph.Recompute {
			copies[n] = copied[0] // its IDs mean nothing in the copy
		}
	}
	y := (*tensor.Tensor)(copies[node(l.in[0])])
	for i, grad := range reverse([]*tensor.Tensor{y}, []*tensor.Tensor{g}, entries) {
		r.add(originals[i], grad)
	}
}
