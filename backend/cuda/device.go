// Package cuda is the device that runs plans on an NVIDIA GPU.
//
// It needs no cgo and no nvcc. The driver, NVRTC and cuBLASLt, of CUDA 12 or 13,
// are loaded when [Open] is called, and kernels are compiled on first use and
// cached on disk. It has not yet run on a real GPU; see docs/cuda.md.
package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/engine"
	"github.com/scree-ml/scree/internal/plan"
)

// ErrNoGPU is what the error of [Open] wraps when the machine has no NVIDIA
// driver or no GPU, as opposed to one that cannot be used.
var ErrNoGPU = errors.New("cuda: there is no GPU")

// Config describes a CUDA device.
type Config struct {
	// Ordinal is the GPU's number, as CUDA_VISIBLE_DEVICES leaves them.
	Ordinal int
	// BFloat16 rounds the Float32 operands of matmul and attention to bfloat16,
	// so that they run on tensor cores. Sums and results stay Float32.
	BFloat16 bool
}

var _ engine.Device = (*device)(nil)

type device struct {
	engine.Seal
	Config
	name         string
	driver       *nvidia.Driver
	blas         *nvidia.BLAS
	compiler     *compiler
	sharedMemory int // the most that a block can have

	// mu is held by use, and guards all below.
	mu                          sync.Mutex
	context, stream, blasHandle nvidia.Handle
	memory                      allocator
	workspace                   *buffer
	comm                        *communicator // nil before the first exchange

	// Cleanups leave here what must be released, since they cannot wait for mu.
	garbageMu sync.Mutex
	garbage   []func()

	tensorCores func() error // checks them, once
}

// Open returns a GPU of compute capability 8.0 or later, which lives as long as
// the program. The error says what to install if something is missing.
func Open(config Config) (backend.Device, error) {
	driver, err := nvidia.LoadDriver()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoGPU, err)
	}
	d := &device{Config: config, driver: driver}
	d.memory.device = d
	d.tensorCores = sync.OnceValue(d.checkTensorCores)
	handle, architecture, version, err := d.identify()
	if err != nil {
		return nil, err
	}
	nvrtc, nvrtcErr := nvidia.LoadNVRTC(version / 1000)
	d.blas, err = nvidia.LoadBLAS(version / 1000)
	if nvrtcErr != nil || err != nil {
		return nil, fmt.Errorf("%v cannot be used: %w", d, errors.Join(nvrtcErr, err))
	}
	d.compiler = newCompiler(d, nvrtc, architecture)
	if err := driver.Check("opening the GPU", driver.RetainContext(&d.context, handle)); err != nil {
		return nil, err
	}
	err = d.use(func() error {
		return cmp.Or(
			driver.Check("creating a stream", driver.CreateStream(&d.stream, nvidia.StreamNonBlocking)),
			d.blas.Check("starting", d.blas.Create(&d.blasHandle)))
	})
	if err == nil {
		err = d.compiler.load([]*function{iotaFunction()}) // an NVRTC that is too old for the GPU shows now
	}
	if err != nil {
		return nil, fmt.Errorf("%v cannot be used: %w; a newer driver or CUDA toolkit may be needed", d, err)
	}
	return d, nil
}

func (d *device) identify() (handle int32, architecture, version int, err error) {
	var count, driverVersion, major, minor, shared int32
	name, driver := make([]byte, 256), d.driver
	result := driver.Init(0)
	if result == 0 {
		result = driver.DeviceCount(&count)
	}
	switch {
	case result == nvidia.ErrorNoDevice || result == 0 && count == 0:
		return 0, 0, 0, fmt.Errorf("%w: the NVIDIA driver sees none; check CUDA_VISIBLE_DEVICES", ErrNoGPU)
	case result != 0:
		return 0, 0, 0, fmt.Errorf("%w; check that nvidia-smi works, and reinstall the driver if not", driver.Check("starting the driver", result))
	case d.Ordinal < 0 || d.Ordinal >= int(count):
		return 0, 0, 0, fmt.Errorf("cuda: there is no GPU %d; the driver sees %d", d.Ordinal, count)
	}
	err = driver.Check("asking about the GPU", cmp.Or(
		driver.DeviceGet(&handle, int32(d.Ordinal)), driver.DeviceName(&name[0], int32(len(name)-1), handle), driver.Version(&driverVersion),
		driver.Attribute(&major, nvidia.AttributeMajor, handle), driver.Attribute(&minor, nvidia.AttributeMinor, handle),
		driver.Attribute(&shared, nvidia.AttributeSharedMemory, handle)))
	d.name, d.sharedMemory = fmt.Sprintf("cuda:%d (%s)", d.Ordinal, nvidia.GoString(&name[0])), int(shared)
	switch {
	case err != nil:
	case driverVersion < 12000:
		err = fmt.Errorf("%v cannot be used: its driver is for CUDA %d; install version 525 or later", d, driverVersion/1000)
	case major < 8:
		err = fmt.Errorf("%v cannot be used: its compute capability is %d.%d, and 8.0 is needed", d, major, minor)
	}
	return handle, int(10*major + minor), int(driverVersion), err
}

func (d *device) String() string { return d.name }

// AddsInPlace is false because a product that cuBLASLt declines is stored before its addend is read.
func (d *device) AddsInPlace(*plan.Step) bool { return false }

func (d *device) MatMulType() dtype.DType {
	if d.BFloat16 {
		return dtype.BFloat16
	}
	return dtype.Float32
}

// use calls f with the device to itself. A context is current on one OS thread
// and goroutines move, so every call into CUDA is made from here.
func (d *device) use(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.driver.Check("selecting the GPU", d.driver.SetContext(d.context)); err != nil {
		return err
	}
	d.sweep()
	return f()
}

// releaseWith has release called, within use, once owner is unreachable.
func releaseWith[T any](d *device, owner *T, release func()) runtime.Cleanup {
	return runtime.AddCleanup(owner, func(release func()) {
		d.garbageMu.Lock()
		defer d.garbageMu.Unlock()
		d.garbage = append(d.garbage, release)
	}, release)
}

func (d *device) sweep() {
	d.garbageMu.Lock()
	garbage := d.garbage
	d.garbage = nil
	d.garbageMu.Unlock()
	for _, release := range garbage {
		release()
	}
}

func (d *device) synchronize() error {
	return d.driver.Check("running", d.driver.Synchronize(d.stream))
}
