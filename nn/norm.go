package nn

import (
	"fmt"
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// LayerNorm gives the last axis mean 0 and variance 1, then scales and shifts it.
type LayerNorm struct {
	Weight *tensor.Variable
	Bias   *tensor.Variable // or nil for none
	Eps    float64
}

// NewLayerNorm returns a layer with weight 1, bias 0 and Eps 1e-5.
func NewLayerNorm(width int) *LayerNorm {
	return &LayerNorm{tensor.NewVariable(tensor.Ones(width)), tensor.NewVariable(tensor.Zeros(width)), 1e-5}
}

// Forward normalizes [..., width].
func (l *LayerNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	if l.Bias == nil {
		return x.LayerNorm(l.Weight, 0, l.Eps)
	}
	return x.LayerNorm(l.Weight, l.Bias, l.Eps)
}

// RMSNorm gives the last axis a mean square of 1, then scales it.
type RMSNorm struct {
	Weight *tensor.Variable
	Eps    float64
}

// NewRMSNorm returns a layer with weight 1 and Eps 1e-6.
func NewRMSNorm(width int) *RMSNorm { return &RMSNorm{tensor.NewVariable(tensor.Ones(width)), 1e-6} }

// Forward normalizes [..., width].
func (l *RMSNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.RMSNorm(l.Weight, l.Eps)
}

// perChannel shapes a vector to broadcast along axis 1 of x.
func perChannel(vector, x *tensor.Tensor) *tensor.Tensor {
	return vector.Reshape(append([]int{vector.Size()}, slices.Repeat([]int{1}, max(x.Rank()-2, 0))...)...)
}

// GroupNorm normalizes each group of channels of each example, then scales and
// shifts each channel.
type GroupNorm struct {
	Weight, Bias *tensor.Variable
	Groups       int
	Eps          float64
}

// NewGroupNorm returns a layer with weight 1, bias 0 and Eps 1e-5.
func NewGroupNorm(groups, channels int) *GroupNorm {
	if groups <= 0 || channels%groups != 0 {
		panic(&tensor.Error{Op: "group-norm", Reason: fmt.Sprintf("%d channels do not divide into %d groups", channels, groups)})
	}
	return &GroupNorm{tensor.NewVariable(tensor.Ones(channels)), tensor.NewVariable(tensor.Zeros(channels)), groups, 1e-5}
}

// Forward normalizes [batch, channels, ...].
func (l *GroupNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	unit := x.Reshape(x.Dim(0), l.Groups, -1).LayerNorm(1, 0, l.Eps).Reshape(x.Shape()...)
	return unit.Mul(perChannel(l.Weight.Value(), x)).Add(perChannel(l.Bias.Value(), x))
}

// BatchNorm normalizes each channel over the batch while training, and by running
// statistics otherwise. Those move when a training output is first evaluated.
type BatchNorm struct {
	Mode
	Weight, Bias            *tensor.Variable
	RunningMean, RunningVar *tensor.Variable `nn:",buffer"`
	Batches                 *tensor.Variable `nn:"num_batches_tracked,buffer"`
	Momentum, Eps           float64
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
	mean, variance, full := l.RunningMean.Value(), l.RunningVar.Value(), x.FullPrecision()
	if l.Training() {
		axes, count := []int{0}, x.Size()/max(x.Dim(1), 1)
		for axis := 2; axis < x.Rank(); axis++ {
			axes = append(axes, axis)
		}
		if count < 2 {
			panic(&tensor.Error{Op: "batch-norm", Shapes: [][]int{x.Shape()}, Reason: "training needs more than one value for each channel"})
		}
		mean, variance = full.Mean(axes...), full.Var(axes...)
		mean = mean.WithUpdate(l.RunningMean, l.towards(mean)).
			WithUpdate(l.RunningVar, l.towards(variance.Mul(float64(count)/float64(count-1)))).
			WithUpdate(l.Batches, func(old *tensor.Tensor) *tensor.Tensor { return old.Add(1) })
	}
	scale := variance.Add(l.Eps).Rsqrt().Mul(l.Weight)
	return full.Sub(perChannel(mean, x)).Mul(perChannel(scale, x)).Add(perChannel(l.Bias.Value(), x)).CastLike(x)
}

func (l *BatchNorm) towards(target *tensor.Tensor) func(*tensor.Tensor) *tensor.Tensor {
	return func(old *tensor.Tensor) *tensor.Tensor { return old.Add(target.Sub(old).Mul(l.Momentum)) }
}
