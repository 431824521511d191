// Package fused describes the operations that a device may run as one kernel.
//
// Each has a file, with a struct of its attributes that implements [Op], and
// generic structs that name its operands. The same names then serve its
// definition, where an operand is a tensor, and its kernels, where it is memory.
// An operation with only one input, or one result, takes that bare.
package fused

import (
	"fmt"
	"unsafe"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// An Op is a fused operation. Its fields are its attributes: bools, numbers,
// strings, and arrays and structs of such values. They are part of a plan's key.
type Op interface {
	Name() string
	// Signature describes the operation on inputs of the given types.
	Signature(inputs []Input) Signature
}

// An Input is the type of an operand, and its place among the inputs.
type Input struct {
	graph.Type
	Index int
}

// A Signature is all that the planner knows of an operation. It holds for the
// kernels of every device.
type Signature struct {
	Results []Result
	// Strided lists the inputs that can have any layout, and Rows the inputs that need
	// only a contiguous last axis. The rest are made dense.
	Strided, Rows []Input
	// Where activations are kept in a half type, Multiplied lists the inputs that must
	// be in it, as operands of a product, and Mixed the inputs that may be.
	Multiplied, Mixed []Input
	// Batched lists the inputs whose first axis, like that of every result, counts independent examples.
	Batched []Input
	// Epilogue says that a kernel can pass its first result to an elementwise program.
	Epilogue bool
	// FollowsProduct says that it is a function of each element of its one input, which a matmul can apply as it stores that.
	FollowsProduct bool
	// CanFail says that its data can make it stop the run, as an index out of range does.
	CanFail bool
	// Cheap says that it takes about as long as copying its result, so that the
	// planner may run it again in place of keeping that.
	Cheap bool
}

// A Result is the type of a result, and how kernels write it.
type Result struct {
	graph.Type
	// Order lists its axes from the outermost in memory; nil means row-major.
	Order []int
	// Reuses lists the inputs whose memory it may take over.
	Reuses []Input
	// Optional says that kernels skip it if nothing reads it.
	Optional bool
	// Activation says that it may be stored in the half type of activations.
	Activation bool
	// Spaced says that it can have any layout whose last axis is contiguous.
	Spaced bool
}

// overwriting returns a result of the first input's type that may take the place of any of them.
func overwriting(inputs ...Input) Result { return Result{Type: inputs[0].Type, Reuses: inputs} }

func (r Result) activation() Result {
	r.Activation = true
	return r
}

// shaped returns a result of like's dtype.
func shaped(like Input, shape ...int) Result {
	return Result{Type: graph.Type{DType: like.DType, Shape: shape}}
}

// statistic returns a result of the given shape, in the type that x is summed in.
func statistic(x Input, shape []int) Result {
	return Result{Type: graph.Type{DType: dtype.Accumulator(x.DType), Shape: shape}}
}

// Named returns a list of operands as S, which is a T or a struct of only Ts.
func Named[S, T any](list []T) S {
	var named S
	fields := asList[T](&named)
	if len(fields) != len(list) {
		panic(fmt.Sprintf("fused: %T cannot name %d operands", named, len(list)))
	}
	copy(fields, list)
	return named
}

// List is the reverse of Named.
func List[T, S any](named S) []T { return asList[T](&named) }

func asList[T, S any](named *S) []T {
	var one T
	if unsafe.Sizeof(*named)%unsafe.Sizeof(one) != 0 {
		panic(fmt.Sprintf("fused: %T is not made of %T", *named, one))
	}
	return unsafe.Slice((*T)(unsafe.Pointer(named)), unsafe.Sizeof(*named)/unsafe.Sizeof(one))
}
