package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// headTileRows returns the most rows that a tile of logits has. Each tile reads the
// whole weight twice, so one that is short is slow, whatever the vocabulary.
func headTileRows(rows, classes int) int {
	const leastRows, mostLogits = 256, 1 << 25
	return pool.Ceil(rows, pool.Ceil(rows, max(mostLogits/classes, leastRows)))
}

// logitsStride starts each row on a cache line.
func logitsStride(classes int) int { return pool.Ceil(classes, 16) * 16 }

// linearCrossEntropyWorkspace is room for a tile's logits and its hidden rows.
func linearCrossEntropyWorkspace(inputs []graph.Type) int {
	in := fused.Named[fused.LinearCrossEntropyIn[graph.Type]](inputs)
	rows, classes, width := in.Hidden.Shape[0], in.Weight.Shape[0], in.Hidden.Shape[1]
	return 4 * headTileRows(rows, classes) * (logitsStride(classes) + width)
}

// linearCrossEntropy gathers the scored rows into tiles, so its work follows their
// number although the plan does not depend on that.
func linearCrossEntropy(r *run, op fused.LinearCrossEntropy, in fused.LinearCrossEntropyIn[operand], out fused.LinearCrossEntropyOut[operand]) {
	targets, weight := dense[int64](r, in.Targets), weightMatrix(r, in.Weight)
	classes, width := weight.Rows, weight.Cols
	if !checkTargets(r, op, targets, op.Ignored, []int{len(targets), classes}) {
		return
	}
	hidden, dhidden, dbias, scale := rowsOf(r, in.Hidden, width), r.floats(out.DHidden), r.floats(out.DBias), r.floats(in.Scale)[0]
	var scored []int
	for row, target := range targets {
		if target != int64(op.Ignored) {
			scored = append(scored, row)
		} else if !out.DHidden.Absent() {
			clear(dhidden[row*width:][:width])
		}
	}
	clear(dbias)
	if len(scored) == 0 {
		clear(r.floats(out.DWeight))
	}

	losses, workspace := make([]float64, len(scored)), dtype.View[float32](r.workspace)
	tiles := pool.Ceil(len(scored), headTileRows(len(targets), classes))
	for tile := range tiles {
		first, end := tile*len(scored)/tiles, (tile+1)*len(scored)/tiles
		rows, stride := scored[first:end], logitsStride(classes)
		logits := gemm.Dense(workspace, len(rows), stride).Part(0, 0, len(rows), classes)
		gathered := gemm.Dense(workspace[len(rows)*stride:], len(rows), width)
		for i, row := range rows {
			gathered.Store(i, hidden.Load(row, gathered.Row(i)))
		}
		bias := gemm.Matrix{Data: r.floats(in.Bias), Rows: len(rows), Cols: classes, ColStride: 1}
		r.multiply(r.Worker, &gemm.Product{Out: logits, Left: gathered, Right: weight.T(), Addend: bias})
		r.Ranges(len(rows), 4*classes, func(w *pool.Worker, lo, hi int) {
			for i := lo; i < hi; i++ {
				if op.SoftCap == 0 {
					losses[first+i] = lossAndGradient(r.simd, logits.Row(i), targets[rows[i]], scale)
				} else {
					losses[first+i] = cappedLossAndGradient(r.simd, w, logits.Row(i), targets[rows[i]], scale, float32(op.SoftCap))
				}
			}
		})

		for i := 0; i < len(rows) && !out.DBias.Absent(); i++ {
			r.simd.Add(dbias, dbias, logits.Row(i))
		}
		if !out.DWeight.Absent() {
			r.multiply(r.Worker, &gemm.Product{Out: matrix(r, out.DWeight, 0), Left: logits.T(), Right: gathered, Accumulate: tile > 0})
		}
		if !out.DHidden.Absent() {
			r.multiply(r.Worker, &gemm.Product{Out: gathered, Left: logits, Right: weight})
			for i, row := range rows {
				copy(dhidden[row*width:], gathered.Row(i))
			}
		}
	}
	sum := 0.0
	for _, loss := range losses {
		sum += loss
	}
	r.floats(out.Loss)[0] = float32(sum * float64(scale))
}

// lossAndGradient returns a row's cross-entropy, and replaces its logits by scale times their gradient.
func lossAndGradient(k *simd.Kernels, logits []float32, target int64, scale float32) float64 {
	picked := logits[target]
	largest, logSum := logSumExp(k, logits, logits)
	k.Affine(logits, logits, float32(float64(scale)*math.Exp(-logSum)), 0)
	logits[target] -= scale
	return float64(largest) - float64(picked) + logSum
}

func cappedLossAndGradient(k *simd.Kernels, w *pool.Worker, logits []float32, target int64, scale, softCap float32) float64 {
	tanh := pool.Scratch[float32](w, pool.Own, len(logits))
	k.Affine(tanh, logits, 1/softCap, 0)
	k.Tanh(tanh, tanh)
	k.Affine(logits, tanh, softCap, 0)
	loss := lossAndGradient(k, logits, target, scale)
	k.Mul(tanh, tanh, tanh)
	k.Affine(tanh, tanh, -1, 1)
	k.Mul(logits, logits, tanh)
	return loss
}
