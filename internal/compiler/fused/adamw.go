package fused

// AdamW is one update of a parameter and its moments.
type AdamW struct{}

// AdamWState is a parameter and its first and second moments: what AdamW takes and gives.
type AdamWState[T any] struct{ Param, M, V T }

// AdamWIn is the inputs of AdamW. Its coefficients are operands and not
// attributes, since they change at every step.
type AdamWIn[T any] struct {
	AdamWState[T]
	Grad, GradScale T
	Decay           T // 1 - learning rate·weight decay
	OneMinusBeta1   T
	Beta2           T
	OneMinusBeta2   T
	StepSize        T // the learning rate over the first moment's bias correction
	Debias          T // the second moment's bias correction, to the power -½
	Eps             T
}

// Name implements [Op].
func (AdamW) Name() string { return "adamw" }

// Signature implements [Op].
func (AdamW) Signature(inputs []Input) Signature {
	in := Named[AdamWIn[Input]](inputs)
	return Signature{Results: List[Result](AdamWState[Result]{overwriting(in.Param), overwriting(in.M), overwriting(in.V)})}
}
