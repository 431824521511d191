package plan

import (
	"encoding/binary"
	"math"
	"reflect"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// Key is equal for requests that the same plan serves. Data, the values of
// constants and the offsets of inputs are no part of it.
func (r *Request) Key() []byte {
	k := make(key, 0, 24*len(r.Entries))
	k.flag(r.Unfused)
	k.int(len(r.Entries))
	for _, e := range r.Entries {
		if e.Value != nil {
			k.int(int(graph.Data), int(e.Node.DType()), int(e.update))
			k.flag(e.isVariable())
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

// node adds n's operation, attributes and result type, but not its inputs.
func (k *key) node(n *graph.Node) {
	k.int(int(n.Op()), int(n.DType()))
	k.list(n.Shape())
	if n.Op() != graph.Recompute { // whose node ID differs at every step
		k.list(n.Ints())
	}
	if n.Op() == graph.Call {
		op := fused.CallOf(n).Op
		k.text(op.Name())
		k.attributes(reflect.ValueOf(op))
	}
}

func (k *key) text(s string) {
	k.int(len(s))
	*k = append(*k, s...)
}

// attributes adds the attributes of a fused operation.
func (k *key) attributes(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			k.attributes(v.Field(i))
		}
	case reflect.Array:
		for i := range v.Len() {
			k.attributes(v.Index(i))
		}
	case reflect.Bool:
		k.flag(v.Bool())
	case reflect.String:
		k.text(v.String())
	case reflect.Float64:
		*k = binary.LittleEndian.AppendUint64(*k, math.Float64bits(v.Float()))
	default:
		k.int(int(v.Int()))
	}
}
