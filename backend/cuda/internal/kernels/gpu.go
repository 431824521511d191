// Package kernels turns a plan into the launches that run it on a GPU. It holds the CUDA
// sources, each beside the Go that fills it in and launches it, and calls no driver.
package kernels

import (
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A GPU is what kernels are chosen for. It is a [plan.Target].
type GPU struct {
	Multiprocessors int
	SharedMemory    int // the most that a block can have, in bytes
	BFloat16        bool
	// TensorCores returns the instructions that bfloat16 attention and convolution may use.
	TensorCores func() TensorCores
	// Multiplies reports whether cuBLASLt has an algorithm for a product.
	Multiplies func(Product) bool
	Warn       func(message string)
}

// TensorCores names a way to drive them.
type TensorCores int

// The ways, from the slowest.
const (
	NoTensorCores TensorCores = iota
	ByWarp                    // mma.sync, from compute capability 8.0
	ByWarpGroup               // wgmma, on 9.0
)

// H100 describes that GPU, for planning without one.
func H100(bfloat16 bool) GPU {
	return GPU{
		Multiprocessors: 132, SharedMemory: 227 << 10, BFloat16: bfloat16,
		TensorCores: func() TensorCores { return ByWarpGroup }, Multiplies: func(Product) bool { return true },
	}
}

// An operand is a step's input or result.
type operand = plan.Operand

// fusedKernels lists the hand-written kernels, with the float type that each takes.
// Elementwise operations such as AdamW need none: each one's definition
// fuses into one kernel. GELU has one so that it stays whole for a matmul to take.
var fusedKernels = plan.Kernels[*builder]{
	plan.NewKernel(dtype.Float32, (*builder).norm).If(fitsRegisters),
	plan.NewKernel(dtype.Float32, (*builder).normGrad).If(fitsRegisters),
	plan.NewKernel(dtype.Float32, (*builder).gelu),
	plan.NewKernel(dtype.Float32, (*builder).rotary),
	plan.NewKernel(dtype.Float32, (*builder).conv),
	plan.NewKernel(dtype.Float32, (*builder).convInputGrad),
	plan.NewKernel(dtype.Float32, (*builder).convWeightGrad),
	plan.NewKernel(dtype.Float32, (*builder).crossEntropy).If(countsInInts),
	plan.NewKernel(dtype.Float32, (*builder).crossEntropyGrad).If(countsInInts),
	plan.NewKernel(dtype.Float32, (*builder).linearCrossEntropy).If(hasPlainWeight),
	plan.NewKernel(dtype.Float32, (*builder).dequantize),
	plan.NewKernel(dtype.Float32, (*builder).attention),
	plan.NewKernel(dtype.Float32, (*builder).attentionGrad),
}

// Kernel implements [plan.Target].
func (g GPU) Kernel(op fused.Op, inputs []graph.Type) (workspace int, ok bool) {
	workspace, ok = fusedKernels.Kernel(op, inputs)
	switch op.(type) {
	case fused.Attention, fused.AttentionGrad:
		ok = ok && g.attentionFits(inputs)
	case fused.Conv, fused.ConvInputGrad, fused.ConvWeightGrad:
		ok = ok && g.convFits(op, inputs)
	}
	return workspace, ok
}

// AddsInPlace implements [plan.Target].
func (g GPU) AddsInPlace(*plan.Step) bool { return true }

// Traits implements [plan.Target].
func (g GPU) Traits() plan.Traits {
	traits := plan.Traits{Epilogues: true, Batches: true}
	if g.BFloat16 {
		traits.Activations = dtype.BFloat16
	}
	return traits
}

// stepBuilders emits the launches for each kind of [plan.Step].
var stepBuilders = [graph.NumOps]func(*builder, *plan.Step){
	plan.Map:  (*builder).mapStep,
	graph.Sum: (*builder).reduction, graph.Max: (*builder).reduction, graph.Min: (*builder).reduction,
	graph.ArgMax: (*builder).lines, graph.ArgMin: (*builder).lines, graph.ArgSort: (*builder).lines, graph.CumSum: (*builder).lines,
	graph.MatMul:     (*builder).matmulStep,
	graph.Gather:     (*builder).gather,
	graph.ScatterAdd: (*builder).scatterAdd,
	graph.Iota:       (*builder).iota,
	graph.Uniform:    (*builder).uniform,
	graph.Exchange:   (*builder).handOver,
	graph.Await:      (*builder).handOver,
	graph.Call:       func(b *builder, s *plan.Step) { fusedKernels.Bind(s)(b) },
}

func lastOf(list []int) int { return list[len(list)-1] }
