package fused

// Conv is the cross-correlation of images with filters.
type Conv struct {
	Window
	Groups int
}

// ConvIn is the inputs of Conv.
type ConvIn[T any] struct {
	X      T // [batch, channels, height, width]
	Weight T // [filters, channels/groups, height, width]
}

// only returns a signature with one result.
func only(like Input, shape []int, batched ...Input) Signature {
	return Signature{Results: []Result{shaped(like, shape...)}, Batched: batched}
}

// Name implements [Op].
func (Conv) Name() string { return "conv" }

// Signature implements [Op].
func (c Conv) Signature(inputs []Input) Signature {
	in := Named[ConvIn[Input]](inputs)
	return only(in.X, c.OutputShape(in.X.Shape[0], in.Weight.Shape[0]), in.X)
}

// ConvInputGrad gives the gradient of Conv's images.
type ConvInputGrad Conv

// ConvInputGradIn is the filters, and the gradient of Conv's result.
type ConvInputGradIn[T any] struct{ Weight, DY T }

// Name implements [Op].
func (ConvInputGrad) Name() string { return "conv-input-grad" }

// Signature implements [Op].
func (c ConvInputGrad) Signature(inputs []Input) Signature {
	in := Named[ConvInputGradIn[Input]](inputs)
	return only(in.DY, c.InputShape(in.DY.Shape[0], in.Weight.Shape[1]*c.Groups), in.DY)
}

// ConvWeightGrad gives the gradient of Conv's filters.
type ConvWeightGrad Conv

// ConvWeightGradIn is the images, and the gradient of Conv's result.
type ConvWeightGradIn[T any] struct{ X, DY T }

// Name implements [Op].
func (ConvWeightGrad) Name() string { return "conv-weight-grad" }

// Signature implements [Op].
func (c ConvWeightGrad) Signature(inputs []Input) Signature {
	in := Named[ConvWeightGradIn[Input]](inputs)
	return only(in.DY, []int{in.DY.Shape[1], in.X.Shape[1] / c.Groups, c.Size[0], c.Size[1]})
}
