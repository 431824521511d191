package plan

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/internal/peers"
)

// An Update asks that the variable whose current version is Old take Value.
type Update struct{ Old, Value *graph.Node }

// An Entry is a node as it stood when the request was captured; other
// goroutines may evaluate it at any time.
type Entry struct {
	Node   *graph.Node
	Value  *graph.Value // nil if the plan computes it
	inputs []*graph.Node
	found  int32
	update int32 // 1 + the number of the update that replaces this node
}

// A Request is the part of a graph that one evaluation needs.
type Request struct {
	Entries []Entry // inputs, then the rest in order of creation
	Outputs []*graph.Node
	Updates []Update
	// Unfused asks for one step for each primitive, and none in place.
	Unfused bool
	// Group is the processes that it exchanges tensors with, or nil.
	Group *peers.Group

	index map[*graph.Node]int32
}

// Capture collects the nodes that outputs and updates are computed from.
func Capture(outputs []*graph.Node, updates []Update) *Request {
	expected := 16 * len(updates) // nodes, about, since a small step would notice the map growing
	r := &Request{Updates: updates, Entries: make([]Entry, 0, expected), index: make(map[*graph.Node]int32, expected)}
	for _, n := range outputs {
		if r.add(n) {
			r.Outputs = append(r.Outputs, n)
		}
	}
	for _, u := range updates {
		r.add(u.Value)
	}
	for i := 0; i < len(r.Entries); i++ {
		for _, in := range r.Entries[i].inputs {
			r.add(in)
		}
	}
	// When an input was made is of no account, and would only vary the key.
	turn := func(e *Entry) uint64 {
		if e.Value != nil {
			return uint64(e.found)
		}
		return 1<<32 + e.Node.ID()
	}
	slices.SortFunc(r.Entries, func(a, b Entry) int { return cmp.Compare(turn(&a), turn(&b)) })
	for i, e := range r.Entries {
		r.index[e.Node] = int32(i)
	}
	for i, u := range updates {
		if at, ok := r.index[u.Old]; ok {
			r.Entries[at].update = int32(i + 1)
		}
	}
	return r
}

func (r *Request) add(n *graph.Node) bool {
	if _, ok := r.index[n]; ok {
		return false
	}
	e := Entry{Node: n, inputs: n.Inputs(), found: int32(len(r.Entries))}
	// A constant stays one once it is evaluated, so that the key does not change.
	if n.Op() != graph.Constant {
		e.Value = n.Value()
	}
	if e.Value != nil || n.Op() == graph.Transfer {
		e.inputs = nil
	}
	if n.Op() == graph.Call {
		r.Group = cmp.Or(r.Group, n.Invocation().Group)
	}
	r.index[n] = 0
	r.Entries = append(r.Entries, e)
	return true
}

// KeepRecomputed adds to the outputs the nodes that evaluations keep computing
// and throwing away while new nodes are built on them. Someone evidently holds
// those, and a loop that only looks at what it derives from its state would
// otherwise replay its whole past on every turn.
func (r *Request) KeepRecomputed() {
	const patience = 2
	var kept map[*graph.Node]bool
	for _, e := range r.Entries {
		for _, in := range e.inputs {
			times := in.TimesComputed()
			if times < patience || times <= e.Node.TimesComputed() && in.Op() != graph.Detach {
				continue
			}
			if r.Entries[r.index[in]].Value != nil || in.Op() == graph.Call || kept[in] || slices.Contains(r.Outputs, in) {
				continue
			}
			if kept == nil {
				kept = make(map[*graph.Node]bool)
			}
			kept[in] = true
			r.Outputs = append(r.Outputs, in)
		}
	}
	for _, e := range r.Entries {
		if len(e.inputs) > 0 && e.worthKeeping() {
			e.Node.CountComputed()
		}
	}
}

// worthKeeping is false for views of a leaf: they cost nothing to compute
// again, and keeping one of a variable would make its next update copy it.
func (e *Entry) worthKeeping() bool {
	n := e.Node
	for range 4 {
		inputs := n.Inputs()
		if !n.Op().IsView() || n.Op() == graph.Detach || len(inputs) == 0 {
			break
		}
		n = inputs[0]
	}
	return n.Op() != graph.Data && n.Op() != graph.Constant
}

// Reads reports whether the request needs the elements of n.
func (r *Request) Reads(n *graph.Node) bool {
	_, ok := r.index[n]
	return ok
}

// IsInput reports whether the entry gets a binding of its own.
func (e *Entry) IsInput() bool { return e.Value != nil && e.update == 0 }

// Scalars returns the values of the request's constants.
func (r *Request) Scalars() []dtype.Scalar {
	var scalars []dtype.Scalar
	for _, e := range r.Entries {
		if e.Node.Op() == graph.Constant {
			scalars = append(scalars, e.Node.Scalar())
		}
	}
	return scalars
}

// Key is equal for requests that the same plan serves. Data, the values of
// constants and the offsets of inputs are no part of it.
func (r *Request) Key() []byte {
	k := make(key, 0, 24*len(r.Entries))
	k.flag(r.Unfused)
	k.int(len(r.Entries))
	for _, e := range r.Entries {
		if e.Value != nil {
			k.int(int(graph.Data), int(e.Node.DType()), int(e.update))
			k.list(e.Node.Shape())
			k.list(e.Value.Layout.Strides)
			continue
		}
		k.node(e.Node)
		k.int(len(e.inputs))
		for _, in := range e.inputs {
			k.int(int(r.index[in]))
		}
	}
	k.int(len(r.Outputs))
	for _, n := range r.Outputs {
		k.int(int(r.index[n]))
	}
	for _, u := range r.Updates {
		k.int(int(r.index[u.Value]))
	}
	return k
}

type key []byte

func (k *key) int(values ...int) {
	for _, v := range values {
		*k = binary.AppendVarint(*k, int64(v))
	}
}

func (k *key) flag(on bool) {
	if on {
		k.int(1)
	} else {
		k.int(0)
	}
}

func (k *key) list(values []int) {
	k.int(len(values))
	k.int(values...)
}

func (k *key) layout(l layout.Layout) {
	k.list(l.Shape)
	k.list(l.Strides)
	k.int(l.Offset)
}

// node adds what n does, but not to what.
func (k *key) node(n *graph.Node) {
	k.int(int(n.Op()), int(n.DType()))
	k.list(n.Shape())
	if n.Op() != graph.Recompute {
		k.list(n.Ints())
	}
	if n.Op() == graph.Call {
		call := n.Invocation()
		k.int(len(call.Name), len(call.Settings))
		*k = append(*k, call.Name...)
		for _, setting := range call.Settings {
			*k = binary.LittleEndian.AppendUint64(*k, math.Float64bits(setting))
		}
	}
}
