package nvidia

import (
	"fmt"
	"slices"
	"strings"
	"unsafe"
)

// NVRTC is the run-time compiler.
type NVRTC struct {
	Version     func(major, minor *int32) Result `c:"nvrtcVersion"`
	ErrorString func(result Result) string       `c:"nvrtcGetErrorString"`

	CountArchitectures func(count *int32) Result `c:"nvrtcGetNumSupportedArchs"`
	Architectures      func(list *int32) Result  `c:"nvrtcGetSupportedArchs"`

	Create  func(program *Handle, source, name string, headers int32, contents, names unsafe.Pointer) Result `c:"nvrtcCreateProgram"`
	Destroy func(program *Handle) Result                                                                     `c:"nvrtcDestroyProgram"`

	CompileProgram func(program Handle, count int32, options **byte) Result `c:"nvrtcCompileProgram"`
	LogSize        func(program Handle, size *uint64) Result                `c:"nvrtcGetProgramLogSize"`
	Log            func(program Handle, log *byte) Result                   `c:"nvrtcGetProgramLog"`
	BinarySize     func(program Handle, size *uint64) Result                `c:"nvrtcGetCUBINSize"`
	Binary         func(program Handle, binary *byte) Result                `c:"nvrtcGetCUBIN"`
}

// Options returns the compiler's options for an architecture such as 90.
// Contraction is off so that fusing operations changes no bits. Before 13.2, NVRTC takes
// a generic lambda for host code unless it is told that all functions are the device's.
func Options(architecture int) []string {
	target := fmt.Sprint("--gpu-architecture=sm_", architecture)
	if architecture == 90 {
		target += "a" // with Hopper's own instructions
	}
	return []string{target, "--std=c++17", "--fmad=false", "-default-device"}
}

func (n *NVRTC) supports(architecture int) bool {
	var count int32
	if n.CountArchitectures(&count) != 0 || count == 0 {
		return false
	}
	list := make([]int32, count)
	return n.Architectures(&list[0]) == 0 && slices.Contains(list, int32(architecture))
}

// Compile returns the machine code of a source.
func (n *NVRTC) Compile(source string, options []string) ([]byte, error) {
	var program Handle
	if result := n.Create(&program, source, "kernel.cu", 0, nil, nil); result != 0 {
		return nil, fmt.Errorf("nvrtc: %s", n.ErrorString(result))
	}
	defer n.Destroy(&program)
	pointers := make([]*byte, len(options))
	for i, option := range options {
		pointers[i] = &append([]byte(option), 0)[0]
	}
	fetch := func(size func(Handle, *uint64) Result, get func(Handle, *byte) Result) ([]byte, Result) {
		var bytes uint64
		if result := size(program, &bytes); result != 0 {
			return nil, result
		}
		content := make([]byte, bytes+1)
		return content[:bytes], get(program, &content[0])
	}
	result := n.CompileProgram(program, int32(len(pointers)), &pointers[0])
	if result == 0 {
		var binary []byte
		binary, result = fetch(n.BinarySize, n.Binary)
		if result == 0 {
			return binary, nil
		}
	}
	log, _ := fetch(n.LogSize, n.Log)
	return nil, fmt.Errorf("nvrtc: %s with %s: %s", n.ErrorString(result), options[0], strings.Trim(string(log), "\x00\n"))
}
