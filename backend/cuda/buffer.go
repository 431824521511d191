package cuda

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
)

// A buffer is memory on the GPU. The device's lock guards what can change in it.
type buffer struct {
	device  *device
	address nvidia.Address
	bytes   int
	cleanup runtime.Cleanup

	known []byte // its contents, if the host has them
	err   error  // of the deferred run that was to write it

	// A Float32 variable that is multiplied keeps a copy in bfloat16. An update writes
	// both if it can. Otherwise the copy is stale, and is made again when it is next needed.
	rounded *buffer
	stale   bool
}

func (b *buffer) place(offset, bytes int) nvidia.Address {
	if offset < 0 || offset+bytes > b.bytes {
		panic(fmt.Sprintf("cuda: %d bytes at %d are outside a buffer of %d", bytes, offset, b.bytes))
	}
	return b.address + nvidia.Address(offset)
}

func (b *buffer) changed() {
	b.known = nil
	if b.rounded != nil {
		b.rounded.stale = true
	}
}

// roundedCopy is called within use.
func (b *buffer) roundedCopy() (_ *buffer, err error) {
	d := b.device
	if b.rounded == nil {
		if b.rounded, err = d.memory.alloc(b.bytes / 2); err != nil {
			return nil, err
		}
		b.rounded.stale = true
	}
	if b.rounded.stale {
		blocks, threads := kernels.RoundGrid(b.bytes / 4)
		params := []uint64{uint64(b.rounded.address), uint64(b.address), uint64(b.bytes / 4)}
		err = d.driver.Check("rounding", d.driver.Launch(d.round, blocks, threads, 0, d.stream, params))
		b.rounded.stale = err != nil
	}
	return b.rounded, err
}

func (b *buffer) Read(dst []byte, offset int) error {
	defer runtime.KeepAlive(b)
	return b.device.use(func() (err error) {
		src := b.place(offset, len(dst))
		if b.known == nil && b.err == nil {
			err = b.device.settle()
		}
		if err = cmp.Or(b.err, err); err != nil {
			return err
		}
		if b.known != nil {
			copy(dst, b.known[offset:])
			return nil
		}
		return b.device.download(dst, src)
	})
}

// Write is for new buffers, so it need not wait for a deferred run.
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
