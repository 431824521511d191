package kernels

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// maxConvSize keeps every index and place of conv.cu within an int.
const maxConvSize = 1 << 30

// convFits reports whether the kernels can take these inputs.
func (g GPU) convFits(op fused.Op, inputs []graph.Type) bool {
	result := op.Signature([]fused.Input{{Type: inputs[0]}, {Type: inputs[1], Index: 1}}).Results[0]
	largest := max(layout.Size(inputs[0].Shape), layout.Size(inputs[1].Shape), layout.Size(result.Shape))
	var w fused.Window
	switch op := op.(type) {
	case fused.Conv:
		w = op.Window
	case fused.ConvInputGrad:
		w = op.Window
	case fused.ConvWeightGrad:
		w = op.Window
	}
	reach := slices.Max(slices.Concat(w.Padding[:], w.Stride[:], w.Dilation[:]))
	return largest <= maxConvSize && reach <= 1<<16 && (!g.BFloat16 || g.TensorCores() != NoTensorCores)
}

// An axis and a convMatrix are the Axis and the Matrix of conv.cu.
type axis struct {
	planes, planeStride int
	grid, first, step   [2]int
}

type convMatrix struct {
	data          operand // [planes, channels, height, width]
	groupStride   int
	strides       [2]int // or zeros
	rows, columns axis
}

func (a axis) count() int { return a.planes * a.grid[0] * a.grid[1] }

func (a axis) params() []any {
	return []any{a.count(), a.planeStride, a.grid[0], a.grid[1], a.first[0], a.step[0], a.first[1], a.step[1]}
}

func (m convMatrix) params() []any {
	return []any{m.data, m.groupStride, m.data.Shape[2], m.data.Shape[3], max(m.strides[0], 1), max(m.strides[1], 1), m.rows.params(), m.columns.params()}
}

var ones = [2]int{1, 1}

func planeSize(o operand) int { return o.Shape[2] * o.Shape[3] }

// channels goes over the first count indices of one of the first two axes of o, and points over every point of their planes too.
func channels(o operand, along, count int) axis {
	return axis{planes: count, planeStride: layout.Size(o.Shape[along+1:]), grid: ones}
}

func points(o operand, along, count int) axis {
	a := channels(o, along, count)
	a.grid, a.step = [2]int(o.Shape[2:]), ones
	return a
}

// byChannel is a group of some images as [channels, the pixels of all the images].
func byChannel(images operand, groups int) convMatrix {
	count := images.Shape[1] / groups
	return convMatrix{data: images, groupStride: count * planeSize(images), rows: channels(images, 1, count), columns: points(images, 0, images.Shape[0])}
}

// byFilter is a group of the filters as [filters, channels and taps].
func byFilter(weight operand, groups int) convMatrix {
	count := weight.Shape[0] / groups
	return convMatrix{data: weight, groupStride: weight.Size() / groups, rows: channels(weight, 0, count), columns: points(weight, 1, weight.Shape[1])}
}

// windows is a group of some images as [the window's places in all the images, channels and taps].
func windows(images operand, c fused.Conv) convMatrix {
	m := byChannel(images, c.Groups)
	m.rows, m.columns = m.columns, m.rows
	m.rows.grid, m.rows.first, m.rows.step = [2]int{c.Places(0), c.Places(1)}, [2]int{-c.Padding[0], -c.Padding[1]}, c.Stride
	m.columns.grid, m.columns.step = c.Size, c.Dilation
	return m
}

func (b *builder) conv(op fused.Conv, in fused.ConvIn[operand], y operand) {
	b.convolve("conv", op.Groups, byChannel(y, op.Groups), byFilter(in.Weight, op.Groups), windows(in.X, op), true)
}

// convInputGrad takes, for each pixel and tap, the place whose window has that tap on that pixel.
func (b *builder) convInputGrad(op fused.ConvInputGrad, in fused.ConvInputGradIn[operand], dx operand) {
	filters, dy := byFilter(in.Weight, op.Groups), windows(in.DY, fused.Conv(op))
	filters.rows, filters.columns = channels(in.Weight, 1, in.Weight.Shape[1]), points(in.Weight, 0, in.Weight.Shape[0]/op.Groups)
	dy.rows.grid, dy.rows.first, dy.rows.step = op.Image, op.Padding, ones
	dy.columns.step, dy.strides = [2]int{-op.Dilation[0], -op.Dilation[1]}, op.Stride
	b.convolve("conv_dx", op.Groups, byChannel(dx, op.Groups), filters, dy, true)
}

func (b *builder) convWeightGrad(op fused.ConvWeightGrad, in fused.ConvWeightGradIn[operand], dweight operand) {
	x := windows(in.X, fused.Conv(op))
	x.rows, x.columns = x.columns, x.rows
	b.convolve("conv_dw", op.Groups, byFilter(dweight, op.Groups), byChannel(in.DY, op.Groups), x, false)
}

// convolve stores left·rightᵀ. A result that is too small to fill the GPU is made in parts, which are then added in a fixed order.
func (b *builder) convolve(name string, groups int, out, left, right convMatrix, pixelsAreRows bool) {
	const fewRows, leastDepth = 8, 4 * tile
	rows, cols, depth := left.rows.count(), right.rows.count(), left.columns.count()
	tiled, element, products := rows >= fewRows, dtype.Float32, "tile_float.cu"
	if b.gpu.BFloat16 {
		element, products = dtype.BFloat16, "tile_half.cu"
	}
	k := newKernel("conv", "tile.cu "+products+" conv.cu", typedef("Element", element), macro("DEPTH", tile), macro("WIDTH", tile),
		macro("ALIGNED", false), macro("WHOLE", true), macro("WARP_GROUPS", b.gpu.BFloat16 && b.gpu.TensorCores() == ByWarpGroup),
		macro("TILED", tiled), macro("STRIDED", max(right.strides[0], right.strides[1]) > 1), macro("PIXELS_ARE_ROWS", pixelsAreRows && tiled))
	blocks := ceil(groups*rows*cols, groupThreads)
	if tiled {
		const placeBytes = 12
		blocks, k.Shared = groups*ceil(rows, tile)*ceil(cols, tile), 2*tile*((tile+tilePadding)*element.Size()+2*placeBytes)
	}
	each := roundUp(max(ceil(depth, ceil(4*b.gpu.Multiprocessors, blocks)), leastDepth), tile)
	result, parts := out.data, ceil(depth, each)
	if parts > 1 {
		out.data = b.scratch(dtype.Float32, layout.With(result.Shape, 0, parts*result.Shape[0])...)
	}
	l := b.launch(k, blocks*parts, groupThreads, out.params(), left.params(), right.params(), groups, parts, each, result.Size())
	l.Name, l.FLOPs = name, 2*groups*rows*cols*depth
	if parts > 1 {
		b.sumRows(reshaped(result, result.Size()), reshaped(out.data, parts, result.Size()))
	}
}
