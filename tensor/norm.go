package tensor

import (
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
)

// LayerNorm returns t, with mean 0 and variance 1 along its last axis, times
// weight plus bias. Those are scalars or have the size of that axis.
func (t *Tensor) LayerNorm(weight, bias Operand, eps float64) *Tensor {
	width := t.shape()[t.axis(graph.LayerNorm, -1):]
	return t.precisely(func(x *Tensor) *Tensor {
		scale, shift := operandOf(graph.LayerNorm, weight).as(x.DType()), operandOf(graph.LayerNorm, bias).as(x.DType())
		if !canBroadcast(scale.shape(), width) || !canBroadcast(shift.shape(), width) {
			use(graph.LayerNorm, t, scale, shift).fail("weight and bias must have the size of the last axis")
		}
		perRow := graph.Type{DType: x.DType(), Shape: layout.With(x.shape(), x.Rank()-1, 1)}
		results := append(typesOf(x), perRow, perRow)
		return call(layerNorm, []float64{eps}, results, x, scale.broadcast(width), shift.broadcast(width))[0]
	})
}

var layerNorm = graph.NewComposite(graph.LayerNorm,
	func(settings []float64, in []*Tensor) []*Tensor {
		x, weight, bias := in[0], in[1], in[2]
		mean, rstd := x.Mean(-1, KeepDims), x.Var(-1, KeepDims).Add(settings[0]).Rsqrt()
		return []*Tensor{x.Sub(mean).Mul(rstd).Mul(weight).Add(bias), mean, rstd}
	},
	func(_ []float64, in, out []*Tensor, dy *Tensor) []*Tensor {
		return call(layerNormGrad, nil, typesOf(in...), in[0], in[1], out[1], out[2], dy)
	})

var layerNormGrad = graph.NewComposite(graph.LayerNormGrad, func(_ []float64, in []*Tensor) []*Tensor {
	x, weight, mean, rstd, dy := in[0], in[1], in[2], in[3], in[4]
	unit, dunit := x.Sub(mean).Mul(rstd), dy.Mul(weight)
	dx := dunit.Sub(dunit.Mean(-1, KeepDims)).Sub(unit.Mul(dunit.Mul(unit).Mean(-1, KeepDims))).Mul(rstd)
	return []*Tensor{dx, dy.Mul(unit).SumTo(weight.shape()...), dy.SumTo(weight.shape()...)}
}, nil)
