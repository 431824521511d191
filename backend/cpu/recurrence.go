package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/fused"
)

// A recurrence has its weight packed once for all its steps.
type recurrence struct {
	*run
	time, batch, width int
	weight             gemm.Panels
	large              bool // too large for one core's cache
}

func newRecurrence(r *run, states operand, weight gemm.Matrix) recurrence {
	const cached = 1 << 18
	packed := pool.Scratch[float32](r.Worker, pool.Shared, r.float32s().SmallSize(weight.Rows, weight.Cols))
	return recurrence{r, states.Shape[1] - 1, states.Shape[2], states.Shape[3], r.float32s().PackSmall(r.Worker, packed, weight).Panels, len(packed) > cached}
}

// bySequences gives each thread some sequences to take through all the steps, so that none waits for
// another. With a large weight there is one such task, and threads share each step of it.
func (c *recurrence) bySequences(task func(w *pool.Worker, first, count int)) {
	const least = 4
	count := c.batch
	if !c.large {
		count = max(pool.Ceil(c.batch, c.Threads()), least)
	}
	c.For(pool.Ceil(c.batch, count), func(w *pool.Worker, i int) { task(w, i*count, min(count, c.batch-i*count)) })
}

// multiply runs a block whose right operand is the weight.
func (c *recurrence) multiply(w *pool.Worker, b gemm.Block) {
	b.Right = c.weight
	if c.large {
		c.multiplyLarge(w, b)
	} else {
		b.Run(c.simd, w)
	}
}

func (c *recurrence) multiplyLarge(w *pool.Worker, b gemm.Block) {
	panel := c.simd.TileCols
	w.For(pool.Ceil(b.Out.Cols, panel), func(w *pool.Worker, i int) {
		part := b
		part.Out, part.Addend = b.Out.Part(0, i*panel, b.Out.Rows, panel), b.Addend.Part(0, i*panel, b.Out.Rows, panel)
		part.Right = b.Right.FromCol(c.simd, i*panel)
		part.Run(c.simd, w)
	})
}

// steps is [time, batch, cols], or several such arrays, for some of the sequences.
type steps struct {
	gemm.Matrix
	stride int
}

func (c *recurrence) steps(o operand, first, count int) steps {
	cols := lastAxis(o)
	return steps{gemm.Dense(c.floats(o), c.batch, cols).Part(first, 0, count, cols), c.batch * cols}
}

func (s steps) at(t int) gemm.Matrix {
	s.Offset += t * s.stride
	return s.Matrix
}

func (s *steps) row(t, row int) []float32 {
	return s.Data[s.Offset+t*s.stride+row*s.RowStride:][:s.Cols]
}

func recur(r *run, op fused.Recurrence, in fused.RecurrenceIn[operand], out fused.RecurrenceOut[operand]) {
	c := newRecurrence(r, out.States, matrix(r, in.Weight, 0).T())
	k, n, memory := r.simd, c.width, c.time+1 // the states' second part starts there
	c.bySequences(func(w *pool.Worker, first, count int) {
		inputs, gates, states := c.steps(in.Inputs, first, count), c.steps(out.Gates, first, count), c.steps(out.States, first, count)
		initial, bias := c.steps(in.Initial, first, count), gemm.Matrix{Data: r.floats(in.Bias), Rows: count, Cols: 3 * n, ColStride: 1}
		for i := range count * in.Initial.Shape[0] {
			copy(states.row(i/count*memory, i%count), initial.row(i/count, i%count))
		}
		for t := range c.time {
			if !op.GRU {
				c.multiply(w, gemm.Block{Out: gates.at(t), Left: states.at(t), Addend: inputs.at(t)})
				for i := range count {
					g := gates.row(t, i)
					k.LSTM(g[:n], g[n:], g[2*n:], g[3*n:], states.row(t+1, i), states.row(memory+t+1, i), states.row(memory+t, i))
				}
				continue
			}
			c.multiply(w, gemm.Block{Out: gates.at(t).Part(0, 0, count, 3*n), Left: states.at(t), Addend: bias})
			for i := range count {
				g, x := gates.row(t, i), inputs.row(t, i)
				k.Add(g[:2*n], g, x)
				k.GRU(g[:n], g[n:], g[3*n:], states.row(t+1, i), x[2*n:], g[2*n:], states.row(t, i))
			}
		}
	})
}

func recurGrad(r *run, op fused.RecurrenceGrad, in fused.RecurrenceGradIn[operand], out fused.RecurrenceGradOut[operand]) {
	c := newRecurrence(r, in.States, matrix(r, in.Weight, 0))
	k, n, memory := r.simd, c.width, c.time+1
	c.bySequences(func(w *pool.Worker, first, count int) {
		gates, states, dstates := c.steps(in.Gates, first, count), c.steps(in.States, first, count), c.steps(in.DStates, first, count)
		dinputs, grad := c.steps(out.DInputs, first, count), c.steps(out.DInitial, first, count) // grad moves back to the initial state
		dproducts := dinputs
		if op.GRU {
			dproducts = c.steps(out.DProducts, first, count)
		}
		for i := range count * in.States.Shape[0] {
			copy(grad.row(i/count, i%count), dstates.row(i/count*memory+c.time, i%count))
		}
		for t := c.time - 1; t >= 0; t-- {
			for i := range count {
				g, d := gates.row(t, i), dproducts.row(t, i)
				copy(d, g)
				if op.GRU {
					k.GRUGrad(d[:n], d[n:], d[2*n:], dinputs.row(t, i)[2*n:], grad.row(0, i), g[3*n:], states.row(t, i))
					copy(dinputs.row(t, i), d[:2*n])
				} else {
					k.LSTMGrad(d[:n], d[n:], d[2*n:], d[3*n:], grad.row(1, i), grad.row(0, i), states.row(memory+t+1, i), states.row(memory+t, i), dstates.row(memory+t, i))
				}
			}
			c.multiply(w, gemm.Block{Out: grad.at(0), Left: dproducts.at(t), Addend: dstates.at(t), Accumulate: op.GRU})
		}
	})
}
