package cpu

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/plan"
	"github.com/scree-ml/scree/internal/random"
)

// Attention takes a block of queries at a time against the keys that they can
// see, so it keeps no matrix of all scores and skips the masked half.
const queryBlock = 48

// The operands that attention and its gradient share.
const (
	inQuery = iota
	inKey
	inValue
	inOffset
	inSeed
	inMask
)

var negativeInf = float32(math.Inf(-1))

type attention struct {
	*run
	step                   *plan.Step
	heads, group           int // group is how many heads share their keys
	queries, keys          int
	width, valueWidth      int
	scale, dropout, rescue float32 // rescue scales up the weights that dropout keeps
	causal                 bool
	offset                 int
	seed                   uint64
	totals                 []float32 // the log-sum-exp of each query
}

func newAttention(r *run, s *plan.Step, totals plan.Operand) *attention {
	q, k := s.In[inQuery].Shape, s.In[inKey].Shape
	offset := min(max(dense[int64](r, s.In[inOffset])[0], int64(-q[2])), int64(k[2]))
	return &attention{
		run: r, step: s, heads: q[1], group: q[1] / k[1], queries: q[2], keys: k[2],
		width: q[3], valueWidth: s.In[inValue].Shape[3],
		scale: float32(s.Settings[0]), causal: s.Settings[1] != 0,
		dropout: float32(s.Settings[2]), rescue: float32(1 / (1 - s.Settings[2])),
		offset: int(offset), seed: dense[uint64](r, s.In[inSeed])[0], totals: dense[float32](r, totals),
	}
}

// visible returns how many keys a query can see.
func (a *attention) visible(query int) int {
	if !a.causal {
		return a.keys
	}
	return min(max(query+a.offset+1, 0), a.keys)
}

// hide sets to -Inf the scores that the mask forbids. Heads count across the batch.
func (a *attention) hide(scores []float32, head, query, firstKey int) {
	mask := &a.step.In[inMask]
	if len(mask.Shape) == 0 {
		return
	}
	allowed, start := elements[uint8](a.run, *mask), mask.At((head*a.queries+query)*a.keys+firstKey)
	for key := range scores {
		if allowed[start+key*mask.Strides[3]] == 0 {
			scores[key] = negativeInf
		}
	}
}

var hidden = slices.Repeat([]float32{negativeInf}, 16)

// onlyFirst gives no weight to the scores from n on. It returns those that are
// still to be weighed, as whole vectors, which are faster than a partial one.
func onlyFirst(n int, scores []float32) []float32 {
	end := min((n+15)&^15, len(scores))
	copy(scores[n:end], hidden)
	clear(scores[end:])
	return scores[:end]
}

// keptFactors fills dst with what dropout multiplies a query's weights by.
func (a *attention) keptFactors(dst []float32, head, query, firstKey int) {
	first, rescue := (head*a.queries+query)*a.keys+firstKey, math.Float32bits(a.rescue)
	for key := range dst {
		dropped := int32(math.Float32bits(random.Float32(a.seed, first+key)-a.dropout)) >> 31
		dst[key] = math.Float32frombits(rescue &^ uint32(dropped))
	}
}

// A carver hands out consecutive parts of one scratch area.
type carver []float32

func (c *carver) take(n int) []float32 {
	part := (*c)[:n]
	*c = (*c)[pool.Ceil(n, 16)*16:]
	return part
}

func newCarver(w *pool.Worker, sizes ...int) carver {
	total := 0
	for _, n := range sizes {
		total += n + 16
	}
	return pool.Scratch[float32](w, pool.Own, total)
}

// multiply sets or adds to out the product of left with the start of right.
func (a *attention) multiply(w *pool.Worker, out, left gemm.Matrix, right gemm.Panels, accumulate bool) {
	block := gemm.Block{Out: out, Left: left, Right: right, Accumulate: accumulate}
	block.Run(a.simd, w)
}

// padded rounds a number of keys up to whole panels, which are faster to compute.
func (a *attention) padded(keys int) int { return (keys + a.simd.TileCols - 1) & -a.simd.TileCols }

// scoreStride avoids the powers of two, at which rows compete for cache sets.
func (a *attention) scoreStride() int { return a.padded(a.keys) | 16 }

