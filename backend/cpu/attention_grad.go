package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

type attentionGrad struct {
	*attention
	dy    operand
	grads fused.AttentionGradOut[operand]
}

// A gradTask is part of the gradients for the heads of one sequence that share their keys.
type gradTask struct {
	*sequence
	keyHead     int         // counted across the batch
	ownKeys     span        // the keys of the sequence that it takes
	part, parts int         // it takes the blocks of queries part, part+parts, and so on
	forQ, forKV bool        // which gradients it makes; the bias's goes with Q's
	shared      gemm.Matrix // the gradients of its prefix's keys and values, side by side
}

// tasks gives a task all that uses one head's keys, so that no two add to one
// gradient. If that leaves threads idle, the queries' gradient is split by queries
// and the others by keys, which computes the weights twice but changes no bits.
func (a attentionGrad) tasks() (tasks []gradTask) {
	keyHeads := a.heads / a.group
	whole := len(a.sequences) * keyHeads
	for i := range whole {
		s := &a.sequences[i/keyHeads]
		keyHead := s.batch*keyHeads + i%keyHeads
		parts := min(pool.Ceil(2*a.Threads(), whole), pool.Ceil(min(s.queries.len(), s.keys.len()), a.block))
		if parts <= 1 || 2*a.Threads() < 3*whole {
			tasks = append(tasks, gradTask{sequence: s, keyHead: keyHead, ownKeys: s.keys, parts: 1, forQ: true, forKV: true})
			continue
		}
		size := pool.Ceil(s.keys.len(), parts*keyTile) * keyTile
		for part := range parts {
			tasks = append(tasks, gradTask{sequence: s, keyHead: keyHead, ownKeys: s.keys, part: part, parts: parts, forQ: true})
			if first := s.keys.first + part*size; first < s.keys.end {
				tasks = append(tasks, gradTask{sequence: s, keyHead: keyHead, ownKeys: span{first, min(first+size, s.keys.end)}, parts: 1, forKV: true})
			}
		}
	}
	return tasks
}

func attentionBackward(r *run, op fused.AttentionGrad, in fused.AttentionGradIn[operand], out fused.AttentionGradOut[operand]) {
	a := attentionGrad{newAttention(r, fused.Attention(op), in.AttentionIn, in.AttentionOut), in.DY, out}
	clear(r.floats(out.DBias))
	clear(r.floats(out.DDistances))
	if in.Segments.Absent() && in.Depths.Absent() && a.sequences[0].keys.len() < a.keys { // some keys belong to no task
		clearRows(r, out.DK)
		clearRows(r, out.DV)
	}
	tasks := a.tasks()
	a.makeRoomForPrefixes(tasks)
	r.Ranges(len(tasks), a.group*a.multiplyAdds(), func(w *pool.Worker, lo, hi int) {
		for _, task := range tasks[lo:hi] {
			a.backward(w, task)
		}
	})
	a.addToPrefixes(tasks)
}

// clearRows zeros heads that may share their slot with others.
func clearRows(r *run, heads operand) {
	memory, rows, size := r.memory(heads.Slot), heads.Leading(3), heads.DType.Size()
	for i := range rows.Size() {
		clear(memory[rows.At(i)*size:][:heads.Shape[3]*size])
	}
}

