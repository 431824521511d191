package fused

// Rotary turns each pair of a head's elements, one from each half, by an
// angle or by its opposite.
type Rotary struct{ Inverse bool }

// RotaryIn is the inputs of Rotary.
type RotaryIn[T any] struct {
	X        T // [batch, heads, positions, width]
	Cos, Sin T // [batch, heads, positions, width/2]
}

// Name implements [Op].
func (Rotary) Name() string { return "rotary" }

// Signature implements [Op].
func (Rotary) Signature(inputs []Input) Signature {
	x := Named[RotaryIn[Input]](inputs).X
	y := overwriting(x).activation()
	y.Order = byPosition
	return Signature{Results: []Result{y}, Rows: inputs, Mixed: []Input{x}}
}
