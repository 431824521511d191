package optim

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/peers"
	"github.com/scree-ml/scree/tensor"
)

func (o *Optimizer) group() *peers.Group { return (*peers.Group)(o.Processes) }

func (o *Optimizer) sharded() bool { return o.Sharded && o.Processes != nil }

func (o *Optimizer) owns(i int) bool { return !o.sharded() || o.owner(i) == o.Processes.Rank() }

// owner returns the process that updates a parameter. Parameters stay whole,
// since a rule may need that; the largest go first, each to the least loaded.
func (o *Optimizer) owner(i int) int {
	if o.owners == nil {
		sizes, order := make([]int, len(o.params)), make([]int, len(o.params))
		for j, p := range o.params {
			order[j] = j
			if p.Trainable() {
				sizes[j] = p.Value().Size()
			}
		}
		slices.SortStableFunc(order, func(a, b int) int { return sizes[b] - sizes[a] })
		o.owners = make([]int, len(o.params))
		loads := make([]int, o.Processes.Size())
		for _, j := range order {
			o.owners[j] = slices.Index(loads, slices.Min(loads))
			loads[o.owners[j]] += sizes[j]
		}
	}
	return o.owners[i]
}

func (s *step) exchange(kind peers.Kind, root func(i int) int, tensors []*tensor.Tensor) []*tensor.Tensor {
	results, receipts := graph.NewExchanges(s.group(), kind, root, graph.Recast[graph.Node](tensors))
	s.outputs = append(s.outputs, graph.Recast[tensor.Tensor](receipts)...)
	return graph.Recast[tensor.Tensor](results)
}

func noRoot(int) int { return 0 }

// reduce sums each gradient over the processes, for all that own its parameter.
func (s *step) reduce(grads []*tensor.Tensor) []*tensor.Tensor {
	switch {
	case s.sharded():
		return s.exchange(peers.Reduce, s.owner, grads)
	case s.Processes != nil:
		return s.exchange(peers.AllReduce, noRoot, grads)
	}
	return grads
}

func (s *step) sumOverShards(x *tensor.Tensor) *tensor.Tensor {
	if !s.sharded() {
		return x
	}
	return s.exchange(peers.AllReduce, noRoot, []*tensor.Tensor{x})[0]
}

// publish returns the next value of each parameter, as its owner has it. Without sharding only
// the first update is published, by the first process, in case they did not start alike.
func (s *step) publish(next []*tensor.Tensor) []*tensor.Tensor {
	owner := s.owner
	switch {
	case s.sharded():
	case s.Processes != nil && !s.joined:
		owner = noRoot
	default:
		return next
	}
	for i, value := range next {
		if old := s.params[i].Value(); value != nil {
			next[i] = value.CastLike(old).Broadcast(old.Shape()...)
		}
	}
	return s.exchange(peers.Broadcast, owner, next)
}
