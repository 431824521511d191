package fused

import "github.com/scree-ml/scree/internal/compiler/dtype"

// LinearCrossEntropy is an output layer and the sum of its cross-entropies, a
// tile of rows at a time. It gives its gradients in the same pass, so that no
// tile of logits is kept or computed twice.
type LinearCrossEntropy struct {
	Ignored int
	SoftCap float64 // if not 0, each logit y becomes SoftCap·tanh(y/SoftCap)
}

// LinearCrossEntropyIn is the inputs of LinearCrossEntropy.
type LinearCrossEntropyIn[T any] struct {
	Hidden  T // [rows, width]
	Weight  T // [classes, width], or that in blocks, which have no gradient
	Bias    T // [classes]; optional
	Targets T // [rows], Int64
	Scale   T // a scalar that multiplies the sum
}

// LinearCrossEntropyOut is the scaled sum, and its gradients.
type LinearCrossEntropyOut[T any] struct{ Loss, DHidden, DWeight, DBias T }

// Name implements [Op].
func (LinearCrossEntropy) Name() string { return "linear-cross-entropy" }

// Signature implements [Op].
func (LinearCrossEntropy) Signature(inputs []Input) Signature {
	in := Named[LinearCrossEntropyIn[Input]](inputs)
	classes, width := MatrixShape(in.Weight.Type)
	gradient := func(shape []int) Result { return Result{Type: statistic(in.Hidden, shape).Type, Optional: true} }
	strided := []Input{in.Weight}
	if in.Weight.DType == dtype.Uint8 {
		strided = nil
	}
	return Signature{
		Results: List[Result](LinearCrossEntropyOut[Result]{
			Loss: statistic(in.Hidden, nil), DHidden: gradient(in.Hidden.Shape), DWeight: gradient([]int{classes, width}), DBias: gradient(in.Weight.Shape[:1]),
		}),
		Strided:    strided,
		Multiplied: []Input{in.Hidden, in.Weight},
		CanFail:    true,
	}
}
