package autograd

import (
	"errors"
	"maps"
	"slices"
	"sort"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/tensor"
)

// VMap returns what f gives for each example, stacked, where the examples are the slices of xs along
// axis 0. Tensors that f captures are the same for all. Random numbers that it draws differ among them.
//
// It calls f once, on stand-ins that cannot be evaluated, and rewrites the graph to work on the
// whole batch. So f may take derivatives or call VMap, and the results can be differentiated.
func VMap(f func(xs ...*tensor.Tensor) []*tensor.Tensor, xs ...*tensor.Tensor) []*tensor.Tensor {
	if len(present("vmap", xs)) == 0 || slices.ContainsFunc(xs, func(x *tensor.Tensor) bool { return x.Rank() == 0 || x.Dim(0) != xs[0].Dim(0) }) {
		misuse("vmap", xs, "needs tensors whose first axes have one size")
	}
	b := &batcher{size: xs[0].Dim(0), first: graph.NextID(), batches: make(map[*tensor.Tensor]*tensor.Tensor)}
	return present("vmap", b.apply(f, xs))
}

// Jacobian returns the derivative of each element of f(x) with respect to each of x, with the axes of f(x) first.
func Jacobian(f func(x *tensor.Tensor) *tensor.Tensor, x *tensor.Tensor) *tensor.Tensor {
	wrt := []*tensor.Tensor{x.RequireGrad()}
	defer node(wrt[0]).Retire()
	ys := present("jacobian", []*tensor.Tensor{f(wrt[0])})
	n, shape := ys[0].Size(), ys[0].Shape()
	basis := tensor.Eye(n).Reshape(slices.Insert(ys[0].Shape(), 0, n)...)
	rows := VMap(func(row ...*tensor.Tensor) []*tensor.Tensor { return VJP(ys, row, wrt) }, basis)
	return rows[0].Reshape(slices.Concat(shape, x.Shape())...)
}

// Hessian returns the second derivatives of f(x), which has one element. It has the axes of x twice.
func Hessian(f func(x *tensor.Tensor) *tensor.Tensor, x *tensor.Tensor) *tensor.Tensor {
	return Jacobian(func(x *tensor.Tensor) *tensor.Tensor { return Grad(f(x), x)[0] }, x)
}

// A batcher rewrites the graph of one example as that of a batch.
type batcher struct {
	size  int
	first uint64 // the ID that the mapped function's nodes start from
	// batches has, for each node that varies among the examples, its value for all of them.
	batches map[*tensor.Tensor]*tensor.Tensor
	marks   []mark
}

// A mark says that the rewrite of the node with one ID starts at another.
type mark struct{ original, rewritten uint64 }

var errStandIn = errors.New("a tensor that varies among the examples of VMap has no value of its own; return it from the function")

// apply maps f over xs. A result that is nil stays so.
func (b *batcher) apply(f func(xs ...*tensor.Tensor) []*tensor.Tensor, xs []*tensor.Tensor) []*tensor.Tensor {
	examples := make([]*tensor.Tensor, len(xs))
	for i, x := range xs {
		examples[i] = (*tensor.Tensor)(eval.NewFailure(graph.Type{DType: x.DType(), Shape: x.Shape()[1:]}, node(x).Device(), errStandIn))
		b.batches[examples[i]] = x
	}
	ys := f(examples...)
	b.rewrite(slices.DeleteFunc(slices.Clone(ys), func(y *tensor.Tensor) bool { return y == nil }), b.first)
	return b.all(ys)
}

// fork returns a batcher that knows all that b does, and can learn more by itself.
func (b *batcher) fork() *batcher {
	return &batcher{size: b.size, first: b.first, batches: maps.Clone(b.batches)}
}

// rewrite finds the batches of ys, and of the nodes behind them from an ID on.
func (b *batcher) rewrite(ys []*tensor.Tensor, from uint64) {
	inputs := func(n *graph.Node) []*graph.Node {
		if n.ID() < from || b.varies((*tensor.Tensor)(n)) {
			return nil
		}
		return n.Inputs()
	}
	results := make(map[*tensor.Tensor][]*tensor.Tensor) // the batches of each Call's results
	for _, n := range graph.Walk(nodes(ys), inputs) {
		l := link{n, tensors(inputs(n))}
		if from == b.first {
			b.marks = append(b.marks, mark{n.ID(), graph.NextID()})
		}
		switch {
		case len(l.in) == 0:
		case n.Op() == graph.Result && results[l.in[0]] != nil:
			b.batches[l.out()] = results[l.in[0]][l.Ints()[0]]
		case !slices.ContainsFunc(l.in, b.varies) && !b.draws(n):
		case n.Op() == graph.Call:
			results[l.out()] = b.call(l)
		default:
			b.batches[l.out()] = rules[n.Op()].batch(b, l)
		}
	}
}

// draws reports whether n is the key of random numbers that the mapped function drew.
func (b *batcher) draws(n *graph.Node) bool {
	if n.Op() != graph.Key {
		return false
	}
	for len(n.Inputs()) > 0 { // Recompute copies a key, but not the constant behind it
		n = n.Inputs()[0]
	}
	return n.ID() >= b.first
}

// firstSince returns the ID at which the rewrite of the nodes from an ID on starts.
func (b *batcher) firstSince(id uint64) uint64 {
	if i := sort.Search(len(b.marks), func(i int) bool { return b.marks[i].original >= id }); i < len(b.marks) {
		return b.marks[i].rewritten
	}
	return graph.NextID()
}

func (b *batcher) varies(x *tensor.Tensor) bool { return b.batches[x] != nil }

func (b *batcher) shape(example []int) []int { return slices.Concat([]int{b.size}, example) }

// of returns x for every example.
func (b *batcher) of(x *tensor.Tensor) *tensor.Tensor {
	if x == nil || b.varies(x) {
		return b.batches[x]
	}
	return x.BroadcastLeft(b.size)
}

func (b *batcher) all(xs []*tensor.Tensor) []*tensor.Tensor {
	batches := make([]*tensor.Tensor, len(xs))
	for i, x := range xs {
		batches[i] = b.of(x)
	}
	return batches
}
