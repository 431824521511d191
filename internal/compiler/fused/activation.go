package fused

// A Pointwise is a function of its first input, element by element. No device has
// a kernel for one: its definition fuses with its neighbours. It is an operation
// so that it can have a backward pass of its own.
type Pointwise struct{ Function string }

// Name implements [Op].
func (p Pointwise) Name() string { return p.Function }

// Signature implements [Op].
func (Pointwise) Signature(inputs []Input) Signature {
	return Signature{Results: []Result{{Type: inputs[0].Type}}}
}

// GELU is x·Φ(x), or its approximation by tanh.
type GELU struct{ Tanh bool }

// Name implements [Op].
func (GELU) Name() string { return "gelu" }

// Signature implements [Op].
func (GELU) Signature(inputs []Input) Signature {
	return Signature{Results: []Result{overwriting(inputs...).activation()}, Mixed: inputs, Cheap: true, FollowsProduct: true}
}

// GELUGrad gives the gradient of GELU's input.
type GELUGrad GELU

// GELUGradIn is that input, and the gradient of the result.
type GELUGradIn[T any] struct{ X, DY T }

// Name implements [Op].
func (GELUGrad) Name() string { return "gelu-grad" }

// Signature implements [Op].
func (GELUGrad) Signature(inputs []Input) Signature {
	return Signature{Results: []Result{overwriting(inputs...).activation()}, Mixed: inputs}
}
