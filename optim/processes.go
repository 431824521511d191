package optim

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"

	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/peers"
	"github.com/scree-ml/scree/internal/tensorfile"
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
			if order[j] = j; p.Trainable() {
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

// publish returns the next value of each parameter, as its owner has it.
func (s *step) publish(next []*tensor.Tensor) []*tensor.Tensor {
	if !s.sharded() {
		return next
	}
	for i, value := range next {
		if old := s.params[i].Value(); value != nil {
			next[i] = value.CastLike(old).Broadcast(old.Shape()...)
		}
	}
	return s.exchange(peers.Broadcast, s.owner, next)
}

// collect adds to the first process's tensors some that fetch the others' as they
// are written, so that it never holds them all. The rest go through the same
// motions, and return when they have sent theirs.
func (o *Optimizer) collect(own map[string]*tensor.Tensor) error {
	types := make(map[string]graph.Type)
	for key, t := range own {
		types[key] = (*graph.Node)(t).Type()
	}
	encoded, _ := json.Marshal(types) // they are integers
	lists, err := o.group().Gather(string(encoded))
	fetched := make(map[string]*graph.Node)
	for rank := 1; rank < len(lists) && err == nil; rank++ {
		clear(types)
		err = json.Unmarshal([]byte(lists[rank]), &types)
		for key, kind := range types {
			t := cmp.Or(own[key], tensor.Full(kind.DType, 0, kind.Shape...))
			if t.Device() != cpu.Default() {
				t = t.To(cpu.Default())
			}
			results, _ := graph.NewExchanges(o.group(), peers.Broadcast, func(int) int { return rank }, []*graph.Node{(*graph.Node)(t)})
			fetched[key], own[key] = results[0], (*tensor.Tensor)(results[0])
		}
	}
	if err != nil || o.Processes.Rank() == 0 {
		return err
	}
	return tensorfile.Write(io.Discard, fetched, nil)
}
