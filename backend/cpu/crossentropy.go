package cpu

import (
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// checkTargets fails the run unless each target is a class or is ignored.
func checkTargets(r *run, op fused.Op, targets []int64, ignored int, logitsShape []int) bool {
	last := len(logitsShape) - 1
	for _, target := range targets {
		if target != int64(ignored) && (target < 0 || target >= int64(logitsShape[last])) {
			r.err = &backend.IndexError{Op: op.Name(), Index: target, Axis: last, Shape: logitsShape}
			return false
		}
	}
	return true
}

func crossEntropy(r *run, op fused.CrossEntropy, in fused.CrossEntropyIn[operand], out fused.CrossEntropyOut[operand]) {
	targets, classes := dense[int64](r, in.Targets), lastAxis(in.Logits)
	if !checkTargets(r, op, targets, op.Ignored, in.Logits.Shape) {
		return
	}
	logits, losses, logSumExps := rowsOf(r, in.Logits, classes), r.floats(out.Losses), r.floats(out.LogSumExp)
	r.Ranges(len(targets), 4*classes, func(w *pool.Worker, lo, hi int) {
		spare := spareRows(w, classes)
		for row := lo; row < hi; row++ {
			x := logits.Load(row, spare.Row(0))
			largest, logSum := logSumExp(r.simd, spare.Row(1), x)
			logSumExps[row], losses[row] = float32(float64(largest)+logSum), 0
			if targets[row] != int64(op.Ignored) {
				losses[row] = float32(float64(largest) - float64(x[targets[row]]) + logSum)
			}
		}
	})
}

func crossEntropyGrad(r *run, op fused.CrossEntropyGrad, in fused.CrossEntropyGradIn[operand], out operand) {
	targets, classes := dense[int64](r, in.Targets), lastAxis(in.Logits)
	if !checkTargets(r, fused.CrossEntropy(op), targets, op.Ignored, in.Logits.Shape) {
		return
	}
	logits, logSumExps, dlosses, dlogits := rowsOf(r, in.Logits, classes), r.floats(in.LogSumExp), r.floats(in.DLosses), rowsOf(r, out, classes)
	r.Ranges(len(targets), 4*classes, func(w *pool.Worker, lo, hi int) {
		spare := pool.Scratch[float32](w, pool.Own, classes)
		for row := lo; row < hi; row++ {
			dx := dlogits.Target(row, spare)
			if targets[row] == int64(op.Ignored) {
				clear(dx)
			} else {
				r.simd.ExpSum(dx, logits.Load(row, spare), logSumExps[row], 1, dlosses[row])
				dx[targets[row]] -= dlosses[row]
			}
			dlogits.Store(row, dx)
		}
	})
}
