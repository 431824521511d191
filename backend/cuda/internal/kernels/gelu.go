package kernels

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

func (b *builder) gelu(op fused.GELU, x, y operand) {
	n := vectorFor(perAccess(x.DType), reshaped(x, x.Size()), reshaped(y, y.Size()))
	kernel := newKernel("gelu", "gelu.cu", typedef("X", x.DType), typedef("Y", y.DType), macro("VECTOR", n), macro("TANH", op.Tanh))
	b.each(kernel, y.Size()/n, y, x, y.Size())
}

// matmulStep leaves GELU to cuBLASLt, which has the tanh form alone, only in bfloat16, since its tanh may be an approximation.
func (b *builder) matmulStep(s *plan.Step) {
	out, activated, left, right := s.Out[0], s.Out[len(s.Out)-1], s.In[0], s.In[1]
	op, activates := s.Fused.(fused.GELU)
	aligned := func(o operand) bool {
		m, ok := asMatrix(o)
		return ok && m.suitsTensorCores() && o.Leading(len(o.Shape)-2).Size() == 1
	}
	inPlace := slices.ContainsFunc(s.In, func(o operand) bool { return o.Slot == out.Slot })
	if op.Tanh && !inPlace && out.DType == dtype.BFloat16 && lastOf(left.Shape) > 0 && aligned(out) && aligned(left) && aligned(right) {
		p := Product{GELU: true, KeepsInput: len(s.Out) > 1}
		if b.product(p, activated, left, right, s.In[2:], out) {
			return
		}
	}
	if b.matmul(out, left, right, s.In[2:]...); activates {
		b.gelu(op, out, activated)
	}
}
