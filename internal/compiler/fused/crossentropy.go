package fused

// CrossEntropy is -log softmax(logits)[target] along the last axis, and 0 for an ignored target.
type CrossEntropy struct{ Ignored int }

// CrossEntropyIn is the inputs of CrossEntropy. The targets are Int64.
type CrossEntropyIn[T any] struct{ Logits, Targets T }

// CrossEntropyOut has one element of each result for each target.
type CrossEntropyOut[T any] struct{ Losses, LogSumExp T }

// Name implements [Op].
func (CrossEntropy) Name() string { return "cross-entropy" }

// Signature implements [Op].
func (CrossEntropy) Signature(inputs []Input) Signature {
	in := Named[CrossEntropyIn[Input]](inputs)
	perTarget := statistic(in.Logits, in.Targets.Shape)
	return Signature{Results: List[Result](CrossEntropyOut[Result]{Losses: perTarget, LogSumExp: perTarget}), Mixed: []Input{in.Logits}, CanFail: true}
}

// CrossEntropyGrad gives the gradient of the logits. Its targets have passed CrossEntropy.
type CrossEntropyGrad CrossEntropy

// CrossEntropyGradIn is what CrossEntropy took and gave, and the gradient of its losses.
type CrossEntropyGradIn[T any] struct {
	CrossEntropyIn[T]
	LogSumExp, DLosses T
}

// Name implements [Op].
func (CrossEntropyGrad) Name() string { return "cross-entropy-grad" }

// Signature implements [Op].
func (CrossEntropyGrad) Signature(inputs []Input) Signature {
	logits := Named[CrossEntropyGradIn[Input]](inputs).Logits
	return Signature{Results: []Result{overwriting(logits).activation()}, Mixed: []Input{logits}}
}
