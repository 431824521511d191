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

// attentionGradKernel gives each task all the heads that share some keys, so
// that no two tasks add to one gradient.
func attentionGradKernel(s *plan.Step) kernel {
	return func(r *run) error {
		a := newAttention(r, s)
		r.Ranges(s.In[inKey].Leading(2).Size(), a.group*a.queries*a.keys*a.width, func(w *pool.Worker, lo, hi int) {
			for shared := lo; shared < hi; shared++ {
				a.backward(w, shared)
			}
		})
		return nil
	}
}

// backward computes the weights P again, block by block, and from them
//
//	dS = P∘(dY·Vᵀ - rowsum(dY∘Y))·scale,  dQ = dS·K,  dK += dSᵀ·Q,  dV += Pᵀ·dY.
func (a *attention) backward(w *pool.Worker, shared int) {
	k, in, out := a.simd, a.step.In, a.step.Out
	stride, widest := a.scoreStride(), max(a.width, a.valueWidth)
	across, along := gemm.PanelsSize(k, widest, a.keys), gemm.PanelsSize(k, a.keys, widest)
	blockSize := gemm.PanelsSize(k, queryBlock, widest)
	scratch := newCarver(w, across, across, along, along, along, blockSize, queryBlock*stride, queryBlock*stride, a.keys)

	keyMatrix := matrix(a.run, in[inKey], shared)
	keysT := gemm.PackRight(k, scratch.take(across), keyMatrix.T())
	valuesT := gemm.PackRight(k, scratch.take(across), matrix(a.run, in[inValue], shared).T())
	keys := gemm.PackRight(k, scratch.take(along), keyMatrix)
	dKeys, dValues := gemm.Dense(scratch.take(along), a.keys, a.width), gemm.Dense(scratch.take(along), a.keys, a.valueWidth)
	clear(dKeys.Data)
	clear(dValues.Data)
	packed := scratch.take(blockSize)
	weights := gemm.Dense(scratch.take(queryBlock*stride), queryBlock, stride)
	dScores := gemm.Dense(scratch.take(queryBlock*stride), queryBlock, stride)

	for head := shared * a.group; head < (shared+1)*a.group; head++ {
		y := matrix(a.run, in[inResult], head)
		for first := 0; first < a.queries; first += queryBlock {
			q := matrix(a.run, in[inQuery], head).Part(first, 0, queryBlock, a.width)
			dy := matrix(a.run, in[inResultGrad], head).Part(first, 0, queryBlock, a.valueWidth)
			rows, seen := q.Rows, max(a.visible(first+q.Rows-1), 1)
			a.multiply(w, weights.Part(0, 0, rows, a.padded(seen)), q, keysT, false)
			a.multiply(w, dScores.Part(0, 0, rows, a.padded(seen)), dy, valuesT, false)
			for i := range rows {
				a.backwardRow(weights.Row(i)[:seen], dScores.Row(i)[:seen], scratch, k.Dot(dy.Row(i), y.Row(first+i)), head, first+i)
			}
			p, ds := weights.Part(0, 0, rows, seen), dScores.Part(0, 0, rows, seen)
			a.multiply(w, matrix(a.run, out[0], head).Part(first, 0, rows, a.width), ds, keys, false)
			a.multiply(w, dKeys.Part(0, 0, seen, a.width), ds.T(), gemm.PackRight(k, packed, q), true)
			a.multiply(w, dValues.Part(0, 0, seen, a.valueWidth), p.T(), gemm.PackRight(k, packed, dy), true)
		}
	}
	for i, grad := range []gemm.Matrix{dKeys, dValues} {
		dst := matrix(a.run, out[1+i], shared)
		for row := range a.keys {
			copy(dst.Row(row), grad.Row(row))
		}
	}
}

// backwardRow turns one query's scores into weights, and the gradient of its
// weights into that of its scores.
func (a *attention) backwardRow(weights, grads, spare []float32, mean float32, head, query int) {
	k, n := a.simd, a.visible(query)
	clear(weights[n:])
	clear(grads[n:])
	weights, grads = weights[:n], grads[:n]
	a.hide(weights, head, query)
	total := dense[float32](a.run, a.step.In[inLogSumExp])[head*a.queries+query]
	k.Affine(weights, weights, a.scale, -total)
	k.ExpSum(weights, weights, 0, 1, 1)
	if a.dropout > 0 {
		a.keptFactors(spare[:n], head, query)
		k.Mul(grads, grads, spare)
	}
	k.SoftmaxGrad(grads, weights, grads, mean, a.scale)
	if a.dropout > 0 {
		k.Mul(weights, weights, spare)
	}
}
