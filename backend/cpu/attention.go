package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// Attention takes a block of queries at a time against the keys that they can
// see, so it keeps no matrix of all scores and skips what is masked. The block is the
// inner dimension of the keys' gradients, so for pairs it is a whole number of their tiles,
// and for int16 it is long enough to repay the scales.
const queryBlock, pairQueryBlock, int16QueryBlock = 48, 64, 144

// attention is what the forward and backward kernels share.
type attention struct {
	*run
	fused.Attention
	in                fused.AttentionIn[operand]
	out               fused.AttentionOut[operand]
	heads, group      int // group is how many heads share their keys
	queries, keys     int
	width, valueWidth int
	offset            int
	seed              uint64
	softmaxScale      float32 // what adjustScores leaves for the exponential to multiply by
	logSumExp         []float32
	sequences         []sequence
	precision         gemm.Precision
	block             int     // how many queries
	pages             []int64 // that hold the keys of its one sequence, or nil
}

// attentionFor sets what follows from the operands' shapes.
func (r *run) attentionFor(op fused.Attention, in fused.AttentionIn[operand]) *attention {
	q, k := in.Q.Shape, in.K.Shape
	a := &attention{
		run: r, Attention: op, in: in, heads: q[1], group: q[1] / k[1], queries: q[2], keys: k[2], width: q[3], valueWidth: in.V.Shape[3],
		softmaxScale: float32(op.Scale),
	}
	a.precision, a.block = r.device.precision, queryBlock
	if !a.suitsInt16() {
		a.precision.Int16 = nil
	}
	switch {
	case a.precision.Int16 != nil:
		a.block = int16QueryBlock
	case a.precision.Floats.Operands == simd.Pairs:
		a.block = pairQueryBlock
	}
	if op.SoftCap > 0 || a.hasBias() {
		a.softmaxScale = 1
	}
	return a
}

func newAttention(r *run, op fused.Attention, in fused.AttentionIn[operand], out fused.AttentionOut[operand]) *attention {
	a := r.attentionFor(op, in)
	a.out, a.offset, a.logSumExp = out, int(dense[int64](r, in.Offset)[0]), r.floats(out.LogSumExp)
	if op.Dropout > 0 {
		a.seed = dense[uint64](r, in.Seed)[0]
	}
	a.sequences = a.findSequences()
	return a
}

// suitsInt16 is false if any key is hidden from a query of its sequence. Neighbouring
// values share a scale, so a hidden one would change how the visible ones are rounded.
func (a *attention) suitsInt16() bool {
	const leastWidth = 64
	hidesKeys := a.Causal || a.Window > 0 || !a.in.Mask.Absent() || !a.in.Bias.Absent()
	return !hidesKeys && min(a.width, a.valueWidth) >= leastWidth
}

// precisionOf leaves a sequence in float32 if it is too short to repay the rounding.
func (a *attention) precisionOf(s *sequence) gemm.Precision {
	const leastLength = 256
	if min(s.queries.len(), s.keys.len()) < leastLength {
		return gemm.Precision{Floats: a.precision.Floats}
	}
	return a.precision
}

func (a *attention) hasBias() bool { return !a.in.Bias.Absent() || !a.in.Distances.Absent() }

// multiplyAdds returns about how many one head's scores take, for a sequence of the mean cost.
func (a *attention) multiplyAdds() int {
	scores := 0
	for _, s := range a.sequences {
		scores += s.queries.len() * s.keys.len()
	}
	return scores * a.width / len(a.sequences)
}

// rows returns some positions of one head of an operand. Heads count across the batch.
func (a *attention) rows(o operand, head int, positions span) gemm.Matrix {
	return matrix(a.run, o, head).Part(positions.first, 0, positions.len(), lastAxis(o))
}

// sumsFor returns where a block of results is computed before it is stored: in place, or in spare if it is of a half type.
func sumsFor(results gemm.Matrix, spare []float32) gemm.Matrix {
	if results.Half == nil {
		return results
	}
	return gemm.Dense(spare, results.Rows, results.Cols)
}

// padded rounds a number of keys up to whole vectors, which are faster to compute.
func (a *attention) padded(keys int) int {
	lanes := a.precision.Floats.Lanes
	return (keys + lanes - 1) & -lanes
}

// scoreStride avoids the powers of two, at which rows compete for cache sets.
func (a *attention) scoreStride(keys int) int { return a.padded(keys) | 16 }

// queriesFrom returns the queries of a sequence's block that starts at first.
func (a *attention) queriesFrom(s *sequence, first int) span {
	return span{first, min(first+a.block, s.queries.end)}
}

func attentionForward(r *run, op fused.Attention, in fused.AttentionIn[operand], out fused.AttentionOut[operand]) {
	a := newAttention(r, op, in, out)
	heads := len(a.sequences) * a.heads
	parts := min(pool.Ceil(3*r.Threads(), heads), pool.Ceil(a.queries, a.block))
	r.Ranges(heads*parts, a.multiplyAdds()/(4*parts), func(w *pool.Worker, lo, hi int) {
		for i := lo; i < hi; i++ {
			s, part := &a.sequences[i/parts/a.heads], i%parts
			head := s.batch*a.heads + i/parts%a.heads
			switch {
			case part*a.block >= s.queries.len():
			case s.queries.len() == 1 && s.prefix == nil:
				a.forwardOne(w, s, head)
			default:
				a.forward(w, s, head, part, parts)
			}
		}
	})
}

