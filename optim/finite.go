package optim

import (
	"errors"
	"math"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/tensor"
)

// ErrNotFinite is the error of an update that was not made, since it would have spoilt the weights.
var ErrNotFinite = errors.New("the loss or a gradient is not finite, so no weight was changed; if training diverged, lower the learning rate")

// notFiniteIndex is the index that a guard fails with.
const notFiniteIndex = math.MinInt64 + 1

// guard returns a tensor whose evaluation fails unless the scalar x is finite. It fails
// by an index out of range, for which every device holds back a plan's updates.
func guard(x *tensor.Tensor) *tensor.Tensor {
	x = x.Detach().Reshape(1)
	return x.IndexSelect(0, x.Sub(x).IsNaN().Cast(tensor.Int64).Mul(int64(notFiniteIndex)))
}

// commit is [tensor.Commit], with the failure of a guard as [ErrNotFinite].
func commit(assignments []tensor.Assignment, outputs []*tensor.Tensor) error {
	err := tensor.Commit(assignments, outputs...)
	if fault, ok := errors.AsType[*backend.IndexError](err); ok && fault.Index == notFiniteIndex {
		return ErrNotFinite
	}
	return err
}

// dropSpoiltSums forgets the accumulated gradients if they are not finite, or no later step could succeed.
func (o *Optimizer) dropSpoiltSums() {
	var guards []*tensor.Tensor
	for _, s := range o.slots {
		if s.sum != nil && o.weight > 0 {
			guards = append(guards, guard(s.sum.Value().Square().Sum()))
		}
	}
	if errors.Is(commit(nil, guards), ErrNotFinite) {
		o.weight = 0
	}
}
