package nn

import (
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/tensor"
)

// BatchNorm normalizes each channel over the batch while training, and by running
// statistics otherwise. The running statistics move when a training output is first evaluated.
type BatchNorm struct {
	Mode
	Weight, Bias            *tensor.Variable
	RunningMean, RunningVar *tensor.Variable `nn:",buffer"`
	Batches                 *tensor.Variable `nn:"num_batches_tracked,buffer"`
	Momentum, Eps           float64
	// Frozen has it use the running statistics, and leave them alone, even while training.
	Frozen bool
}

// NewBatchNorm returns a layer with Momentum 0.1 and Eps 1e-5.
func NewBatchNorm(channels int) *BatchNorm {
	return &BatchNorm{
		Weight: tensor.NewVariable(tensor.Ones(channels)), Bias: tensor.NewVariable(tensor.Zeros(channels)),
		RunningMean: tensor.NewState(tensor.Zeros(channels)), RunningVar: tensor.NewState(tensor.Ones(channels)),
		Batches: tensor.NewState(tensor.Scalar(0)), Momentum: 0.1, Eps: 1e-5,
	}
}

// Forward normalizes [batch, channels, ...].
func (l *BatchNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	full := x.FullPrecision()
	if !l.Training() || l.Frozen {
		scale := l.RunningVar.Value().Add(l.Eps).Rsqrt().Mul(l.Weight)
		return full.Sub(perChannel(l.RunningMean.Value(), x)).Mul(perChannel(scale, x)).Add(perChannel(l.Bias.Value(), x)).CastLike(x)
	}
	count := x.Size() / max(x.Dim(1), 1)
	if count < 2 {
		panic(&tensor.Error{Op: "batch-norm", Shapes: [][]int{x.Shape()}, Reason: "training needs more than one value for each channel"})
	}
	vector := func(v *tensor.Variable) *tensor.Tensor { return v.Value().CastLike(full).Broadcast(x.Dim(1)) }
	out := batchNorm.Apply(fused.BatchNorm{Eps: l.Eps}, batchNormIn{X: full.Reshape(x.Dim(0), x.Dim(1), count/x.Dim(0)), Weight: vector(l.Weight), Bias: vector(l.Bias)})
	return out.Y.Reshape(x.Shape()...).CastLike(x).
		WithUpdate(l.RunningMean, l.towards(out.Mean)).
		WithUpdate(l.RunningVar, l.towards(out.Variance.Mul(float64(count)/float64(count-1)))).
		WithUpdate(l.Batches, func(old *tensor.Tensor) *tensor.Tensor { return old.Add(1) })
}

func (l *BatchNorm) towards(target *tensor.Tensor) func(*tensor.Tensor) *tensor.Tensor {
	return func(old *tensor.Tensor) *tensor.Tensor { return old.Add(target.Sub(old).Mul(l.Momentum)) }
}

type (
	batchNormIn     = fused.BatchNormIn[*tensor.Tensor]
	batchNormOut    = fused.BatchNormOut[*tensor.Tensor]
	batchNormGradIn = fused.BatchNormGradIn[*tensor.Tensor]
)

var batchNorm = fused.DefineWithBackward(
	func(op fused.BatchNorm, in batchNormIn) batchNormOut {
		mean, variance := in.X.Mean(0, 2), in.X.Var(0, 2)
		scale := variance.Add(op.Eps).Rsqrt().Mul(in.Weight)
		return batchNormOut{Y: in.X.Sub(mean.Unsqueeze(1)).Mul(scale.Unsqueeze(1)).Add(in.Bias.Unsqueeze(1)), Mean: mean, Variance: variance}
	},
	func(op fused.BatchNorm, in batchNormIn, out batchNormOut, dy *tensor.Tensor) batchNormIn {
		grads := batchNormGrad.Apply(fused.BatchNormGrad(op), batchNormGradIn{X: in.X, Weight: in.Weight, Mean: out.Mean, Variance: out.Variance, DY: dy})
		return batchNormIn{X: grads.DX, Weight: grads.DWeight, Bias: grads.DBias}
	})

var batchNormGrad = fused.Define(func(op fused.BatchNormGrad, in batchNormGradIn) fused.NormGradOut[*tensor.Tensor] {
	count, rstd := in.X.Dim(0)*in.X.Dim(2), in.Variance.Add(op.Eps).Rsqrt()
	unit := in.X.Sub(in.Mean.Unsqueeze(1)).Mul(rstd.Unsqueeze(1))
	dweight, dbias := in.DY.Mul(unit).Sum(0, 2), in.DY.Sum(0, 2)
	dunit := in.DY.Sub(dbias.Div(count).Unsqueeze(1)).Sub(unit.Mul(dweight.Div(count).Unsqueeze(1)))
	return fused.NormGradOut[*tensor.Tensor]{DX: dunit.Mul(rstd.Mul(in.Weight).Unsqueeze(1)), DWeight: dweight, DBias: dbias}
})