// backward computes the weights P again, block by block, and from them
//
//	dS = P∘(dY·Vᵀ - rowsum(dY∘Y))·scale,  dQ = dS·K,  dK += dSᵀ·Q,  dV += Pᵀ·dY.
func (a attentionGrad) backward(w *pool.Worker, t gradTask) {
	precision, count, widest := a.precisionOf(t.sequence), t.ownKeys.len(), max(a.width, a.valueWidth)
	transposedSize, plainSize, stride := precision.SmallSize(widest, count), precision.SmallSize(count, widest), a.scoreStride(count)
	blockSize := precision.SmallSize(a.block, widest)
	scratch := newScratchArea(w, transposedSize, transposedSize, plainSize, count*a.width, count*a.valueWidth, blockSize, a.block*stride, a.block*stride, count, count, a.block*a.width, widest, widest)

	valuesT := precision.PackSmall(w, scratch.take(transposedSize), a.keyRows(w, a.in.V, t.keyHead, t.sequence, t.ownKeys).T())
	ownKeys := a.keyRows(w, a.in.K, t.keyHead, t.sequence, t.ownKeys)
	keysT, keys := precision.PackSmall(w, scratch.take(transposedSize), ownKeys.T()), precision.PackSmall(w, scratch.take(plainSize), ownKeys)
	dKeys, dValues := gemm.Dense(scratch.take(count*a.width), count, a.width), gemm.Dense(scratch.take(count*a.valueWidth), count, a.valueWidth)
	clear(dKeys.Data)
	clear(dValues.Data)
	packed := scratch.take(blockSize)
	weights := gemm.Dense(scratch.take(a.block*stride), a.block, stride)
	dScores := gemm.Dense(scratch.take(a.block*stride), a.block, stride)
	tanhs, spare := scratch.take(count), scratch.take(count)
	spareDQ, spareY, spareDY := scratch.take(a.block*a.width), scratch.take(widest), scratch.take(widest)

	runs := make([]span, 0, 4)
	for head := t.keyHead * a.group; head < (t.keyHead+1)*a.group; head++ {
		for first := t.queries.first + t.part*a.block; first < t.queries.end; first += t.parts * a.block {
			queries := a.queriesFrom(t.sequence, first)
			q, stored := a.rows(a.in.Q, head, queries), a.rows(a.grads.DQ, head, queries)
			dq := sumsFor(stored, spareDQ)
			y, dy := a.rows(a.out.Y, head, queries), a.rows(a.dy, head, queries)
			runs = a.liveKeys(runs[:0], head, queries, t.ownKeys)
			for i := 0; i < q.Rows && t.forQ && len(runs) == 0; i++ {
				clear(dq.Row(i))
			}
			for number, run := range runs {
				at, n := run.first-t.ownKeys.first, a.padded(run.len())
				keysT.FromCol(at).Multiply(w, weights.Part(0, 0, q.Rows, n), q, false)
				valuesT.FromCol(at).Multiply(w, dScores.Part(0, 0, q.Rows, n), dy, false)
				for i := range q.Rows {
					row := gradRow{head: head, query: first + i, keys: run, mean: a.simd.Dot(dy.Load(i, spareDY), y.Load(i, spareY)), forBias: t.forQ}
					a.backwardRow(row, weights.Row(i)[:n], dScores.Row(i)[:n], tanhs, spare)
				}
				p, ds := weights.Part(0, 0, q.Rows, run.len()), dScores.Part(0, 0, q.Rows, run.len())
				if t.forQ {
					keys.FromRow(at).Multiply(w, dq, ds, number > 0)
				}
				if t.forKV {
					precision.PackSmall(w, packed, q).Multiply(w, dKeys.Part(at, 0, run.len(), a.width), ds.T(), true)
					precision.PackSmall(w, packed, dy).Multiply(w, dValues.Part(at, 0, run.len(), a.valueWidth), p.T(), true)
				}
			}
			for i := 0; i < q.Rows && t.forQ; i++ {
				stored.Store(i, dq.Row(i))
			}
		}
	}
	if t.forKV {
		dk, dv := a.rows(a.grads.DK, t.keyHead, t.ownKeys), a.rows(a.grads.DV, t.keyHead, t.ownKeys)
		for row := range count {
			if at := t.ownKeys.first + row - t.keys.first; at < len(t.prefix) {
				copy(t.shared.Row(at), dKeys.Row(row))
				copy(t.shared.Row(at)[a.width:], dValues.Row(row))
				continue
			}
			dk.Store(row, dKeys.Row(row))
			dv.Store(row, dValues.Row(row))
		}
	}
}

// A gradRow is one query with a run of keys.
type gradRow struct {
	head, query int
	keys        span
	mean        float32 // rowsum(dY∘Y)
	forBias     bool
}

// backwardRow turns a query's dot products into weights, and the gradient of its
// weights into that of the dot products.
func (a attentionGrad) backwardRow(row gradRow, dots, grads, tanhs, spare []float32) {
	k, index := a.simd, row.head*a.queries+row.query
	weights, keys := a.adjustScores(dots, tanhs, spare, row.head, row.query, row.keys)
	clear(grads[:keys.first-row.keys.first])
	clear(grads[keys.end-row.keys.first:])
	grads = grads[keys.first-row.keys.first:][:keys.len()]
	if a.Dropout > 0 {
		k.Mul(grads, grads, a.dropoutFactors(spare, row.head, row.query, keys))
	}
	k.SoftmaxGrad(weights, grads[:len(weights)], a.softmaxScale, -a.logSumExp[index], row.mean)
	if a.Dropout > 0 {
		k.Mul(weights[:keys.len()], weights, spare)
	}
	if row.forBias && !a.grads.DBias.Absent() {
		copy(a.floats(a.grads.DBias)[index*a.keys+keys.first:], grads)
	}
	if row.forBias && !a.grads.DDistances.Absent() {
		width := lastAxis(a.in.Distances)
		sums := a.floats(a.grads.DDistances)[index*width:][:width]
		before, near, after, column := a.byDistance(grads, row.query, keys)
		k.Add(sums[column:][:len(near)], sums[column:], near)
		sums[0], sums[width-1] = sums[0]+k.Sum(before), sums[width-1]+k.Sum(after)
	}
	switch scale := float32(a.Scale); {
	case a.SoftCap > 0:
		tanhs = tanhs[:len(grads)]
		k.Mul(tanhs, tanhs, tanhs)
		k.Affine(tanhs, tanhs, -scale, scale)
		k.Mul(grads, grads, tanhs)
	case a.hasBias():
		k.Affine(grads, grads, scale, 0)
	}
}