// A weightRun is a query's scores, and then its weights, for some keys.
type weightRun struct {
	weights []float32
	keys    span
}

// softmaxRow exponentiates a query's scores in place, applies dropout, records their
// log-sum-exp, and returns 1/sum.
func (a *attention) softmaxRow(runs []weightRun, spare []float32, head, query int) float32 {
	k, largest, sum := a.simd, negativeInf, float32(0)
	for _, run := range runs {
		largest = max(largest, k.Largest(run.weights))
	}
	if largest == negativeInf {
		largest = 0
	}
	for _, run := range runs {
		sum += k.ExpSum(run.weights, run.weights, largest, a.softmaxScale, 1)
		if a.Dropout > 0 {
			k.Mul(run.weights[:run.keys.len()], run.weights, a.dropoutFactors(spare, head, query, run.keys))
		}
	}
	logSumExp := &a.logSumExp[head*a.queries+query]
	if sum == 0 { // nothing to attend to
		*logSumExp = 0
		return 0
	}
	*logSumExp = float32(float64(largest)*float64(a.softmaxScale) + math.Log(float64(sum)))
	return 1 / sum
}

// forward computes the blocks part, part+parts, and so on, of one head of a sequence.
func (a *attention) forward(w *pool.Worker, s *sequence, head, part, parts int) {
	precision, count := a.precisionOf(s), s.keys.len()
	keySize, valueSize, stride := precision.SmallSize(a.width, count), precision.SmallSize(count, a.valueWidth), a.scoreStride(count)
	scratch := newScratchArea(w, keySize, valueSize, a.block*stride, count, a.block*a.valueWidth)
	keysT := precision.PackSmall(w, scratch.take(keySize), a.keyRows(w, a.in.K, head/a.group, s, s.keys).T())
	values := precision.PackSmall(w, scratch.take(valueSize), a.keyRows(w, a.in.V, head/a.group, s, s.keys))
	scores, spare := gemm.Dense(scratch.take(a.block*stride), a.block, stride), scratch.take(count)
	spareY := scratch.take(a.block * a.valueWidth)

	runs, weightRuns := make([]span, 0, 4), make([]weightRun, 0, 4)
	for first := s.queries.first + part*a.block; first < s.queries.end; first += parts * a.block {
		queries := a.queriesFrom(s, first)
		q, stored := a.rows(a.in.Q, head, queries), a.rows(a.out.Y, head, queries)
		y := sumsFor(stored, spareY)
		runs = a.liveKeys(runs[:0], head, queries, s.keys)
		for _, run := range runs {
			keysT.FromCol(run.first-s.keys.first).Multiply(w, scores.Part(0, run.first-runs[0].first, q.Rows, a.padded(run.len())), q, false)
		}
		var factors [max(queryBlock, pairQueryBlock, int16QueryBlock)]float32
		for i := range q.Rows {
			weightRuns = weightRuns[:0]
			for _, run := range runs {
				weights, keys := a.adjustScores(scores.Row(i)[run.first-runs[0].first:][:a.padded(run.len())], spare, spare, head, first+i, run)
				weightRuns = append(weightRuns, weightRun{weights, keys})
			}
			factors[i] = a.softmaxRow(weightRuns, spare, head, first+i)
		}
		for i, run := range runs {
			values.FromRow(run.first-s.keys.first).Multiply(w, y, scores.Part(0, run.first-runs[0].first, q.Rows, run.len()), i > 0)
		}
		for i, factor := range factors[:q.Rows] {
			if len(runs) == 0 {
				clear(y.Row(i))
			}
			a.simd.Affine(y.Row(i), y.Row(i), factor, 0)
			stored.Store(i, y.Row(i))
		}
	}
}

// forwardOne serves a single query, as in generation, where packing the keys would cost more than using them.
func (a *attention) forwardOne(w *pool.Worker, s *sequence, head int) {
	k, count, query := a.simd, s.keys.len(), s.queries.first
	queries, results := a.rows(a.in.Q, head, s.queries), a.rows(a.out.Y, head, s.queries)
	keys, values := a.rows(a.in.K, head/a.group, s.keys), a.rows(a.in.V, head/a.group, s.keys)
	widest := max(a.width, a.valueWidth)
	scratch := newScratchArea(w, count, count, widest, widest, widest)
	scores, spare, spareRow := scratch.take(count), scratch.take(count), scratch.take(widest)
	q, y := queries.Load(0, scratch.take(widest)), results.Target(0, scratch.take(widest))
	gemm.DotEachRow(k, scores, q, keys, spareRow)
	weights, _ := a.adjustScores(scores, spare, spare, head, query, s.keys)
	factor := a.softmaxRow([]weightRun{{weights, s.keys}}, spare, head, query)
	gemm.SumWeightedRows(k, y, weights[:count], values, spareRow)
	k.Affine(y, y, factor, 0)
	results.Store(0, y)
}
