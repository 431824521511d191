package autograd

import (
	"math"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/tensor"
)

// A rule is the derivatives of one primitive.
type rule struct {
	// reverse passes g, the cotangent of a node, to the node's inputs.
	reverse func(r *reversePass, l link, g *tensor.Tensor)
	// forward returns the tangent of a node from those of its inputs, some of which may be nil.
	forward func(l link, tangents []*tensor.Tensor) *tensor.Tensor
}

// rules has a row for each primitive that a derivative can pass through. Calls
// have several results, and are in call.go.
var rules [graph.NumOps]rule

func init() { // some rules run a whole pass, which reads the table
	type T = *tensor.Tensor
	same, flat := unary(func(_, _, d T) T { return d }), unary(func(_, _, d T) T { return tensor.ZerosLike(d) })
	passThrough := rule{perInput(func(_ link, _ int, g T) T { return g }), firstTangent}
	extreme := rule{
		perInput(func(l link, _ int, g T) T { return g.Mul(tieShares(l)) }),
		func(l link, tangents []T) T { return tangents[0].Mul(tieShares(l)).SumTo(l.Shape()...) },
	}
	rules = [graph.NumOps]rule{
		graph.Reshape:   linear(func(l link, _ int, g T) T { return g.Reshape(l.in[0].Shape()...) }),
		graph.Permute:   linear(func(l link, _ int, g T) T { return g.Permute(layout.Inverse(l.Ints())...) }),
		graph.Broadcast: linear(func(l link, _ int, g T) T { return g.SumTo(l.in[0].Shape()...) }),
		graph.Slice:     {func(r *reversePass, l link, g T) { r.of(l.in[0]).addSlice(l, g) }, linearTangent},
		graph.Windows:   linear(windowsVJP),
		graph.Watch:     passThrough,
		graph.Trigger:   passThrough,
		graph.Unshared:  {passThrough.reverse, linearTangent},
		graph.Recompute: {pullBackRecompute, firstTangent},

		graph.Copy:    same,
		graph.Cast:    same,
		graph.Neg:     unary(func(_, _, d T) T { return d.Neg() }),
		graph.Abs:     unary(func(x, _, d T) T { return d.Mul(x.Sign()) }),
		graph.Sign:    flat,
		graph.Sqrt:    unary(func(_, y, d T) T { return d.Div(y.Mul(2)) }),
		graph.Rsqrt:   unary(func(_, y, d T) T { return d.Mul(y.Pow(3)).Mul(-0.5) }),
		graph.Exp:     unary(func(_, y, d T) T { return d.Mul(y) }),
		graph.Log:     unary(func(x, _, d T) T { return d.Div(x) }),
		graph.Log1p:   unary(func(x, _, d T) T { return d.Div(x.Add(1)) }),
		graph.Sin:     unary(func(x, _, d T) T { return d.Mul(x.Cos()) }),
		graph.Cos:     unary(func(x, _, d T) T { return d.Mul(x.Sin()).Neg() }),
		graph.Tanh:    unary(func(_, y, d T) T { return d.Mul(y.Square().Neg().Add(1)) }),
		graph.Sigmoid: unary(func(_, y, d T) T { return d.Mul(y).Mul(y.Neg().Add(1)) }),
		graph.Erf:     unary(func(x, _, d T) T { return d.Mul(x.Square().Neg().Exp().Mul(2 / math.SqrtPi)) }),
		graph.Floor:   flat,
		graph.Round:   flat,
		graph.Add:     same,
		graph.Sub:     elementwise(subPartial),
		graph.Mul:     elementwise(func(l link, i int, d T) T { return d.Mul(l.in[1-i]) }),
		graph.Div:     elementwise(divPartial),
		graph.Pow:     elementwise(powPartial),
		graph.Maximum: elementwise(choicePartial(T.Less)),
		graph.Minimum: elementwise(choicePartial(T.Greater)),
		graph.Where:   elementwise(wherePartial),

		graph.Sum:    linear(func(l link, _ int, g T) T { return g.Broadcast(l.in[0].Shape()...) }),
		graph.Max:    extreme,
		graph.Min:    extreme,
		graph.CumSum: linear(cumSumVJP),

		graph.MatMul:     {perInput(matmulVJP), matmulTangent},
		graph.Gather:     {func(r *reversePass, l link, g T) { r.of(l.in[0]).addScattered(l.Ints()[0], l.in[1], g) }, linearTangent},
		graph.ScatterAdd: linear(scatterAddVJP),
		graph.SetSlice:   linear(setSliceVJP),
		graph.Concat:     {pullBackConcat, linearTangent},
		graph.Fold:       linear(foldVJP),
		graph.Transfer:   linear(func(l link, _ int, g T) T { return g.To(l.in[0].Device()) }),
		graph.Result:     {reverse: pullBackResult},
	}
}

// A vjp returns the cotangent of a primitive's input number i, from that of its result.
type vjp func(l link, i int, g *tensor.Tensor) *tensor.Tensor

// perInput returns the reverse rule that applies f to each input that needs it.
func perInput(f vjp) func(*reversePass, link, *tensor.Tensor) {
	return func(r *reversePass, l link, g *tensor.Tensor) {
		for i, in := range l.in {
			if r.on[in] {
				r.add(in, f(l, i, g).CastLike(in))
			}
		}
	}
}

func firstTangent(_ link, tangents []*tensor.Tensor) *tensor.Tensor { return tangents[0] }
