package fused

import "github.com/scree-ml/scree/internal/compiler/layout"

// Norm is layer norm along the last axis or, taking the mean as 0, RMS norm.
type Norm struct {
	Eps float64
	RMS bool
}

// NormIn is the inputs of Norm. Bias is optional.
type NormIn[T any] struct{ X, Weight, Bias T }

// NormOut is the result, and each row's mean and reciprocal standard deviation.
type NormOut[T any] struct{ Y, Mean, Rstd T }

// Name implements [Op].
func (n Norm) Name() string {
	if n.RMS {
		return "rms-norm"
	}
	return "layer-norm"
}

// Signature implements [Op].
func (Norm) Signature(inputs []Input) Signature {
	x := Named[NormIn[Input]](inputs).X
	perRow := statistic(x, layout.With(x.Shape, len(x.Shape)-1, 1))
	y := Result{Type: x.Type, Activation: true}
	return Signature{Results: List[Result](NormOut[Result]{Y: y, Mean: perRow, Rstd: perRow}), Mixed: []Input{x}, Cheap: true}
}

// NormGrad gives the gradients of Norm's inputs.
type NormGrad Norm

// NormGradIn is what Norm took and gave, and the gradient of its result.
type NormGradIn[T any] struct{ X, Weight, Mean, Rstd, DY T }

// NormGradOut is the gradients.
type NormGradOut[T any] struct{ DX, DWeight, DBias T }

// Name implements [Op].
func (n NormGrad) Name() string { return Norm(n).Name() + "-grad" }

// Signature implements [Op].
func (NormGrad) Signature(inputs []Input) Signature {
	in := Named[NormGradIn[Input]](inputs)
	parameter := Result{Type: in.Weight.Type, Optional: true}
	return Signature{
		Results:  List[Result](NormGradOut[Result]{DX: overwriting(in.X, in.DY).activation(), DWeight: parameter, DBias: parameter}),
		Mixed:    []Input{in.X, in.DY},
		Epilogue: true,
	}
}
