package tensor

import (
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// Softmax returns exp(t)/Σexp(t) along axis. A line that is all -Inf gives NaN,
// as in PyTorch; [Attention] gives zeros for one.
func (t *Tensor) Softmax(axis int) *Tensor { return t.softmax(fused.Softmax{}, axis) }

// LogSoftmax returns the logarithm of Softmax, accurately.
func (t *Tensor) LogSoftmax(axis int) *Tensor { return t.softmax(fused.Softmax{Log: true}, axis) }

func (t *Tensor) softmax(op fused.Softmax, axis int) *Tensor {
	order := layout.AxisLast(t.Rank(), t.axis(op.Name(), axis))
	if t.Size() == 0 {
		return t.real()
	}
	return call(softmax, op, t.real().permute(order)).permute(layout.Inverse(order))
}

var softmax = fused.DefineWithBackward(
	func(op fused.Softmax, x *Tensor) *Tensor {
		shifted := x.Sub(x.Max(-1, KeepDims).Detach())
		e := shifted.Exp()
		if op.Log {
			return shifted.Sub(e.Sum(-1, KeepDims).Log())
		}
		return e.Div(e.Sum(-1, KeepDims))
	},
	func(op fused.Softmax, _, y, dy *Tensor) *Tensor {
		y, dy = y.FullPrecision(), dy.FullPrecision()
		if op.Log {
			return dy.Sub(y.Exp().Mul(dy.Sum(-1, KeepDims)))
		}
		return y.Mul(dy.Sub(y.Mul(dy).Sum(-1, KeepDims)))
	})
