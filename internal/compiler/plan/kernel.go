package plan

import (
	"reflect"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// A Kernel is a device's implementation of a fused operation. C is what the
// device passes to all its kernels.
type Kernel[C any] struct {
	workspace func(inputs []graph.Type) int  // or nil
	suits     func(inputs []graph.Type) bool // or nil

	op     reflect.Type
	floats dtype.DType
	bind   func(*Step) func(C)
}

// NewKernel returns the kernel that calls f, and takes float operands of the given type.
func NewKernel[C any, O fused.Op, In, Out any](floats dtype.DType, f func(c C, op O, in In, out Out)) Kernel[C] {
	return Kernel[C]{op: reflect.TypeFor[O](), floats: floats, bind: func(s *Step) func(C) {
		op := s.Fused.(O)
		in, out := fused.Named[In](s.In[:len(s.In)-s.Epilogue.In]), fused.Named[Out](s.Out[:len(s.Out)-s.Epilogue.Out-s.Sums])
		return func(c C) { f(c, op, in, out) }
	}}
}

// WithWorkspace returns k, asking for that many bytes of [Step.Workspace].
func (k Kernel[C]) WithWorkspace(bytes func(inputs []graph.Type) int) Kernel[C] {
	k.workspace = bytes
	return k
}

// If returns k, for only the inputs that suit it.
func (k Kernel[C]) If(suits func(inputs []graph.Type) bool) Kernel[C] {
	k.suits = suits
	return k
}

// Kernels is a device's table of them.
type Kernels[C any] []Kernel[C]

func (ks Kernels[C]) find(op fused.Op, inputs []graph.Type) *Kernel[C] {
	for i, k := range ks {
		refused := func(t graph.Type) bool { return t.DType.IsFloat() && t.DType != k.floats }
		if k.op == reflect.TypeOf(op) && !slices.ContainsFunc(inputs, refused) && (k.suits == nil || k.suits(inputs)) {
			return &ks[i]
		}
	}
	return nil
}

// Kernel is [Target.Kernel].
func (ks Kernels[C]) Kernel(op fused.Op, inputs []graph.Type) (workspace int, ok bool) {
	k := ks.find(op, inputs)
	if k != nil && k.workspace != nil {
		workspace = k.workspace(inputs)
	}
	return workspace, k != nil
}

// Bind returns the kernel for a Call step, with its attributes and operands filled in.
func (ks Kernels[C]) Bind(s *Step) func(C) {
	return ks.find(s.Fused, s.types).bind(s)
}
