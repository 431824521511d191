package graph

// A Window is the settings of the composites that slide one over images. Each
// pair is for the height and the width.
type Window struct{ Image, Size, Stride, Dilation, Padding [2]int }

func (w *Window) fields() []*[2]int {
	return []*[2]int{&w.Image, &w.Size, &w.Stride, &w.Dilation, &w.Padding}
}

// Settings encodes w.
func (w Window) Settings() (settings []float64) {
	for _, pair := range w.fields() {
		settings = append(settings, float64(pair[0]), float64(pair[1]))
	}
	return settings
}

// WindowOf decodes the start of settings.
func WindowOf(settings []float64) (w Window) {
	for i, pair := range w.fields() {
		*pair = [2]int{int(settings[2*i]), int(settings[2*i+1])}
	}
	return w
}

// Places returns how many positions the window takes along an axis.
func (w Window) Places(axis int) int {
	return (w.Image[axis]+2*w.Padding[axis]-(w.Size[axis]-1)*w.Dilation[axis]-1)/w.Stride[axis] + 1
}
