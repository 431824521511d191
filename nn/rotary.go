package nn

import (
	"math"

	"github.com/scree-ml/scree/internal/fused"
	"github.com/scree-ml/scree/tensor"
)

// Rotary encodes positions by turning pairs of a head's elements, one from each
// half, as Hugging Face's models do.
type Rotary struct {
	// Frequencies, [width/2], are in radians for each position.
	Frequencies *tensor.Tensor
}

// NewRotary returns the usual frequencies, base^(-2i/width).
func NewRotary(width int, base float64) *Rotary {
	frequencies := make([]float32, width/2)
	for i := range frequencies {
		frequencies[i] = 1 / float32(math.Pow(base, float64(float32(2*i)/float32(width))))
	}
	return &Rotary{tensor.FromSlice(frequencies)}
}

// Apply turns x, [..., positions, width], by a vector of positions. For x of shape
// [batch, heads, positions, width] they may also be [batch, positions].
func (r *Rotary) Apply(x, positions *tensor.Tensor) *tensor.Tensor {
	if positions.Rank() == 2 {
		positions = positions.Unsqueeze(1)
	}
	angles := positions.Unsqueeze(-1).Mul(r.Frequencies)
	in := rotaryIn{X: x, Cos: angles.Cos().CastLike(x), Sin: angles.Sin().CastLike(x)}
	if x.Rank() != 4 || x.Dim(3) != 2*angles.Dim(-1) {
		return rotate(fused.Rotary{}, in)
	}
	table := []int{x.Dim(0), x.Dim(1), x.Dim(2), x.Dim(3) / 2}
	in.Cos, in.Sin = in.Cos.Broadcast(table...), in.Sin.Broadcast(table...)
	return rotary.Apply(fused.Rotary{}, in)
}

type rotaryIn = fused.RotaryIn[*tensor.Tensor]

func rotate(op fused.Rotary, in rotaryIn) *tensor.Tensor {
	x := in.X.Chunk(-1, 2)
	if op.Inverse {
		in.Sin = in.Sin.Neg()
	}
	return tensor.Cat(-1, x[0].Mul(in.Cos).Sub(x[1].Mul(in.Sin)), x[1].Mul(in.Cos).Add(x[0].Mul(in.Sin)))
}

var rotary = fused.DefineWithBackward(rotate, func(_ fused.Rotary, in rotaryIn, _, dy *tensor.Tensor) rotaryIn {
	x, g := in.X.Chunk(-1, 2), dy.Chunk(-1, 2)
	return rotaryIn{
		X:   rotaryGrad.Apply(fused.Rotary{Inverse: true}, rotaryIn{X: dy, Cos: in.Cos, Sin: in.Sin}),
		Cos: x[0].Mul(g[0]).Add(x[1].Mul(g[1])), Sin: x[0].Mul(g[1]).Sub(x[1].Mul(g[0])),
	}
})

var rotaryGrad = fused.Define(rotate)
