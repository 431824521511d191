package fused

// BatchNorm normalizes each channel by its own mean and variance, and then scales and shifts it.
type BatchNorm struct{ Eps float64 }

// BatchNormIn is the inputs of BatchNorm.
type BatchNormIn[T any] struct {
	X            T // [batch, channels, places]
	Weight, Bias T // [channels]
}

// BatchNormOut is the result, and each channel's mean and biased variance.
type BatchNormOut[T any] struct{ Y, Mean, Variance T }

// Name implements [Op].
func (BatchNorm) Name() string { return "batch-norm" }

// Signature implements [Op].
func (BatchNorm) Signature(inputs []Input) Signature {
	in := Named[BatchNormIn[Input]](inputs)
	perChannel := statistic(in.X, in.Weight.Shape)
	return Signature{Results: List[Result](BatchNormOut[Result]{Y: overwriting(in.X), Mean: perChannel, Variance: perChannel})}
}

// BatchNormGrad gives the gradients of BatchNorm's inputs.
type BatchNormGrad BatchNorm

// BatchNormGradIn is what BatchNorm took and gave, and the gradient of its result.
type BatchNormGradIn[T any] struct{ X, Weight, Mean, Variance, DY T }

// Name implements [Op].
func (BatchNormGrad) Name() string { return "batch-norm-grad" }

// Signature implements [Op].
func (BatchNormGrad) Signature(inputs []Input) Signature {
	in := Named[BatchNormGradIn[Input]](inputs)
	parameter := Result{Type: in.Weight.Type}
	return Signature{Results: List[Result](NormGradOut[Result]{DX: overwriting(in.X, in.DY), DWeight: parameter, DBias: parameter})}
}
