// Package cuda is the device that runs plans on an NVIDIA GPU.
//
// It needs no cgo and no nvcc. The driver, NVRTC and cuBLASLt, of CUDA 12 or 13,
// are loaded when [Open] is called, and kernels are compiled on first use and
// cached on disk. See docs/cuda.md.
package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"runtime"
	"sync"
	"unsafe"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/compiler/engine"
)

// ErrNoGPU is what the error of [Open] wraps when the machine has no NVIDIA
// driver or no GPU, as opposed to one that cannot be used.
var ErrNoGPU = errors.New("cuda: there is no GPU")

// Config describes a CUDA device.
type Config struct {
	// Ordinal is the GPU's number, as CUDA_VISIBLE_DEVICES leaves them.
	Ordinal int
	// BFloat16 trains in mixed precision, as PyTorch's autocast does: Float32 matmuls and
	// attention run on tensor cores in bfloat16, and the activations between them are stored
	// in it. Sums, weights, a residual stream and all that a program reads stay Float32.
	// Below compute capability 8.0, the error of Open wraps [errors.ErrUnsupported].
	BFloat16 bool
	// TF32 lets Float32 matmuls round their operands to 11 bits, and so run on tensor cores
	// from compute capability 8.0. BFloat16 leaves no such matmul.
	TF32 bool
}

var _ engine.Device = (*device)(nil)

type device struct {
	engine.Seal
	kernels.GPU
	config       Config
	name         string
	architecture int // such as 90
	driver       *nvidia.Driver
	compiler     *compiler
	warned       sync.Map

	// mu is held by use, and guards all below.
	mu              sync.Mutex
	context, stream nvidia.Handle
	round           nvidia.Handle // kernels.Round, once a plan needs it
	blas            multiplier
	memory          allocator
	workspace       *buffer
	inbox           []byte        // pinned host memory, for what a run reports
	pending         *run          // a deferred one, of which the first part has been launched
	comm            *communicator // nil before the first exchange
	timer           *timer

	// Cleanups leave here what must be released, since they cannot wait for mu.
	garbageMu sync.Mutex
	garbage   []func()
}

// Open returns a GPU of compute capability 7.0 or later, which lives as long as the program.
// The error says what to install if something is missing. If the device has to skip a
// fast kernel, it says so through package log.
func Open(config Config) (backend.Device, error) {
	driver, err := nvidia.LoadDriver()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoGPU, err)
	}
	d := &device{config: config, driver: driver}
	d.memory = allocator{device: d, spare: make(map[int][]nvidia.Address)}
	d.GPU = kernels.GPU{BFloat16: config.BFloat16, TensorCores: sync.OnceValue(d.checkTensorCores), Multiplies: d.multiplies, Warn: d.warn}
	handle, version, err := d.identify()
	if err != nil {
		return nil, err
	}
	newest := version / 1000
	if d.architecture < 75 { // CUDA 13's libraries have dropped Volta
		newest = 12
	}
	nvrtc, nvrtcErr := nvidia.LoadNVRTC(newest, d.architecture)
	d.blas.BLAS, err = nvidia.LoadBLAS(newest)
	if nvrtcErr != nil || err != nil {
		return nil, fmt.Errorf("%v cannot be used: %w", d, errors.Join(nvrtcErr, err))
	}
	d.compiler = newCompiler(d, nvrtc)
	if err := driver.Check("opening the GPU", driver.RetainContext(&d.context, handle)); err != nil {
		return nil, err
	}
	if err := d.use(d.start); err != nil {
		return nil, fmt.Errorf("%v cannot be used: %w", d, err)
	}
	// A compiler that is too new for the driver shows now.
	if _, err := d.compiler.functions.get(kernels.Iota, d.compiler.function); err != nil {
		return nil, fmt.Errorf("%v cannot be used: %w; a newer driver or CUDA toolkit may be needed", d, err)
	}
	return d, nil
}

func (d *device) start() error {
	var inbox *byte
	result := cmp.Or(d.driver.CreateStream(&d.stream, nvidia.StreamNonBlocking), d.driver.AllocHost(unsafe.Pointer(&inbox), 8*inboxWords))
	if err := d.driver.Check("starting", result); err != nil {
		return err
	}
	d.inbox = unsafe.Slice(inbox, 8*inboxWords)
	return d.startBLAS()
}

// warn logs a message, once.
func (d *device) warn(message string) {
	if _, repeated := d.warned.LoadOrStore(message, true); !repeated {
		log.Print("cuda: ", message)
	}
}

func (d *device) identify() (handle int32, version int, err error) {
	var count, driverVersion, major, minor, shared, multiprocessors int32
	name, driver := make([]byte, 256), d.driver
	result := driver.Init(0)
	if result == 0 {
		result = driver.DeviceCount(&count)
	}
	switch {
	case result == nvidia.ErrorNoDevice || result == 0 && count == 0:
		return 0, 0, fmt.Errorf("%w: the NVIDIA driver sees none; check CUDA_VISIBLE_DEVICES", ErrNoGPU)
	case result != 0:
		return 0, 0, fmt.Errorf("%w; check that nvidia-smi works, and reinstall the driver if not", driver.Check("starting the driver", result))
	case d.config.Ordinal < 0 || d.config.Ordinal >= int(count):
		return 0, 0, fmt.Errorf("cuda: there is no GPU %d; the driver sees %d", d.config.Ordinal, count)
	}
	err = driver.Check("asking about the GPU", cmp.Or(
		driver.DeviceGet(&handle, int32(d.config.Ordinal)), driver.DeviceName(&name[0], int32(len(name)-1), handle), driver.Version(&driverVersion),
		driver.Attribute(&major, nvidia.AttributeMajor, handle), driver.Attribute(&minor, nvidia.AttributeMinor, handle),
		driver.Attribute(&shared, nvidia.AttributeSharedMemory, handle), driver.Attribute(&multiprocessors, nvidia.AttributeMultiprocessors, handle)))
	d.name = fmt.Sprintf("cuda:%d (%s)", d.config.Ordinal, nvidia.GoString(&name[0]))
	d.architecture, d.SharedMemory, d.Multiprocessors = int(10*major+minor), int(shared), int(multiprocessors)
	switch {
	case err != nil:
	case driverVersion < 12000:
		err = fmt.Errorf("%v cannot be used: its driver is for CUDA %d; install version 525 or later", d, driverVersion/1000)
	case major < 7:
		err = fmt.Errorf("%v cannot be used: its compute capability is %d.%d, and 7.0 is needed", d, major, minor)
	case major < 8 && d.BFloat16:
		err = fmt.Errorf("bfloat16 on %v: %w: it needs compute capability 8.0, not %d.%d; use float32 precision", d, errors.ErrUnsupported, major, minor)
	}
	return handle, int(driverVersion), err
}

func (d *device) String() string { return d.name }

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