func attentionKernel(s *plan.Step) kernel {
	return func(r *run) error {
		a := newAttention(r, s, s.Out[1])
		heads := s.In[inQuery].Shape[0] * a.heads
		blocks := pool.Ceil(a.queries, queryBlock)
		parts := min(pool.Ceil(3*r.Threads(), heads), blocks)
		r.Ranges(heads*parts, a.queries*a.visible(a.queries-1)*a.width/(4*parts), func(w *pool.Worker, lo, hi int) {
			for i := lo; i < hi; i++ {
				if a.queries == 1 {
					a.forwardOne(w, i)
				} else {
					a.forward(w, i/parts, i%parts, parts)
				}
			}
		})
		return nil
	}
}

// weigh turns a query's scores into weights, yet to be multiplied by the factor
// that it returns, and records their log-sum-exp.
func (a *attention) weigh(scores, spare []float32, head, query int) (factor float32) {
	k, n, total := a.simd, a.visible(query), &a.totals[head*a.queries+query]
	a.hide(scores[:n], head, query, 0)
	scores = onlyFirst(n, scores)
	largest := k.Largest(scores)
	if largest == negativeInf {
		largest = 0
	}
	sum := k.ExpSum(scores, scores, largest, a.scale, 1)
	if sum == 0 { // nothing to attend to
		*total = 0
		return 0
	}
	*total = float32(float64(largest)*float64(a.scale) + math.Log(float64(sum)))
	if a.dropout > 0 {
		a.keptFactors(spare[:n], head, query, 0)
		k.Mul(scores[:n], scores, spare)
	}
	return 1 / sum
}

// forward computes one head's blocks part, part+parts, and so on.
func (a *attention) forward(w *pool.Worker, head, part, parts int) {
	k, in := a.simd, a.step.In
	q, out := matrix(a.run, in[inQuery], head), matrix(a.run, a.step.Out[0], head)
	keys, stride := max(a.visible(a.queries-1), 1), a.scoreStride()
	keySize, valueSize := gemm.PanelsSize(k, a.width, keys), gemm.PanelsSize(k, keys, a.valueWidth)
	scratch := newCarver(w, keySize, valueSize, queryBlock*stride, keys)
	keysT := gemm.PackRight(k, scratch.take(keySize), matrix(a.run, in[inKey], head/a.group).Part(0, 0, keys, a.width).T())
	values := gemm.PackRight(k, scratch.take(valueSize), matrix(a.run, in[inValue], head/a.group).Part(0, 0, keys, a.valueWidth))
	scores, spare := gemm.Dense(scratch.take(queryBlock*stride), queryBlock, stride), scratch.take(keys)

	for first := part * queryBlock; first < a.queries; first += parts * queryBlock {
		rows := min(queryBlock, a.queries-first)
		seen := max(a.visible(first+rows-1), 1)
		a.multiply(w, scores.Part(0, 0, rows, a.padded(seen)), q.Part(first, 0, rows, a.width), keysT, false)
		var factors [queryBlock]float32
		for i := range rows {
			factors[i] = a.weigh(scores.Row(i)[:a.padded(seen)], spare, head, first+i)
		}
		a.multiply(w, out.Part(first, 0, rows, a.valueWidth), scores.Part(0, 0, rows, seen), values, false)
		for i, factor := range factors[:rows] {
			k.Affine(out.Row(first+i), out.Row(first+i), factor, 0)
		}
	}
}

// forwardOne serves generation, where packing the keys would cost more than using them.
func (a *attention) forwardOne(w *pool.Worker, head int) {
	k, in := a.simd, a.step.In
	q, out := matrix(a.run, in[inQuery], head), matrix(a.run, a.step.Out[0], head)
	keys, values := matrix(a.run, in[inKey], head/a.group), matrix(a.run, in[inValue], head/a.group)
	scratch := newCarver(w, a.keys, a.keys)
	scores, query, result := scratch.take(a.visible(0)), q.Row(0), out.Row(0)
	for i := range scores {
		scores[i] = k.Dot(query, keys.Row(i))
	}
	factor := a.weigh(scores, scratch, head, 0)
	clear(result)
	for i, weight := range scores {
		k.AddScaled(result, values.Row(i), weight*factor)
	}
}
