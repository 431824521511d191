package cuda

import (
	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/plan"
)

func iotaFunction() *function { return &function{source: kernels.Source("sequence.cu"), name: "iota"} }

func (b *builder) iota(s *plan.Step) {
	b.each(iotaFunction(), s.Out[0].Size(), s.Out[0], s.Out[0].Size())
}

func (b *builder) uniform(s *plan.Step) {
	f := &function{source: kernels.Source("sequence.cu"), name: "uniform_" + s.Out[0].DType.String()}
	b.each(f, s.Out[0].Size(), s.Out[0], s.Out[0].Size(), s.In[0])
}
