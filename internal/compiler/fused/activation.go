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

// GELUTanh is the tanh approximation of GELU.
type GELUTanh struct{}

// Name implements [Op].
func (GELUTanh) Name() string { return "gelu-tanh" }

// Signature implements [Op].
func (GELUTanh) Signature(inputs []Input) Signature {
	return Signature{Results: []Result{overwriting(inputs...).activation()}, Mixed: inputs, Cheap: true, FollowsProduct: true}
}

// GELUTanhGrad gives the gradient of GELUTanh's input.
type GELUTanhGrad struct{}

// GELUTanhGradIn is that input, and the gradient of the result.
type GELUTanhGradIn[T any] struct{ X, DY T }

// Name implements [Op].
func (GELUTanhGrad) Name() string { return "gelu-tanh-grad" }

// Signature implements [Op].
func (GELUTanhGrad) Signature(inputs []Input) Signature {
	return Signature{Results: []Result{overwriting(inputs...).activation()}, Mixed: inputs}
}
