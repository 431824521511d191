package tensor

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
)

// AttentionConfig holds the options of [Attention]. The zero value lets every
// query see every key.
type AttentionConfig struct {
	// Causal lets query i see only the keys up to Offset+i.
	Causal bool
	// Offset is the position of the first query among the keys, as when earlier
	// ones are cached. Changing it causes no new plan.
	Offset int
	// Mask broadcasts to [..., heads, queries, keys]. A Bool mask is true where a
	// query may see a key. A float one is added to the scores, and is slower.
	Mask *Tensor
	// Scale multiplies the scores; 0 means 1/√width.
	Scale float64
	// Dropout, in [0, 1), is the probability of dropping a weight.
	Dropout float64
	// RNG draws the weights to drop.
	RNG *RNG
}

// Attention returns softmax(q·kᵀ·scale)·v without keeping the scores, for
// operands of shape [..., heads, positions, width]. If k and v have fewer heads
// than q, consecutive query heads share them. A query that can see no key gives
// zeros.
func Attention(q, k, v *Tensor, config AttentionConfig) *Tensor {
	u := use(graph.Attention, q, k, v)
	config.check(u, q, k, v)
	rank := q.Rank()
	result := layout.With(q.shape(), rank-1, v.Dim(-1))
	d := promote(operand{tensor: q.real()}, operand{tensor: k}, operand{tensor: v})
	if k.Dim(-2) == 0 {
		return Full(d, 0, result...)
	}

	settings, key, mask := []float64{config.Scale, 0, config.Dropout}, Scalar(int64(0)), Scalar(true)
	if config.Scale == 0 {
		settings[0] = 1 / math.Sqrt(float64(max(q.Dim(-1), 1)))
	}
	if config.Causal {
		settings[1] = 1
	}
	if config.Dropout > 0 {
		key = config.RNG.nextKey(layout.With(q.shape(), rank-1, k.Dim(-2)))
	}
	if config.Mask != nil {
		mask = config.Mask.expand(graph.Attention, layout.With(q.shape(), rank-1, k.Dim(-2))).fourAxes()
	}
	prepare := func(t *Tensor) *Tensor { return t.Cast(d).FullPrecision().fourAxes() }
	in := []*Tensor{prepare(q), prepare(k), prepare(v), Scalar(config.Offset), key, mask}
	if mask.DType() != Bool { // it may need a gradient, which the fused form does not give
		return attend(settings, in)[0].Cast(d).reshape(result)
	}
	shape := in[0].shape()
	results := []graph.Type{
		{DType: in[0].DType(), Shape: layout.With(shape, 3, v.Dim(-1))},
		{DType: in[0].DType(), Shape: shape[:3]},
	}
	return call(attention, settings, results, in...)[0].Cast(d).reshape(result)
}

func (c AttentionConfig) check(u usage, q, k, v *Tensor) {
	rank := q.Rank()
	if rank < 2 || k.Rank() != rank || v.Rank() != rank {
		u.fail("q, k and v need the same number of axes, at least two")
	}
	batch := max(rank-3, 0)
	switch {
	case !slices.Equal(q.shape()[:batch], k.shape()[:batch]) || !slices.Equal(k.shape()[:rank-1], v.shape()[:rank-1]):
		u.fail("the batch axes, or the heads and positions of k and v, differ")
	case q.Dim(-1) != k.Dim(-1):
		u.fail("q and k differ in width")
	case rank > 2 && (k.Dim(-3) == 0 || q.Dim(-3)%k.Dim(-3) != 0):
		u.fail("the heads of q must be a multiple of those of k")
	case !(c.Scale >= 0):
		u.fail("scale %v is negative", c.Scale)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		u.fail("dropout %v is not in [0, 1)", c.Dropout)
	case c.Mask != nil && c.Mask.DType() != Bool && !c.Mask.DType().IsFloat():
		u.fail("the mask must be bool or a float type, not %v", c.Mask.DType())
	}
}

// fourAxes gives t exactly one batch axis.
func (t *Tensor) fourAxes() *Tensor {
	shape := append([]int{1, 1}, t.shape()...)
	batch := len(shape) - 3
	return t.reshape(append([]int{layout.Size(shape[:batch])}, shape[batch:]...))
}

// attentionInputs names the inputs and settings of the composite, with keys and
// values repeated for every head.
type attentionInputs struct {
	q, k, v, offset, key, mask *Tensor
	group                      int
	scale, dropout             float64
	causal                     bool
}

func nameAttention(settings []float64, in []*Tensor) attentionInputs {
	group := in[0].Dim(1) / in[1].Dim(1)
	return attentionInputs{
		q: in[0], k: in[1].RepeatInterleave(1, group), v: in[2].RepeatInterleave(1, group),
		offset: in[3], key: in[4], mask: in[5],
		group: group, scale: settings[0], causal: settings[1] != 0, dropout: settings[2],
	}
}

func (a attentionInputs) scores() *Tensor {
	scores := a.q.MatMul(a.k.T()).Mul(a.scale)
	if a.causal {
		scores = scores.MaskFill(diagonals(graph.Attention, a.q.Dim(2), a.k.Dim(2)).Greater(a.offset), math.Inf(-1))
	}
	if a.mask.DType() != Bool {
		return scores.Add(a.mask.CastLike(scores))
	}
	return Where(a.mask, scores, math.Inf(-1))
}

func (a attentionInputs) drop(weights *Tensor) *Tensor {
	if a.dropout == 0 {
		return weights
	}
	return weights.dropWith(a.key, a.dropout)
}

// ungroup sums the gradients of the heads that share keys or values.
func (a attentionInputs) ungroup(grad *Tensor) *Tensor {
	s := grad.shape()
	return grad.Reshape(s[0], s[1]/max(a.group, 1), a.group, s[2], s[3]).Sum(2)
}

func attend(settings []float64, in []*Tensor) []*Tensor {
	a := nameAttention(settings, in)
	scores := a.scores()
	shift := scores.Max(-1, KeepDims).Detach()
	blind := shift.Equal(math.Inf(-1))
	shift = Where(blind, 0, shift)
	weights := scores.Sub(shift).Exp()
	total := Where(blind, 1, weights.Sum(-1, KeepDims))
	return []*Tensor{a.drop(weights.Div(total)).MatMul(a.v), total.Log().Add(shift).Squeeze(-1)}
}

var attention = graph.NewComposite(graph.Attention, attend, func(settings []float64, in, out []*Tensor, dy *Tensor) []*Tensor {
	return slices.Concat(call(attentionGrad, settings, typesOf(in[:3]...), slices.Concat(in, out, []*Tensor{dy})...), make([]*Tensor, 3))
})

var attentionGrad = graph.NewComposite(graph.AttentionGrad, func(settings []float64, in []*Tensor) []*Tensor {
	a, y, total, dy := nameAttention(settings, in), in[6], in[7], in[8]
	weights := a.scores().Sub(total.Unsqueeze(-1)).Exp()
	dscores := weights.Mul(a.drop(dy.MatMul(a.v.T())).Sub(dy.Mul(y).Sum(-1, KeepDims))).Mul(a.scale)
	return []*Tensor{dscores.MatMul(a.k), a.ungroup(dscores.T().MatMul(a.q)), a.ungroup(a.drop(weights).T().MatMul(dy))}
}, nil)
