package tensor

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sync/errgroup"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/layout"
	"github.com/scree-ml/scree/internal/eval"
)

// Stream returns the named tensor, which is read only as its rows are asked for, so the file must then still be open.
func (f *File) Stream(name string) (Stream, error) {
	d, shape, err := f.typeOf(name)
	if err != nil {
		return Stream{}, fmt.Errorf("%s: tensor %q: %w", f.file.Name(), name, err)
	}
	return f.stream(name, d, shape), nil
}

func (f *File) stream(name string, d DType, shape []int) Stream {
	start := f.start + int64(f.infos[name].DataOffsets[0])
	s := Stream{DType: d, Shape: shape, reshaped: func(shape []int) Stream { return f.stream(name, d, shape) }}
	s.read = func(memory []byte, first int) error {
		if _, err := f.file.ReadAt(memory, start+int64(first)*int64(d.Size())); err != nil {
			return fmt.Errorf("%s: tensor %q: %w", f.file.Name(), name, err)
		}
		for i := 0; d == Bool && i < len(memory); i++ {
			memory[i] = min(memory[i], 1)
		}
		return nil
	}
	s.Rows = func(first, count int) *Tensor {
		part := slices.Clone(shape)
		if len(part) > 0 {
			part[0] = count
		}
		skipped := first * layout.Size(shape[min(len(shape), 1):])
		return (*Tensor)(eval.NewData(d, part, func(memory []byte) error { return s.read(memory, skipped) }))
	}
	if d == BFloat16 && start%2 == 0 && s.Bytes() > 0 {
		s.mapped = func() (mmap.MMap, int, error) {
			const granularity = 64 << 10 // of a mapping's start, on any system
			skipped := start % granularity
			mapping, err := mmap.MapRegion(f.file, int(skipped)+s.Bytes(), mmap.RDONLY, 0, start-skipped)
			return mapping, int(skipped), err
		}
	}
	return s
}

// An elementReader fills memory with a tensor's elements, from the first on. Goroutines may share it.
type elementReader func(memory []byte, first int) error

// inParallel reads a piece on each thread, since much of the time goes in touching new memory.
func (read elementReader) inParallel(memory []byte, d DType) error {
	const pieceBytes = 2 << 20 // a huge page
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for at := 0; at < len(memory); at += pieceBytes {
		group.Go(func() error { return read(memory[at:min(at+pieceBytes, len(memory))], at/d.Size()) })
	}
	return group.Wait()
}

// widened reads a half type as float32s. The halves go into the second half of the memory, where each is read before it is overwritten.
func (read elementReader) widened(half DType) elementReader {
	return func(memory []byte, first int) error {
		stored := memory[len(memory)/2:]
		if err := read(stored, first); err != nil {
			return err
		}
		floats, halves := dtype.View[float32](memory), dtype.View[uint16](stored)
		for i, bits := range halves {
			if half == BFloat16 {
				floats[i] = dtype.FromBFloat16(bits)
			} else {
				floats[i] = dtype.FromFloat16(bits)
			}
		}
		return nil
	}
}
