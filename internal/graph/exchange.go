package graph

import (
	"slices"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/internal/peers"
)

// Exchange names the composite that combines its inputs with those of other
// processes: (x…; kind, root) → x…, receipt. It has no definition, and every
// device has its kernel.
const Exchange = "exchange"

// bucketBytes is enough to use a network's bandwidth, and little enough for the
// first exchange to start early in a backward pass.
const bucketBytes = 16 << 20

// NewExchanges returns what each of the nodes, which may be nil, becomes in an
// exchange whose root is root(i). They go in buckets, last first, which is the
// order that gradients are ready in.
//
// A process must take part even if it wants no result, so the receipts, which
// have no elements, must be among the outputs of the one evaluation.
func NewExchanges(group *peers.Group, kind peers.Kind, root func(i int) int, nodes []*Node) (results, receipts []*Node) {
	type bucket struct {
		root    int
		dtype   dtype.DType
		members []int
	}
	var open []bucket
	results = make([]*Node, len(nodes))
	send := func() {
		for _, b := range open {
			var inputs []*Node
			var types []Type
			for _, i := range b.members {
				inputs, types = append(inputs, Apply(Detach, nil, nodes[i])), append(types, nodes[i].Type())
			}
			composite, receipt := &Composite{Name: Exchange, Group: group}, Type{b.dtype, []int{0}}
			out := composite.Call([]float64{float64(kind), float64(b.root)}, append(types, receipt), inputs...)
			for j, i := range b.members {
				results[i] = out[j]
			}
			receipts = append(receipts, out[len(b.members)])
		}
		open = nil
	}
	bytes := 0
	for i, n := range slices.Backward(nodes) {
		if n == nil {
			continue
		}
		size := layout.Size(n.shape) * n.dtype.Size()
		if bytes += size; bytes > bucketBytes {
			send()
			bytes = size
		}
		at := slices.IndexFunc(open, func(b bucket) bool { return b.root == root(i) && b.dtype == n.dtype })
		if at < 0 {
			at, open = len(open), append(open, bucket{root: root(i), dtype: n.dtype})
		}
		open[at].members = append(open[at].members, i)
	}
	send()
	return results, receipts
}
