package cpu

import (
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/edsrzf/mmap-go"

	"github.com/scree-ml/scree/backend/cpu/internal/heap"
	"github.com/scree-ml/scree/internal/compiler/engine"
)

type buffer struct {
	*heap.Block

	mu       sync.Mutex
	writes   int
	listed   bool       // in packed
	packings []*packing // most recently used last
}

func (d *device) Alloc(bytes int) (engine.Buffer, error) {
	block, err := heap.Alloc(bytes)
	if err != nil {
		return nil, err
	}
	return &buffer{Block: block}, nil
}

// Map returns a buffer that is a file's mapping from some byte on, and takes that over.
func (d *device) Map(mapping mmap.MMap, start int) engine.Buffer {
	block := &heap.Block{Bytes: mapping[start:]}
	runtime.AddCleanup(block, func(m mmap.MMap) { _ = m.Unmap() }, mapping) // it was only read
	return &buffer{Block: block}
}

func (b *buffer) Read(dst []byte, offset int) error {
	copy(dst, b.Bytes[offset:][:len(dst)])
	runtime.KeepAlive(b)
	return nil
}

func (b *buffer) Write(src []byte, offset int) error {
	return b.Fill(func(memory []byte) error {
		copy(memory[offset:][:len(src)], src)
		return nil
	})
}

// Memory lets host code read the buffer, for as long as that is reachable.
func (b *buffer) Memory() []byte { return b.Bytes }

// Fill lets host code write straight into the buffer.
func (b *buffer) Fill(fill func(memory []byte) error) error {
	defer runtime.KeepAlive(b)
	b.dropPackings(0)
	return fill(b.Bytes)
}

// A packing is a matrix in the buffer, in the form that the micro-kernel reads.
type packing struct {
	key   packingKey
	uses  int
	once  sync.Once
	block *heap.Block
}

type packedForm uint8

const (
	floatRight packedForm = iota
	floatLeft
	int16Right
)

type packingKey struct {
	form                                     packedForm
	offset, rows, cols, rowStride, colStride int
}

// dropPackings counts some writes, and returns the bytes that it let go of.
func (b *buffer) dropPackings(writes int) (bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.packings {
		if p.uses > 1 {
			bytes += 4 * p.key.rows * p.key.cols
		}
	}
	b.writes += writes
	b.packings = nil
	return bytes
}

// packingFor counts a use of a matrix, and returns its packing once it has been
// used often enough to deserve the memory.
func (b *buffer) packingFor(key packingKey) *packing {
	const (
		maxPackings = 8
		// Weights in training are multiplied again between updates, for
		// validation, but not for long.
		settled, unsettled = 2, 16
	)
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.packings, func(p *packing) bool { return p.key == key })
	if i < 0 {
		if len(b.packings) == maxPackings {
			b.packings = slices.Delete(b.packings, 0, 1)
		}
		i, b.packings = len(b.packings), append(b.packings, &packing{key: key})
	}
	p := b.packings[i]
	b.packings = append(slices.Delete(b.packings, i, i+1), p)
	p.uses++
	if p.uses < settled || b.writes > 2 && p.uses < unsettled {
		return nil
	}
	packed.Lock()
	defer packed.Unlock()
	if packed.stopped {
		return nil
	}
	if !b.listed {
		b.listed = true
		if len(packed.buffers) == cap(packed.buffers) {
			packed.buffers = slices.DeleteFunc(packed.buffers, func(w weak.Pointer[buffer]) bool { return w.Value() == nil })
		}
		packed.buffers = append(packed.buffers, weak.Make(b))
	}
	return p
}

// packed lists the buffers that may have packings.
var packed struct {
	sync.Mutex
	buffers []weak.Pointer[buffer]
	stopped bool
}

// stopPacking gives up all packings once memory has run short, since they only save time.
func stopPacking() {
	packed.Lock()
	buffers := packed.buffers
	packed.buffers, packed.stopped = nil, true
	packed.Unlock()
	for _, w := range buffers {
		if b := w.Value(); b != nil {
			b.dropPackings(0)
		}
	}
}
