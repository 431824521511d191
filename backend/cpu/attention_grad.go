package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/plan"
)

// The further operands of attention's gradient.
const (
	inResult = inMask + 1 + iota
	inLogSumExp
	inResultGrad
)

// A share is one task's part of the gradients for the heads that share some keys.
type share struct {
	keyHead          int
	firstKey, endKey int
	part, parts      int  // it takes the blocks of queries part, part+parts, and so on
	queries, keys    bool // which gradients it makes; the values' go with the keys'
}

// shares gives a task all that uses one head's keys, so that no two add to one
// gradient. If that leaves threads idle, the queries' gradient is split by queries
// and the others by keys, which computes the weights twice but changes no bits.
func (a *attention) shares(keyHeads int) (shares []share) {
	parts := min(pool.Ceil(2*a.Threads(), keyHeads), pool.Ceil(min(a.queries, a.keys), queryBlock))
	span := a.padded(pool.Ceil(a.keys, parts))
	for head := range keyHeads {
		if parts == 1 || 2*a.Threads() < 3*keyHeads {
			shares = append(shares, share{keyHead: head, endKey: a.keys, parts: 1, queries: true, keys: true})
			continue
		}
		for part := range parts {
			shares = append(shares, share{keyHead: head, endKey: a.keys, part: part, parts: parts, queries: true})
			if first := part * span; first < a.keys {
				shares = append(shares, share{keyHead: head, firstKey: first, endKey: min(first+span, a.keys), parts: 1, keys: true})
			}
		}
	}
	return shares
}

func attentionGradKernel(s *plan.Step) kernel {
	keyHeads := s.In[inKey].Leading(2).Size()
	return func(r *run) error {
		a := newAttention(r, s, s.In[inLogSumExp])
		shares := a.shares(keyHeads)
		r.Ranges(len(shares), a.group*a.queries*a.keys*a.width, func(w *pool.Worker, lo, hi int) {
			for _, share := range shares[lo:hi] {
				a.backward(w, share)
			}
		})
		return nil
	}
}

// backward computes the weights P again, block by block, and from them
//
//	dS = P∘(dY·Vᵀ - rowsum(dY∘Y))·scale,  dQ = dS·K,  dK += dSᵀ·Q,  dV += Pᵀ·dY.
func (a *attention) backward(w *pool.Worker, s share) {
	k, in, out, count := a.simd, a.step.In, a.step.Out, s.endKey-s.firstKey
	stride, widest := a.scoreStride(), max(a.width, a.valueWidth)
	across, along := gemm.PanelsSize(k, widest, count), gemm.PanelsSize(k, count, widest)
	blockSize := gemm.PanelsSize(k, queryBlock, widest)
	scratch := newCarver(w, across, across, along, along, along, blockSize, queryBlock*stride, queryBlock*stride, count)
	own := func(o plan.Operand) gemm.Matrix {
		return matrix(a.run, o, s.keyHead).Part(s.firstKey, 0, count, widest)
	}

	keysT := gemm.PackRight(k, scratch.take(across), own(in[inKey]).T())
	valuesT := gemm.PackRight(k, scratch.take(across), own(in[inValue]).T())
	keys := gemm.PackRight(k, scratch.take(along), own(in[inKey]))
	dKeys, dValues := gemm.Dense(scratch.take(along), count, a.width), gemm.Dense(scratch.take(along), count, a.valueWidth)
	clear(dKeys.Data)
	clear(dValues.Data)
	packed := scratch.take(blockSize)
	weights := gemm.Dense(scratch.take(queryBlock*stride), queryBlock, stride)
	dScores := gemm.Dense(scratch.take(queryBlock*stride), queryBlock, stride)

	for head := s.keyHead * a.group; head < (s.keyHead+1)*a.group; head++ {
		y := matrix(a.run, in[inResult], head)
		for first := s.part * queryBlock; first < a.queries; first += s.parts * queryBlock {
			q := matrix(a.run, in[inQuery], head).Part(first, 0, queryBlock, a.width)
			dy := matrix(a.run, in[inResultGrad], head).Part(first, 0, queryBlock, a.valueWidth)
			rows, seen := q.Rows, min(max(a.visible(first+q.Rows-1), 1), s.endKey)-s.firstKey
			if seen <= 0 {
				continue
			}
			a.multiply(w, weights.Part(0, 0, rows, a.padded(seen)), q, keysT, false)
			a.multiply(w, dScores.Part(0, 0, rows, a.padded(seen)), dy, valuesT, false)
			for i := range rows {
				mean, n := k.Dot(dy.Row(i), y.Row(first+i)), a.padded(seen)
				a.backwardRow(weights.Row(i)[:n], dScores.Row(i)[:n], scratch, mean, head, first+i, s.firstKey)
			}
			p, ds := weights.Part(0, 0, rows, seen), dScores.Part(0, 0, rows, seen)
			if s.queries {
				a.multiply(w, matrix(a.run, out[0], head).Part(first, 0, rows, a.width), ds, keys, false)
			}
			if s.keys {
				a.multiply(w, dKeys.Part(0, 0, seen, a.width), ds.T(), gemm.PackRight(k, packed, q), true)
				a.multiply(w, dValues.Part(0, 0, seen, a.valueWidth), p.T(), gemm.PackRight(k, packed, dy), true)
			}
		}
	}
	for i, grad := range []gemm.Matrix{dKeys, dValues} {
		dst := own(out[1+i])
		for row := 0; row < count && s.keys; row++ {
			copy(dst.Row(row), grad.Row(row))
		}
	}
}

// backwardRow turns one query's scores, from firstKey on, into weights, and the
// gradient of its weights into that of its scores.
func (a *attention) backwardRow(weights, grads, spare []float32, mean float32, head, query, firstKey int) {
	k, n := a.simd, min(max(a.visible(query)-firstKey, 0), len(weights))
	clear(grads[n:])
	a.hide(weights[:n], head, query, firstKey)
	if a.dropout > 0 {
		a.keptFactors(spare[:n], head, query, firstKey)
		k.Mul(grads[:n], grads, spare)
	}
	k.SoftmaxGrad(onlyFirst(n, weights), grads, a.scale, -a.totals[head*a.queries+query], mean)
	if a.dropout > 0 {
		k.Mul(weights[:n], weights, spare)
	}
}
