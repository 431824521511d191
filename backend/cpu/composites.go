package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/internal/plan"
)

// Attention's results are laid out by position and then by head, which is how
// the next matmul wants them.
var byPosition = []int{0, 2, 1, 3}

// composites holds the fused kernels, which are all for float32.
var composites = map[string]struct {
	compile func(s *plan.Step) kernel
	needs   plan.Kernel
}{
	graph.Softmax:          {softmaxKernel, plan.Kernel{Reusable: [][2]int{{0, 0}}}},
	graph.LogSoftmax:       {softmaxKernel, plan.Kernel{Reusable: [][2]int{{0, 0}}}},
	graph.CrossEntropy:     {crossEntropyKernel, plan.Kernel{}},
	graph.CrossEntropyGrad: {crossEntropyGradKernel, plan.Kernel{Reusable: [][2]int{{0, 0}}}},
	graph.GELUTanh:         {geluKernel, plan.Kernel{Reusable: [][2]int{{0, 0}}}},
	graph.GELUTanhGrad:     {geluGradKernel, plan.Kernel{Reusable: [][2]int{{0, 0}, {0, 1}}}},
	graph.LayerNorm:        {layerNormKernel, plan.Kernel{}},
	graph.LayerNormGrad:    {layerNormGradKernel, plan.Kernel{Reusable: [][2]int{{0, 0}, {0, 4}}}},
	graph.AdamW:            {adamWKernel, plan.Kernel{Reusable: [][2]int{{0, 0}, {1, 1}, {2, 2}}}},
	graph.Attention:        {attentionKernel, plan.Kernel{Rows: []int{0, 1, 2}, Strided: []int{5}, Order: byPosition}},
	graph.AttentionGrad:    {attentionGradKernel, plan.Kernel{Rows: []int{0, 1, 2, 6, 8}, Strided: []int{5}, Order: byPosition}},
}

func (d *device) Kernel(name string, inputs []graph.Type) (plan.Kernel, bool) {
	for _, in := range inputs {
		if in.DType.IsFloat() && in.DType != dtype.Float32 || layout.Size(in.Shape) == 0 {
			return plan.Kernel{}, false
		}
	}
	c, ok := composites[name]
	return c.needs, ok
}

func geluKernel(s *plan.Step) kernel {
	return func(r *run) error {
		y, x := dense[float32](r, s.Out[0]), dense[float32](r, s.In[0])
		r.Ranges(len(y), 4, func(_ *pool.Worker, lo, hi int) { r.simd.GELU(y[lo:hi], x[lo:hi]) })
		return nil
	}
}

func geluGradKernel(s *plan.Step) kernel {
	return func(r *run) error {
		dx, x, dy := dense[float32](r, s.Out[0]), dense[float32](r, s.In[0]), dense[float32](r, s.In[1])
		r.Ranges(len(dx), 4, func(_ *pool.Worker, lo, hi int) { r.simd.GELUGrad(dx[lo:hi], x[lo:hi], dy[lo:hi]) })
		return nil
	}
}

func adamWKernel(s *plan.Step) kernel {
	return func(r *run) error {
		var c [8]float32
		for i := range c {
			c[i] = dense[float32](r, s.In[4+i])[0]
		}
		r.Ranges(s.Out[0].Size(), 4, func(_ *pool.Worker, lo, hi int) {
			var state [3][]float32
			for i := range state {
				state[i] = dense[float32](r, s.Out[i])[lo:hi]
				if s.Out[i].Slot != s.In[i].Slot {
					copy(state[i], dense[float32](r, s.In[i])[lo:hi])
				}
			}
			grad := dense[float32](r, s.In[3])[lo:hi]
			r.simd.AdamW(state[0], state[1], state[2], grad, c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7])
		})
		return nil
	}
}
