package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/tensor"
)

// A batchRule does what a node does to a whole batch, which is axis 0 of its result.
type batchRule func(b *batcher, l link) *tensor.Tensor

// withInts applies the node's primitive to the batches of its inputs.
func (b *batcher) withInts(l link, ints []int) *tensor.Tensor {
	return (*tensor.Tensor)(graph.New(l.Op(), l.DType(), b.shape(l.Shape()), ints, nodes(b.all(l.in))...))
}

// unchanged is for a primitive that names no axis.
func unchanged(b *batcher, l link) *tensor.Tensor { return b.withInts(l, l.Ints()) }

// shiftAxis is for one whose first attribute is an axis, and shiftAxes for one that has only axes.
func shiftAxis(b *batcher, l link) *tensor.Tensor {
	return b.withInts(l, slices.Concat(shifted(l.Ints()[:1]), l.Ints()[1:]))
}

func shiftAxes(b *batcher, l link) *tensor.Tensor { return b.withInts(l, shifted(l.Ints())) }

func shifted(axes []int) []int {
	axes = slices.Clone(axes)
	for i := range axes {
		axes[i]++
	}
	return axes
}

func batchPermute(b *batcher, l link) *tensor.Tensor {
	return b.withInts(l, slices.Insert(shifted(l.Ints()), 0, 0))
}

func batchBroadcast(b *batcher, l link) *tensor.Tensor {
	aligned := slices.Concat(slices.Repeat([]int{1}, len(l.Shape())-l.in[0].Rank()), l.in[0].Shape())
	return b.of(l.in[0]).Reshape(b.shape(aligned)...).Broadcast(b.shape(l.Shape())...)
}

// batchMatMul makes one large product where only one of two matrices varies.
func batchMatMul(b *batcher, l link) *tensor.Tensor {
	tall := func(batch, shared *tensor.Tensor) *tensor.Tensor {
		return primitive(graph.MatMul, nil, batch.Flatten(0, 1), shared).Reshape(b.size, batch.Dim(1), shared.Dim(1))
	}
	left, right := l.in[0], l.in[1]
	switch {
	case left.Rank() == 2 && !b.varies(right):
		return tall(b.of(left), right)
	case left.Rank() == 2 && !b.varies(left):
		return tall(b.of(right).T(), left.T()).T()
	}
	return unchanged(b, l)
}

// batchWatch drops the node: the gradients that were taken with respect to it are in the graph already.
func batchWatch(b *batcher, l link) *tensor.Tensor { return b.of(l.in[0]) }

func batchPlaced(b *batcher, l link) *tensor.Tensor {
	if l.Device() != node(l.in[0]).Device() {
		return b.of(l.in[0]).To(l.out().Device())
	}
	return unchanged(b, l)
}

func batchRecompute(b *batcher, l link) *tensor.Tensor {
	return b.withInts(l, []int{int(b.firstSince(uint64(l.Ints()[0])))})
}

// batchUniform gives each example its own part of the key's stream.
func batchUniform(b *batcher, l link) *tensor.Tensor {
	keys := b.of(l.in[0])
	if b.size == 0 {
		return tensor.ZerosLike(l.out()).BroadcastLeft(0)
	}
	return (*tensor.Tensor)(graph.New(graph.Uniform, l.DType(), b.shape(l.Shape()), nil, node(keys.Index(0, 0))))
}

func batchTrigger(_ *batcher, l link) *tensor.Tensor {
	misuse("vmap", l.in, "the function updates a variable, as batch norm does in training; use GroupNorm, or evaluation mode")
	return nil
}

func batchExchange(_ *batcher, l link) *tensor.Tensor {
	misuse("vmap", l.in, "the function exchanges tensors with other processes")
	return nil
}
