package cuda

import (
	"cmp"
	"fmt"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/engine"
)

// alignment is what the driver gives, and what cuBLAS runs fastest with.
const alignment = 256

func aligned(bytes int) int { return (bytes + alignment - 1) / alignment * alignment }

type buffer struct {
	device  *device
	address nvidia.Address
	bytes   int
	cleanup runtime.Cleanup
}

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
	// The collector sees none of this memory. Small blocks count for more, because
	// each takes a page of the driver's.
	const collectEvery, leastWeight = 1 << 30, 1 << 19
	size := aligned(max(bytes, 1))
	for try := 0; ; try++ {
		address, result := nvidia.Address(0), nvidia.Result(0)
		if spare := a.spare[size]; len(spare) > 0 {
			address, a.spare[size] = spare[len(spare)-1], spare[:len(spare)-1]
		} else {
			result = a.device.driver.Alloc(&address, uint64(size))
			a.growth += max(size, leastWeight)
			if a.growth > collectEvery {
				a.collect()
			}
		}
		switch {
		case result == 0:
			b := &buffer{device: a.device, address: address, bytes: bytes}
			b.cleanup = releaseWith(a.device, b, func() { a.keep(address, size) })
			return b, nil
		case result != nvidia.ErrorOutOfMemory:
			return nil, a.device.driver.Check("allocating", result)
		case try == 2:
			return nil, a.shortage(size)
		}
		a.collect()
		time.Sleep(5 * time.Millisecond) // cleanups run after the collection
		a.device.sweep()
		a.trim()
	}
}

func (a *allocator) collect() {
	a.growth = 0
	a.trim() // what has not been reused since the last one
	runtime.GC()
}

func (a *allocator) keep(address nvidia.Address, size int) {
	if a.spare == nil {
		a.spare = make(map[int][]nvidia.Address)
	}
	a.spare[size] = append(a.spare[size], address)
}

func (a *allocator) trim() {
	for _, addresses := range a.spare {
		for _, address := range addresses {
			a.device.driver.Free(address) // a broken context shows in the next call
		}
	}
	a.spare = nil
}

// free releases at once a buffer that nothing else refers to.
func (b *buffer) free() {
	b.cleanup.Stop()
	b.device.driver.Free(b.address)
}

func (a *allocator) shortage(size int) error {
	var free, total uint64
	a.device.driver.MemInfo(&free, &total)
	return fmt.Errorf("%w on %v: %s more is needed, and %s of %s is free", backend.ErrOutOfMemory, a.device,
		humanize.IBytes(uint64(size)), humanize.IBytes(free), humanize.IBytes(total))
}

func (b *buffer) place(offset, bytes int) nvidia.Address {
	if offset < 0 || offset+bytes > b.bytes {
		panic(fmt.Sprintf("cuda: %d bytes at %d are outside a buffer of %d", bytes, offset, b.bytes))
	}
	return b.address + nvidia.Address(offset)
}

func (b *buffer) Read(dst []byte, offset int) error {
	defer runtime.KeepAlive(b)
	return b.device.use(func() error { return b.device.download(dst, b.place(offset, len(dst))) })
}

func (b *buffer) Write(src []byte, offset int) error {
	defer runtime.KeepAlive(b)
	return b.device.use(func() error { return b.device.upload(b.place(offset, len(src)), src) })
}

func (d *device) download(dst []byte, src nvidia.Address) error {
	if len(dst) == 0 {
		return d.synchronize()
	}
	defer runtime.KeepAlive(&dst[0])
	return cmp.Or(d.driver.Check("copying from the GPU", d.driver.ToHost(&dst[0], src, uint64(len(dst)), d.stream)), d.synchronize())
}

// upload need not wait: the driver has its own copy of pageable memory when it returns.
func (d *device) upload(dst nvidia.Address, src []byte) error {
	if len(src) == 0 {
		return nil
	}
	return d.driver.Check("copying to the GPU", d.driver.ToDevice(dst, &src[0], uint64(len(src)), d.stream))
}
