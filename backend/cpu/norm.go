package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/plan"
)

func floats(r *run, operands []plan.Operand) [][]float32 {
	all := make([][]float32, len(operands))
	for i, o := range operands {
		all[i] = dense[float32](r, o)
	}
	return all
}

func layerNormKernel(s *plan.Step) kernel {
	width, eps := lastAxis(s.In[0]), s.Settings[0]
	return func(r *run) error {
		in, out := floats(r, s.In), floats(r, s.Out)
		means, rstds := out[1], out[2]
		r.Ranges(len(means), 3*width, func(_ *pool.Worker, lo, hi int) {
			for row := lo; row < hi; row++ {
				x := in[0][row*width:][:width]
				mean := r.simd.Sum(x) / float32(width)
				rstd := float32(1 / math.Sqrt(float64(r.simd.SumSquares(x, mean))/float64(width)+eps))
				r.simd.Norm(out[0][row*width:][:width], x, in[1], in[2], mean, rstd)
				means[row], rstds[row] = mean, rstd
			}
		})
		return nil
	}
}

// layerNormGradKernel sums the parameters' gradients in groups of rows that do
// not depend on the threads, and then over the groups.
func layerNormGradKernel(s *plan.Step) kernel {
	const maxGroups = 128
	width, rows := lastAxis(s.In[0]), s.In[2].Size()
	height := max(32, pool.Ceil(rows, maxGroups))
	groups := pool.Ceil(rows, height)
	return func(r *run) error {
		in, out := floats(r, s.In), floats(r, s.Out)
		weight, means, rstds := in[1], in[2], in[3]
		partials := pool.Scratch[float32](r.Worker, pool.Shared, groups*2*width)
		r.Ranges(groups, 4*height*width, func(_ *pool.Worker, lo, hi int) {
			clear(partials[lo*2*width : hi*2*width])
			for row := lo * height; row < min(hi*height, rows); row++ {
				x, dy, sums := in[0][row*width:][:width], in[4][row*width:][:width], partials[row/height*2*width:]
				plain, along := r.simd.NormSums(sums[:width], sums[width:2*width], x, weight, dy, means[row], rstds[row])
				n := float32(width)
				r.simd.NormGrad(out[0][row*width:][:width], x, weight, dy, means[row], rstds[row], plain/n, along/n)
			}
		})
		total := partials[:2*width]
		for group := 1; group < groups; group++ {
			r.simd.Add(total, total, partials[group*2*width:][:2*width])
		}
		copy(out[1], total[:width])
		copy(out[2], total[width:])
		return nil
	}
}
