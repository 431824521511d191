package tensor

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/edsrzf/mmap-go"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/eval/tensorfile"
	"github.com/scree-ml/scree/internal/host/atomicfile"
)

// A Stream is a tensor that is made a few rows at a time, so that it need never be in memory whole.
// Its fields must not be changed: [Stream.Map] makes another.
type Stream struct {
	DType DType
	Shape []int
	// Rows returns some of the first axis. It is given 0 and 1 for a scalar.
	Rows func(first, count int) *Tensor

	// These are nil unless it is a file's bytes, which the first maps.
	mapped   func() (mapping mmap.MMap, start int, err error)
	reshaped func(shape []int) Stream
	read     elementReader // or nil; it reads a file straight into the tensor, widening a half type
	blocks   *Stream       // that it is the dequantized form of, or nil
}

// StreamOf returns a tensor as a stream, for one goroutine.
func StreamOf(t *Tensor) Stream {
	var whole *Tensor // a node of its own takes its value away with it, after the last rows
	return Stream{DType: t.DType(), Shape: t.Shape(), Rows: func(first, count int) *Tensor {
		rows := cmp.Or(whole, t.Detach())
		if whole = nil; t.Rank() == 0 || count == t.Dim(0) {
			return rows
		}
		if first+count < t.Dim(0) && Eval(rows) == nil { // an error comes up again
			whole = rows
		}
		return rows.Narrow(0, first, count)
	}}
}

// Cast returns the stream in another dtype.
func (s Stream) Cast(d DType) Stream {
	if d == s.DType {
		return s
	}
	cast := Stream{DType: d, Shape: s.Shape, Rows: func(first, count int) *Tensor { return s.Rows(first, count).Cast(d) }}
	if s.read != nil && dtype.IsHalf(s.DType) && d == Float32 {
		cast.read = s.read.widened(s.DType)
	}
	return cast
}

// T returns the transpose of a matrix. Reading that holds the whole in memory.
func (s Stream) T() Stream {
	var current *Stream
	return Stream{DType: s.DType, Shape: []int{s.Shape[1], s.Shape[0]}, Rows: func(first, count int) *Tensor {
		transposed := cmp.Or(current, new(StreamOf(s.Tensor().T())))
		if current = transposed; first+count == s.Shape[1] {
			current = nil
		}
		return transposed.Rows(first, count)
	}}
}

// Bytes returns its size.
func (s Stream) Bytes() int { return graph.Type{DType: s.DType, Shape: s.Shape}.Bytes() }

// Each calls use with the stream's bytes in row-major order, a few megabytes at a time. They are valid until it returns.
func (s Stream) Each(use func(bytes []byte) error) error {
	const chunkElements = 1 << 20
	rows := append(slices.Clip(s.Shape), 1)[0]
	height := max(chunkElements/max(layout.Size(s.Shape)/max(rows, 1), 1), 1)
	for first := 0; first < rows; first += height {
		bytes, release, err := eval.Borrow(s.Rows(first, min(height, rows-first)).node())
		if err != nil {
			return err
		}
		err = use(bytes)
		if release(); err != nil {
			return err
		}
	}
	return nil
}

// Tensor returns the whole, which is read when it is first needed. Blocks of [BF16]
// that a file holds as they are stay mapped from it, and must not be updated.
func (s Stream) Tensor() *Tensor {
	if s.mapped != nil && s.DType == Uint8 {
		return (*Tensor)(eval.NewMappedData(s.DType, s.Shape, s.mapped, s.lazyRows))
	}
	return (*Tensor)(eval.NewLazyData(s.DType, s.Shape, func(memory []byte) error {
		if s.read != nil {
			return s.read.inParallel(memory, s.DType)
		}
		return s.Each(func(bytes []byte) error {
			memory = memory[copy(memory, bytes):]
			return nil
		})
	}, s.lazyRows))
}

func (s Stream) lazyRows(first, count int) *graph.Node {
	return Stream{DType: s.DType, Shape: layout.With(s.Shape, 0, count), Rows: func(from, count int) *Tensor { return s.Rows(first+from, count) }}.Tensor().node()
}

// SaveStreams is [Save] for streams.
func SaveStreams(streams map[string]Stream, path string, metadata map[string]string) error {
	if _, ok := streams["__metadata__"]; ok {
		return fmt.Errorf("%s: safetensors reserves the name __metadata__", path)
	}
	entries := make(map[string]tensorfile.Entry, len(streams))
	for name, s := range streams {
		if layout.Size(s.Shape) > layout.MaxElements {
			return fmt.Errorf("%s: tensor %q of shape %v is too large", path, name, s.Shape)
		}
		entries[name] = tensorfile.Entry{Type: graph.Type{DType: s.DType, Shape: s.Shape}, Each: s.Each}
	}
	return atomicfile.Write(path, func(w io.Writer) error { return tensorfile.Write(w, entries, metadata) })
}
