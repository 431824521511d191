package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

// composites holds the fused kernels.
var composites = map[string]func(*plan.Step) kernel{
	graph.Softmax:          softmaxKernel,
	graph.LogSoftmax:       softmaxKernel,
	graph.CrossEntropy:     crossEntropyKernel,
	graph.CrossEntropyGrad: crossEntropyGradKernel,
	graph.GELUTanh:         geluKernel,
	graph.GELUTanhGrad:     geluGradKernel,
	graph.LayerNorm:        layerNormKernel,
	graph.LayerNormGrad:    layerNormGradKernel,
	graph.AdamW:            adamWKernel,
	graph.Attention:        attentionKernel,
	graph.AttentionGrad:    attentionGradKernel,
	graph.Conv:             convKernel,
	graph.ConvInputGrad:    convInputGradKernel,
	graph.ConvWeightGrad:   convWeightGradKernel,
	graph.MaxPool:          maxPoolKernel,
	graph.MaxPoolGrad:      maxPoolGradKernel,
	graph.Exchange:         exchangeKernel,
	plan.Await:             awaitKernel,
}

func (d *device) HasKernel(name string, _ []graph.Type) bool { return composites[name] != nil }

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
