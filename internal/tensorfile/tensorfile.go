// Package tensorfile writes nodes in the safetensors format.
package tensorfile

import (
	"errors"
	"fmt"
	"io"

	"github.com/nlpodyssey/safetensors"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/graph"
)

// Write evaluates the nodes one at a time, in an order that follows from their
// dtypes and names, and keeps no value that they did not have.
func Write(w io.Writer, nodes map[string]*graph.Node, metadata map[string]string) error {
	shared := &writing{release: func() {}}
	defer func() { shared.release() }()
	views := make(map[string]view, len(nodes))
	for name, n := range nodes {
		views[name] = view{n, name, shared}
	}
	return errors.Join(safetensors.SerializeToWriter(views, metadata, w), shared.err)
}

// A writing is the hold on the node that is being written, and the first failure.
type writing struct {
	release func()
	err     error
}

type view struct {
	node *graph.Node
	name string
	*writing
}

func (v view) DType() safetensors.DType {
	stored, _ := safetensors.ParseDType(dtype.SafetensorsName(v.node.DType())) // a test saves every dtype
	return stored
}

func (v view) DataLen() uint64 { return uint64(v.node.Type().Bytes()) }

func (v view) Shape() []uint64 {
	shape := make([]uint64, len(v.node.Shape()))
	for i, n := range v.node.Shape() {
		shape[i] = uint64(n)
	}
	return shape
}

func (v view) Data() []byte {
	if v.err != nil {
		return nil
	}
	n := v.node
	if n.Value() == nil && n.Op() != graph.Data {
		n = graph.Apply(graph.Detach, nil, n) // which takes the value away with it
	}
	bytes, release, err := eval.Borrow(n)
	if err != nil {
		v.err = fmt.Errorf("tensor %q: %w", v.name, err)
		return nil
	}
	v.release()
	v.release = release
	return bytes
}
