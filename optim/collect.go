package optim

import (
	"cmp"
	"encoding/json"
	"io"

	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/peers"
	"github.com/scree-ml/scree/internal/eval/tensorfile"
	"github.com/scree-ml/scree/tensor"
)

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
	fetched := make(map[string]tensorfile.Entry)
	for rank := 1; rank < len(lists) && err == nil; rank++ {
		clear(types)
		err = json.Unmarshal([]byte(lists[rank]), &types)
		for key, kind := range types {
			t := cmp.Or(own[key], tensor.Full(kind.DType, 0, kind.Shape...))
			if t.Device() != cpu.Default() {
				t = t.To(cpu.Default())
			}
			results, _ := graph.NewExchanges(o.group(), peers.Broadcast, func(int) int { return rank }, []*graph.Node{(*graph.Node)(t)})
			own[key] = (*tensor.Tensor)(results[0])
			fetched[key] = tensorfile.Entry{Type: kind, Each: tensor.StreamOf(own[key]).Each}
		}
	}
	if err != nil || o.Processes.Rank() == 0 {
		return err
	}
	return tensorfile.Write(io.Discard, fetched, nil)
}
