package autograd

import (
	"math"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/tensor"
)

// partial returns d times the derivative of an elementwise primitive with
// respect to its input number i. The Jacobian is diagonal, so this one rule
// serves both directions.
func partial(l link, i int, d *tensor.Tensor) *tensor.Tensor {
	x, y := l.in[0], l.out()
	switch l.Op() {
	case graph.Copy, graph.Cast, graph.Add:
		return d
	case graph.Neg:
		return d.Neg()
	case graph.Abs:
		return d.Mul(x.Sign())
	case graph.Sign, graph.Floor, graph.Round:
		return tensor.ZerosLike(d)
	case graph.Sqrt:
		return d.Div(y.Mul(2))
	case graph.Rsqrt:
		return d.Mul(y.Pow(3)).Mul(-0.5)
	case graph.Exp:
		return d.Mul(y)
	case graph.Log:
		return d.Div(x)
	case graph.Log1p:
		return d.Div(x.Add(1))
	case graph.Sin:
		return d.Mul(x.Cos())
	case graph.Cos:
		return d.Mul(x.Sin()).Neg()
	case graph.Tanh:
		return d.Mul(y.Square().Neg().Add(1))
	case graph.Erf:
		return d.Mul(x.Square().Neg().Exp().Mul(2 / math.SqrtPi))
	case graph.Where:
		if i == 1 {
			return tensor.Where(x, d, 0)
		}
		return tensor.Where(x, 0, d)
	}
	return binaryPartial(l, i, d)
}

func binaryPartial(l link, i int, d *tensor.Tensor) *tensor.Tensor {
	own, other, y := l.in[i], l.in[1-i], l.out()
	switch l.Op() {
	case graph.Sub:
		if i == 0 {
			return d
		}
		return d.Neg()
	case graph.Mul:
		return d.Mul(other)
	case graph.Div:
		if i == 0 {
			return d.Div(other)
		}
		return d.Mul(y.Div(own)).Neg()
	case graph.Pow: // the guards replace 0·Inf by the limit, 0
		if i == 0 {
			return d.Mul(other.Mul(tensor.Where(other.Equal(0).And(own.Equal(0)), 1, own).Pow(other.Sub(1))))
		}
		return d.Mul(y.Mul(tensor.Where(other.Equal(0).And(own.GreaterEqual(0)), 1, other).Log()))
	case graph.Maximum:
		return tensor.Where(own.Less(other), 0, tensor.Where(own.Equal(other), d.Mul(0.5), d))
	case graph.Minimum:
		return tensor.Where(own.Greater(other), 0, tensor.Where(own.Equal(other), d.Mul(0.5), d))
	}
	panic("autograd: no rule for " + l.Op().String())
}

// shares returns how much of a Max or Min is owed to each element: ties split it evenly.
func shares(l link) *tensor.Tensor {
	hits := l.in[0].Equal(l.out()).CastLike(l.out()).FullPrecision()
	return hits.Div(hits.SumTo(l.Shape()...)).CastLike(l.out())
}
