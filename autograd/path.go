package autograd

import (
	"math"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/tensor"
)

// A link is a node with the inputs that it had when the walk passed it.
type link struct {
	*graph.Node
	in []*tensor.Tensor
}

func (l link) out() *tensor.Tensor { return (*tensor.Tensor)(l.Node) }

// with returns what the node does, applied to other inputs.
func (l link) with(in ...*tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(l.WithInputs(nodes(in)...))
}

// A path is the nodes between some tensors and the tensors that a derivative
// is taken with respect to, inputs first.
type path struct {
	links   []link
	on      map[*tensor.Tensor]bool
	targets map[*tensor.Tensor]bool
}

func findPath(ys, wrt []*tensor.Tensor) path {
	p := path{on: make(map[*tensor.Tensor]bool), targets: make(map[*tensor.Tensor]bool, len(wrt))}
	oldest := uint64(math.MaxUint64)
	for _, x := range wrt {
		p.on[x], p.targets[x] = true, true
		oldest = min(oldest, node(x).ID())
	}
	inputs := func(n *graph.Node) []*graph.Node {
		if !n.Tracked() || n.ID() <= oldest {
			return nil
		}
		return n.Inputs()
	}
	for _, n := range graph.Walk(nodes(ys), inputs) {
		l := link{n, tensors(inputs(n))}
		for _, in := range l.in {
			if p.on[in] && n.Severed() {
				misuse("grad", []*tensor.Tensor{l.out()}, "this tensor was evaluated while %s was frozen, so its history is gone; "+
					"build it again, or Detach it", eval.VariableOf(node(in)).Name())
			}
			if p.on[in] {
				p.on[l.out()] = true
				p.links = append(p.links, l)
				break
			}
		}
	}
	return p
}

// define builds a fused operation's definition on new aliases of its inputs, so that
// each counts apart even if it was passed twice. It also returns the aliases of
// the inputs that are on the path, and their numbers.
func (p path) define(l link) (results, aliases []*tensor.Tensor, numbers []int) {
	args := make([]*graph.Node, len(l.in))
	for i, in := range l.in {
		args[i] = node(in)
		if p.on[in] {
			args[i] = graph.Apply(graph.Reshape, nil, node(in))
			aliases, numbers = append(aliases, (*tensor.Tensor)(args[i])), append(numbers, i)
		}
	}
	return tensors(fused.CallOf(l.Node).Expand(args)), aliases, numbers
}
