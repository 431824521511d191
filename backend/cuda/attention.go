package cuda

import (
	"fmt"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/plan"
)

// These agree with attention.cu.
const (
	tile, tilePadding = 64, 8
	attentionThreads  = 4 * warp
	maxTileWidth      = 128 // wider results would not fit the registers
)

func tileWidth(q, v []int) int { return ceil(max(q[3], v[3]), 16) * 16 }

// attentionShared returns the bytes of the square and that many tiles.
func (d *device) attentionShared(width, tiles int) int {
	return tile * (tile + tilePadding + tiles*(width+tilePadding)) * d.MatMulType().Size()
}

func (b *builder) attentionFunction(s *plan.Step, name string, tiles int) *function {
	width := tileWidth(s.In[0].Shape, s.In[2].Shape)
	f := &function{name: name, source: kernels.Source("attention.cu",
		kernels.Type("Element", b.device.MatMulType()), kernels.Macro("WIDTH", fmt.Sprint(width)),
		kernels.Macro("MASKED", fmt.Sprint(len(s.In[5].Shape) > 0)), kernels.Macro("DROPPING", fmt.Sprint(s.Settings[2] > 0)))}
	if tiles > 0 {
		f.shared = b.device.attentionShared(width, tiles)
	}
	return f
}

// heads returns the parameters of the kernels' Heads.
func heads(o plan.Operand) []any {
	return []any{o, o.Strides[0], o.Strides[1], o.Strides[2], o.Shape[1], o.Shape[2], o.Shape[3]}
}

// problem returns the parameters of the kernels' Problem.
func (b *builder) problem(s *plan.Step) []any {
	offset, key, mask := s.In[3], s.In[4], s.In[5]
	scale, causal, dropout := s.Settings[0], s.Settings[1] != 0, s.Settings[2]
	return []any{heads(s.In[0]), heads(s.In[1]), heads(s.In[2]), offset, key, b.view(mask), causal, scale, dropout}
}

// tilesOf counts the tiles of rows in all of an operand's heads.
func tilesOf(o plan.Operand) int { return o.Shape[0] * o.Shape[1] * ceil(o.Shape[2], tile) }

func (b *builder) attention(s *plan.Step) {
	b.emit(b.launch(b.attentionFunction(s, "attention", 3), tilesOf(s.In[0]), attentionThreads, b.problem(s), heads(s.Out[0]), s.Out[1]))
}

func (b *builder) attentionGrad(s *plan.Step) {
	y, totals, dy := heads(s.In[6]), s.In[7], heads(s.In[8])
	means := b.scratch(dtype.Float32, totals.Size())
	b.each(b.attentionFunction(s, "attention_means", 0), means.Size()*warp, means, y, dy, means.Size())
	b.emit(b.launch(b.attentionFunction(s, "attention_dq", 4), tilesOf(s.In[0]), attentionThreads,
		b.problem(s), heads(s.Out[0]), dy, totals, means))
	b.emit(b.launch(b.attentionFunction(s, "attention_dkv", 4), tilesOf(s.In[1]), attentionThreads,
		b.problem(s), heads(s.Out[1]), heads(s.Out[2]), dy, totals, means))
}
