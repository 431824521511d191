package fused

// A Window slides over images. Each pair is for the height and the width.
type Window struct{ Image, Size, Stride, Dilation, Padding [2]int }

// Places returns how many positions the window takes along an axis.
func (w Window) Places(axis int) int {
	return (w.Image[axis]+2*w.Padding[axis]-(w.Size[axis]-1)*w.Dilation[axis]-1)/w.Stride[axis] + 1
}

// OutputShape returns the shape that has one element for each place.
func (w Window) OutputShape(batch, channels int) []int {
	return []int{batch, channels, w.Places(0), w.Places(1)}
}

// InputShape returns the shape of the images.
func (w Window) InputShape(batch, channels int) []int {
	return []int{batch, channels, w.Image[0], w.Image[1]}
}
