package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// hasPlanes reports whether a batch norm's channels are stored in runs that fill a vector.
func hasPlanes(inputs []graph.Type) bool { return inputs[0].Shape[2] >= 16 }

// channels is the shape [batch, channels, places]. A thread takes a whole channel, which stays in its cache between passes.
type channels struct{ batch, count, places int }

func (c channels) each(r *run, f func(channel int)) {
	r.Ranges(c.count, 3*c.batch*c.places, func(_ *pool.Worker, lo, hi int) {
		for channel := lo; channel < hi; channel++ {
			f(channel)
		}
	})
}

func (c channels) plane(x []float32, image, channel int) []float32 {
	return x[(image*c.count+channel)*c.places:][:c.places]
}

func batchNorm(r *run, op fused.BatchNorm, in fused.BatchNormIn[operand], out fused.BatchNormOut[operand]) {
	k, c := r.simd, channels{in.X.Shape[0], in.X.Shape[1], in.X.Shape[2]}
	x, y, weight, bias := r.floats(in.X), r.floats(out.Y), r.floats(in.Weight), r.floats(in.Bias)
	means, variances, count := r.floats(out.Mean), r.floats(out.Variance), float64(c.batch*c.places)
	c.each(r, func(channel int) {
		var mean, variance float64
		for image := range c.batch {
			mean += float64(k.Sum(c.plane(x, image, channel))) / count
		}
		for image := range c.batch {
			variance += float64(k.SumSquares(c.plane(x, image, channel), float32(mean))) / count
		}
		means[channel], variances[channel] = float32(mean), float32(variance)
		scale := float32(float64(weight[channel]) / math.Sqrt(variance+op.Eps))
		for image := range c.batch {
			k.Centered(c.plane(y, image, channel), c.plane(x, image, channel), float32(mean), scale, bias[channel])
		}
	})
}

func batchNormGrad(r *run, op fused.BatchNormGrad, in fused.BatchNormGradIn[operand], out fused.NormGradOut[operand]) {
	k, c := r.simd, channels{in.X.Shape[0], in.X.Shape[1], in.X.Shape[2]}
	x, dy, dx, weight := r.floats(in.X), r.floats(in.DY), r.floats(out.DX), r.floats(in.Weight)
	means, variances, count := r.floats(in.Mean), r.floats(in.Variance), float64(c.batch*c.places)
	c.each(r, func(channel int) {
		mean, rstd := means[channel], 1/math.Sqrt(float64(variances[channel])+op.Eps)
		var dweight, dbias float64
		for image := range c.batch {
			sum, dot := k.CenteredSums(c.plane(x, image, channel), c.plane(dy, image, channel), mean)
			dweight, dbias = dweight+float64(dot)*rstd, dbias+float64(sum)
		}
		r.floats(out.DWeight)[channel], r.floats(out.DBias)[channel] = float32(dweight), float32(dbias)
		offset, slope, scale := float32(dbias/count), float32(dweight/count*rstd), float32(rstd*float64(weight[channel]))
		for image := range c.batch {
			k.CenteredGrad(c.plane(dx, image, channel), c.plane(x, image, channel), c.plane(dy, image, channel), mean, offset, slope, scale)
		}
	})
}
