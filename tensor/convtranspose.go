package tensor

import (
	"cmp"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// ConvTransposeConfig holds the options of a transposed convolution. All but
// OutputPadding belong to the convolution that it is the transpose of; see [ConvConfig].
type ConvTransposeConfig struct {
	Stride, Padding, Dilation []int
	Groups                    int
	// OutputPadding lengthens the end of each spatial axis of the result, by less than the stride.
	OutputPadding []int
}

func (c ConvTransposeConfig) forward() ConvConfig {
	return ConvConfig{Stride: c.Stride, Padding: c.Padding, Dilation: c.Dilation, Groups: c.Groups}
}

// ConvTranspose1d applies the transpose of a convolution to t, [batch, channels, length].
// The weight is [channels, filters/groups, size].
func (t *Tensor) ConvTranspose1d(weight Operand, config ConvTransposeConfig) *Tensor {
	return t.convTranspose("conv-transpose1d", 1, weight, config)
}

// ConvTranspose2d is ConvTranspose1d for [batch, channels, height, width].
func (t *Tensor) ConvTranspose2d(weight Operand, config ConvTransposeConfig) *Tensor {
	return t.convTranspose("conv-transpose2d", 2, weight, config)
}

// ConvTranspose3d is ConvTranspose1d for [batch, channels, depth, height, width].
func (t *Tensor) ConvTranspose3d(weight Operand, config ConvTransposeConfig) *Tensor {
	const op = "conv-transpose3d"
	u, w, sizes := t.checkTransposed(op, 3, weight, config)
	depth, plane := u.splitDepth(config.forward())
	// Each plane of t spreads to the planes under one window, and the planes are added where they overlap.
	planes := t.Transpose(1, 2).Flatten(0, 1).spreadTo(u, sizes[1:], w.Flatten(1, 2), plane)
	windows := planes.Reshape(t.Dim(0), t.Dim(2), planes.Dim(1)/w.Dim(2), w.Dim(2), sizes[1], sizes[2]).Permute(0, 2, 3, 1, 4, 5).FullPrecision()
	zeros := Full(windows.DType(), 0, t.Dim(0), windows.Dim(1), sizes[0]+2*depth.Padding[0], sizes[1], sizes[2])
	sums := apply(graph.Fold, []int{2, w.Dim(2), depth.Stride[0], depth.Dilation[0]}, zeros, windows)
	return sums.Narrow(2, depth.Padding[0], sizes[0]).CastLike(planes)
}

func (t *Tensor) convTranspose(op string, axes int, weight Operand, config ConvTransposeConfig) *Tensor {
	u, w, sizes := t.checkTransposed(op, axes, weight, config)
	return t.spreadTo(u, sizes, w, config.forward())
}

// spreadTo returns the gradient of a convolution's input, which has the given spatial sizes, if t is that of its result.
func (t *Tensor) spreadTo(u opCheck, sizes []int, w *Tensor, config ConvConfig) *Tensor {
	s, d := u.slide(sizes, w.shape()[2:], config), dtype.Promote(t.DType(), w.DType())
	in := convInputGradIn{Weight: w.Cast(d).withHeight(), DY: t.Cast(d).withHeight()}
	return call(convInputGrad, fused.ConvInputGrad{Window: s.Window, Groups: cmp.Or(config.Groups, 1)}, in).withRankOf(t)
}

// checkTransposed checks the operands of a transposed convolution, and returns the spatial sizes of its result.
func (t *Tensor) checkTransposed(op string, axes int, weight Operand, c ConvTransposeConfig) (u opCheck, w *Tensor, sizes []int) {
	u, w = t.checkConvRanks(op, axes, weight, c.Groups)
	u.needChannels(t, w.Dim(0))
	if layout.Size(t.shape()[2:]) == 0 || layout.Size(w.shape()[2:]) == 0 {
		u.fail("a spatial axis is empty")
	}
	stride, dilation := u.perAxis("stride", c.Stride, axes, 1), u.perAxis("dilation", c.Dilation, axes, 1)
	padding, extra := u.perAxis("padding", c.Padding, axes, 0), u.perAxis("output padding", c.OutputPadding, axes, 0)
	for i := range axes {
		size := (t.Dim(2+i)-1)*stride[i] + (w.Dim(2+i)-1)*dilation[i] + 1 + extra[i] - 2*padding[i]
		if extra[i] >= stride[i] {
			u.fail("output padding %d must be less than the stride, %d", extra[i], stride[i])
		}
		if size < 1 {
			u.fail("padding %d leaves nothing of axis %d", padding[i], 2+i)
		}
		sizes = append(sizes, size)
	}
	return u, w, sizes
}
