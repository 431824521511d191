package fused

// Softmax is the softmax along the last axis, or its logarithm.
type Softmax struct{ Log bool }

// Name implements [Op].
func (s Softmax) Name() string {
	if s.Log {
		return "log-softmax"
	}
	return "softmax"
}

// Signature implements [Op].
func (Softmax) Signature(inputs []Input) Signature {
	return Signature{Results: []Result{overwriting(inputs...)}}
}
