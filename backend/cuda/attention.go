package cuda

import (
	"fmt"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/fused"
	"github.com/scree-ml/scree/internal/graph"
)

// These agree with attention.cu.
const (
	tile, tilePadding = 64, 8
	attentionThreads  = 4 * warp
	maxTileWidth      = 128 // wider results would not fit the registers
)

func isAttention(op fused.Op) bool {
	switch op.(type) {
	case fused.Attention, fused.AttentionGrad:
		return true
	}
	return false
}

func tileWidth(q, v []int) int { return ceil(max(q[3], v[3]), 16) * 16 }

// attentionFits reports whether the heads are narrow enough for the kernels.
func (d *device) attentionFits(inputs []graph.Type) bool {
	var in fused.AttentionIn[graph.Type]
	in = fused.Named[fused.AttentionIn[graph.Type]](inputs[:len(fused.List[graph.Type](in))]) // the gradient's inputs start with these
	width := tileWidth(in.Q.Shape, in.V.Shape)
	return width <= maxTileWidth && d.attentionShared(width, 4) <= d.sharedMemory
}

// attentionShared returns the bytes of the square and that many tiles.
func (d *device) attentionShared(width, tiles int) int {
	return tile * (tile + tilePadding + tiles*(width+tilePadding)) * d.MatMulType().Size()
}

func (b *builder) attentionFunction(op fused.Attention, in fused.AttentionIn[operand], name string, tiles int) *function {
	width := tileWidth(in.Q.Shape, in.V.Shape)
	flag := func(name string, on bool) string { return kernels.Macro(name, fmt.Sprint(on)) }
	f := &function{name: name, source: kernels.Source("attention.cu",
		kernels.Type("Element", b.device.MatMulType()), kernels.Macro("WIDTH", fmt.Sprint(width)),
		flag("MASKED", !in.Mask.Absent()), flag("BIASED", !in.Bias.Absent()), flag("SEGMENTED", !in.Segments.Absent()),
		flag("CAPPED", op.SoftCap > 0), flag("DROPPING", op.Dropout > 0))}
	if tiles > 0 {
		f.shared = b.device.attentionShared(width, tiles)
	}
	return f
}

// heads returns the parameters of the kernels' Heads.
func heads(o operand) []any {
	return []any{o, o.Strides[0], o.Strides[1], o.Strides[2], o.Shape[1], o.Shape[2], o.Shape[3]}
}

// problem returns the parameters of the kernels' Problem.
func (b *builder) problem(op fused.Attention, in fused.AttentionIn[operand]) []any {
	return []any{
		heads(in.Q), heads(in.K), heads(in.V), in.Offset, in.Seed, b.view(in.Mask), b.view(in.Bias), in.Segments,
		op.Causal, op.Window, op.Scale, op.SoftCap, op.Dropout,
	}
}

// tilesOf counts the tiles of rows in all of an operand's heads.
func tilesOf(o operand) int { return o.Shape[0] * o.Shape[1] * ceil(o.Shape[2], tile) }

func (b *builder) attention(op fused.Attention, in fused.AttentionIn[operand], out fused.AttentionOut[operand]) {
	b.emit(b.launch(b.attentionFunction(op, in, "attention", 3), tilesOf(in.Q), attentionThreads, b.problem(op, in), heads(out.Y), out.LogSumExp))
}

func (b *builder) attentionGrad(grad fused.AttentionGrad, in fused.AttentionGradIn[operand], out fused.AttentionGradOut[operand]) {
	op := fused.Attention(grad)
	function := func(name string, tiles int) *function { return b.attentionFunction(op, in.AttentionIn, name, tiles) }
	problem, dy, means := b.problem(op, in.AttentionIn), heads(in.DY), b.scratch(dtype.Float32, in.LogSumExp.Size())
	if !out.DBias.Absent() { // for the tiles that are skipped
		b.each(function("attention_clear", 0), out.DBias.Size(), out.DBias, out.DBias.Size())
	}
	b.each(function("attention_means", 0), means.Size()*warp, means, heads(in.Y), dy, means.Size())
	b.emit(b.launch(function("attention_dq", 4), tilesOf(in.Q), attentionThreads, problem, heads(out.DQ), out.DBias, dy, in.LogSumExp, means))
	b.emit(b.launch(function("attention_dkv", 4), tilesOf(in.K), attentionThreads, problem, heads(out.DK), heads(out.DV), dy, in.LogSumExp, means))
}
