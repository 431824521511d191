// Package nvidia binds the CUDA driver, NVRTC, cuBLASLt and NCCL at run time.
//
// Each function is a field tagged with its C symbol, and each constant has its C
// name as a comment. A test checks both against NVIDIA's headers.
package nvidia

import (
	"fmt"
	"unsafe"
)

// A Handle is an opaque pointer of one of the libraries.
type Handle uintptr

// An Address is a place in device memory.
type Address uint64

// A Result is a library's status code; 0 is success.
type Result int32

// Driver constants.
const (
	ErrorOutOfMemory = 2   // CUDA_ERROR_OUT_OF_MEMORY
	ErrorNoDevice    = 100 // CUDA_ERROR_NO_DEVICE

	AttributeMultiprocessors = 16 // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
	AttributeMajor           = 75 // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
	AttributeMinor           = 76 // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
	AttributeSharedMemory    = 97 // CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN

	FunctionSharedMemory = 8 // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
	StreamNonBlocking    = 1 // CU_STREAM_NON_BLOCKING
	EventNoTiming        = 2 // CU_EVENT_DISABLE_TIMING
	CaptureThreadLocal   = 1 // CU_STREAM_CAPTURE_MODE_THREAD_LOCAL

	launchEnd     = 0 // CU_LAUNCH_PARAM_END_AS_INT
	launchPointer = 1 // CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT
	launchSize    = 2 // CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT
)

// Driver is the CUDA driver API.
type Driver struct {
	Init          func(flags uint32) Result                          `c:"cuInit"`
	Version       func(version *int32) Result                        `c:"cuDriverGetVersion"`
	ErrorString   func(result Result, text **byte) Result            `c:"cuGetErrorString"`
	DeviceCount   func(count *int32) Result                          `c:"cuDeviceGetCount"`
	DeviceGet     func(device *int32, ordinal int32) Result          `c:"cuDeviceGet"`
	DeviceName    func(name *byte, size, device int32) Result        `c:"cuDeviceGetName"`
	Attribute     func(value *int32, attribute, device int32) Result `c:"cuDeviceGetAttribute"`
	RetainContext func(context *Handle, device int32) Result         `c:"cuDevicePrimaryCtxRetain"`
	SetContext    func(context Handle) Result                        `c:"cuCtxSetCurrent"`

	MemInfo    func(free, total *uint64) Result                                 `c:"cuMemGetInfo_v2"`
	Alloc      func(address *Address, bytes uint64) Result                      `c:"cuMemAlloc_v2"`
	AllocHost  func(pointer unsafe.Pointer, bytes uint64) Result                `c:"cuMemAllocHost_v2"`
	Free       func(address Address) Result                                     `c:"cuMemFree_v2"`
	ToDevice   func(dst Address, src *byte, bytes uint64, stream Handle) Result `c:"cuMemcpyHtoDAsync_v2"`
	ToHost     func(dst *byte, src Address, bytes uint64, stream Handle) Result `c:"cuMemcpyDtoHAsync_v2"`
	CopyWithin func(dst, src Address, bytes uint64, stream Handle) Result       `c:"cuMemcpyDtoDAsync_v2"`

	CreateStream func(stream *Handle, flags uint32) Result       `c:"cuStreamCreate"`
	Synchronize  func(stream Handle) Result                      `c:"cuStreamSynchronize"`
	CreateEvent  func(event *Handle, flags uint32) Result        `c:"cuEventCreate"`
	DestroyEvent func(event Handle) Result                       `c:"cuEventDestroy_v2"`
	Elapsed      func(ms *float32, start, end Handle) Result     `c:"cuEventElapsedTime"`
	Record       func(event, stream Handle) Result               `c:"cuEventRecord"`
	WaitFor      func(stream, event Handle, flags uint32) Result `c:"cuStreamWaitEvent"`

	LoadModule           func(module *Handle, image *byte) Result                  `c:"cuModuleLoadData"`
	GetFunction          func(function *Handle, module Handle, name string) Result `c:"cuModuleGetFunction"`
	SetFunctionAttribute func(function Handle, attribute, value int32) Result      `c:"cuFuncSetAttribute"`

	LaunchKernel func(function Handle, gridX, gridY, gridZ, blockX, blockY, blockZ, shared uint32, stream Handle, params, extra unsafe.Pointer) Result `c:"cuLaunchKernel"`

	BeginCapture func(stream Handle, mode int32) Result                      `c:"cuStreamBeginCapture_v2"`
	EndCapture   func(stream Handle, graph *Handle) Result                   `c:"cuStreamEndCapture"`
	Instantiate  func(executable *Handle, graph Handle, flags uint64) Result `c:"cuGraphInstantiateWithFlags"`
	LaunchGraph  func(executable, stream Handle) Result                      `c:"cuGraphLaunch"`
	DestroyGraph func(graph Handle) Result                                   `c:"cuGraphDestroy"`
	DestroyExec  func(executable Handle) Result                              `c:"cuGraphExecDestroy"`
}

// Check returns the error for a result of the driver, or nil.
func (d *Driver) Check(what string, result Result) error {
	if result == 0 {
		return nil
	}
	var text *byte
	d.ErrorString(result, &text)
	return fmt.Errorf("cuda: %s: %s (error %d)", what, GoString(text), result)
}

// Launch starts a kernel whose parameters are all of 8 bytes.
func (d *Driver) Launch(function Handle, blocks, threads, shared int, stream Handle, params []uint64) Result {
	size := uint64(8 * len(params))
	extra := struct {
		pointerTag uintptr
		pointer    *uint64
		sizeTag    uintptr
		size       *uint64
		end        uintptr
	}{launchPointer, &params[0], launchSize, &size, launchEnd}
	return d.LaunchKernel(function, uint32(blocks), 1, 1, uint32(threads), 1, 1, uint32(shared), stream, nil, unsafe.Pointer(&extra))
}

// GoString copies a C string.
func GoString(text *byte) string {
	n := 0
	for text != nil && *(*byte)(unsafe.Add(unsafe.Pointer(text), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(text, n))
}
