package kernels

import "github.com/scree-ml/scree/internal/compiler/plan"

// Iota is a small kernel, with which a device can try its compiler.
var Iota = newKernel("iota", "sequence.cu")

func (b *builder) iota(s *plan.Step) { b.each(Iota, s.Out[0].Size(), s.Out[0], s.Out[0].Size()) }

func (b *builder) uniform(s *plan.Step) {
	b.each(newKernel("uniform_"+s.Out[0].DType.String(), "sequence.cu"), s.Out[0].Size(), s.Out[0], s.Out[0].Size(), s.In[0])
}
