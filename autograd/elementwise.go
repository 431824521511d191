package autograd

import "github.com/scree-ml/scree/tensor"

// elementwise returns the derivatives of a primitive whose Jacobian is diagonal, so that
// one function serves both directions: partial returns d times the derivative
// with respect to input number i.
func elementwise(partial vjp) derivatives {
	return derivatives{perInput(partial), func(l link, tangents []*tensor.Tensor) (sum *tensor.Tensor) {
		for i, t := range tangents {
			if t != nil {
				sum = plus(sum, partial(l, i, t).CastLike(l.out()))
			}
		}
		return sum
	}}
}

// unary is elementwise for y = f(x).
func unary(partial func(x, y, d *tensor.Tensor) *tensor.Tensor) derivatives {
	return elementwise(func(l link, _ int, d *tensor.Tensor) *tensor.Tensor { return partial(l.in[0], l.out(), d) })
}

func subPartial(_ link, i int, d *tensor.Tensor) *tensor.Tensor {
	if i == 0 {
		return d
	}
	return d.Neg()
}

func divPartial(l link, i int, d *tensor.Tensor) *tensor.Tensor {
	if i == 0 {
		return d.Div(l.in[1])
	}
	return d.Mul(l.out().Div(l.in[1])).Neg()
}

// powPartial replaces 0·Inf by the limit, 0.
func powPartial(l link, i int, d *tensor.Tensor) *tensor.Tensor {
	base, exponent := l.in[0], l.in[1]
	if i == 0 {
		return d.Mul(exponent.Mul(tensor.Where(exponent.Equal(0).And(base.Equal(0)), 1, base).Pow(exponent.Sub(1))))
	}
	return d.Mul(l.out().Mul(tensor.Where(base.Equal(0).And(exponent.GreaterEqual(0)), 1, base).Log()))
}

// choicePartial is for Maximum and Minimum. At a tie, each input gets half.
func choicePartial(loses func(*tensor.Tensor, tensor.Operand) *tensor.Tensor) vjp {
	return func(l link, i int, d *tensor.Tensor) *tensor.Tensor {
		own, other := l.in[i], l.in[1-i]
		return tensor.Where(loses(own, other), 0, tensor.Where(own.Equal(other), d.Mul(0.5), d))
	}
}

func wherePartial(l link, i int, d *tensor.Tensor) *tensor.Tensor {
	if i == 1 {
		return tensor.Where(l.in[0], d, 0)
	}
	return tensor.Where(l.in[0], 0, d)
}

// tieShares returns how much of a Max or Min each element accounts for: ties split it evenly.
func tieShares(l link) *tensor.Tensor {
	hits := l.in[0].Equal(l.out()).CastLike(l.out()).FullPrecision()
	return hits.Div(hits.SumTo(l.Shape()...)).CastLike(l.out())
}
