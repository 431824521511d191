package tensor

import (
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// LayerNorm returns t, with mean 0 and variance 1 along its last axis, times
// weight plus bias. Both are scalars or have the size of that axis.
func (t *Tensor) LayerNorm(weight, bias Operand, eps float64) *Tensor {
	op := fused.Norm{Eps: eps}
	return call(norm, op, normIn{X: t.real(), Weight: t.normParameter(op, weight), Bias: t.normParameter(op, bias)}).Y
}

// RMSNorm returns t, with a mean square of 1 along its last axis, times weight.
// That is a scalar or has the size of that axis.
func (t *Tensor) RMSNorm(weight Operand, eps float64) *Tensor {
	op := fused.Norm{Eps: eps, RMS: true}
	return call(norm, op, normIn{X: t.real(), Weight: t.normParameter(op, weight)}).Y
}

// Normalize divides t by its Euclidean length along axis, or by 1e-12 if that is greater.
func (t *Tensor) Normalize(axis int) *Tensor {
	return t.precisely(func(x *Tensor) *Tensor { return x.unit(axis, 1e-12) })
}

// CosineSimilarity returns the cosine of the angle between t and other along axis, after
// they are broadcast. A length counts as at least 1e-8.
func (t *Tensor) CosineSimilarity(other *Tensor, axis int) *Tensor {
	product := t.real().Mul(other)
	unit := func(x *Tensor) *Tensor {
		return x.CastLike(product).FullPrecision().broadcast(product.shape()).unit(axis, 1e-8)
	}
	return unit(t).Mul(unit(other)).Sum(axis).CastLike(product)
}

func (t *Tensor) unit(axis int, eps float64) *Tensor {
	return t.Mul(t.Square().Sum(axis, KeepDims).Clamp(eps*eps, nil).Rsqrt())
}

// normParameter returns a weight or a bias as a vector.
func (t *Tensor) normParameter(op fused.Norm, parameter Operand) *Tensor {
	width := t.shape()[t.axis(op.Name(), -1):]
	vector := operandOf(op.Name(), parameter).as(dtype.Accumulator(t.real().DType()))
	if !canBroadcast(vector.shape(), width) {
		checkOperands(op.Name(), t, vector).fail("weight and bias must have the size of the last axis")
	}
	return vector.broadcast(width)
}

type (
	normIn  = fused.NormIn[*Tensor]
	normOut = fused.NormOut[*Tensor]
)

var norm = fused.DefineWithBackward(
	func(op fused.Norm, in normIn) normOut {
		mean := in.X.Mean(-1, KeepDims)
		centered := in.X.Sub(mean)
		if op.RMS {
			mean, centered = Full(mean.DType(), 0, mean.shape()...), in.X
		}
		rstd := centered.Square().Mean(-1, KeepDims).Add(op.Eps).Rsqrt()
		y := centered.Mul(rstd).Mul(in.Weight)
		if in.Bias != nil {
			y = y.Add(in.Bias)
		}
		return normOut{Y: y, Mean: mean, Rstd: rstd}
	},
	func(op fused.Norm, in normIn, out normOut, dy *Tensor) normIn {
		grads := call(normGrad, fused.NormGrad(op), fused.NormGradIn[*Tensor]{X: in.X, Weight: in.Weight, Mean: out.Mean, Rstd: out.Rstd, DY: dy})
		return normIn{X: grads.DX, Weight: grads.DWeight, Bias: grads.DBias}
	})

var normGrad = fused.Define(func(op fused.NormGrad, in fused.NormGradIn[*Tensor]) fused.NormGradOut[*Tensor] {
	unit, dunit := in.X.Sub(in.Mean).Mul(in.Rstd), in.DY.Mul(in.Weight)
	along := unit.Mul(dunit.Mul(unit).Mean(-1, KeepDims))
	if !op.RMS {
		dunit = dunit.Sub(dunit.Mean(-1, KeepDims))
	}
	width := in.Weight.shape()
	return fused.NormGradOut[*Tensor]{DX: dunit.Sub(along).Mul(in.Rstd), DWeight: in.DY.Mul(unit).SumTo(width...), DBias: in.DY.SumTo(width...)}
})
