package cuda

import (
	"fmt"
	"math/bits"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/compiler/engine"
)

// alignment is what the driver gives, and what cuBLAS runs fastest with.
const alignment = 256

func aligned(bytes int) int { return (bytes + alignment - 1) / alignment * alignment }

// Blocks of up to maxPooled bytes are powers of two, cut from slabs that are never given back.
const (
	maxPooled = 512 << 10
	slabBytes = 4 * maxPooled
)

// An allocator keeps freed blocks by size, since the driver's own allocation
// waits for the whole GPU. Its methods are called within use.
type allocator struct {
	device *device
	spare  map[int][]nvidia.Address
	growth int // since the last collection
}

func (d *device) Alloc(bytes int) (engine.Buffer, error) {
	var b *buffer
	err := d.use(func() (err error) {
		b, err = d.memory.alloc(bytes)
		return err
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

func (a *allocator) alloc(bytes int) (*buffer, error) {
	size := aligned(max(bytes, 1))
	if size <= maxPooled {
		size = 1 << bits.Len(uint(size-1))
	}
	for try := 0; len(a.spare[size]) == 0; try++ {
		switch result := a.grow(size); {
		case result == 0:
		case result != nvidia.ErrorOutOfMemory:
			return nil, a.device.driver.Check("allocating", result)
		case try == 2:
			return nil, a.shortage(size)
		default:
			a.collect()
			time.Sleep(5 * time.Millisecond) // cleanups run after the collection
			a.device.sweep()
			a.trim()
		}
	}
	spare := a.spare[size]
	address := spare[len(spare)-1]
	a.spare[size] = spare[:len(spare)-1]
	b := &buffer{device: a.device, address: address, bytes: bytes}
	b.cleanup = releaseWith(a.device, b, func() { a.keep(address, size) })
	return b, nil
}

// grow asks the driver for one spare block, or for a slab of them.
func (a *allocator) grow(size int) nvidia.Result {
	const collectEvery = 1 << 30 // the collector sees none of this memory
	bytes := size
	if size <= maxPooled {
		bytes = slabBytes
	}
	if a.growth += bytes; a.growth > collectEvery {
		a.collect()
	}
	var address nvidia.Address
	result := a.device.driver.Alloc(&address, uint64(bytes))
	for offset := 0; result == 0 && offset < bytes; offset += size {
		a.keep(address+nvidia.Address(offset), size)
	}
	return result
}

func (a *allocator) collect() {
	a.growth = 0
	a.trim() // what has not been reused since the last one
	runtime.GC()
}

func (a *allocator) keep(address nvidia.Address, size int) {
	a.spare[size] = append(a.spare[size], address)
}

func (a *allocator) trim() {
	for size, addresses := range a.spare {
		if size > maxPooled {
			for _, address := range addresses {
				a.release(address)
			}
			delete(a.spare, size)
		}
	}
}

// release gives a block back to the driver, once no launch can be using it. A broken context shows in the next call.
func (a *allocator) release(address nvidia.Address) {
	a.device.driver.Synchronize(a.device.stream)
	a.device.driver.Free(address)
}

// free releases at once a buffer that is not pooled, and that nothing else refers to.
func (b *buffer) free() {
	b.cleanup.Stop()
	b.device.memory.release(b.address)
}

// MemoryLimit returns the bytes that the GPU has free.
func (d *device) MemoryLimit() (int, error) {
	var free, total uint64
	err := d.use(func() error { return d.driver.Check("asking for the free memory", d.driver.MemInfo(&free, &total)) })
	return int(free), err
}

func (a *allocator) shortage(size int) error {
	var free, total uint64
	a.device.driver.MemInfo(&free, &total)
	return fmt.Errorf("%w on %v: %s more is needed, and %s of %s is free", backend.ErrOutOfMemory, a.device,
		humanize.IBytes(uint64(size)), humanize.IBytes(free), humanize.IBytes(total))
}
