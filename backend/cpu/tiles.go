package cpu

import (
	"slices"

	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// tileSize is how many elements a fused program handles at a time. A few tiles
// fit the first-level cache, so a chain of operations passes over memory once.
const (
	tileSize      = 1024
	registerBytes = 8 * tileSize
)

// A tileProgram is a plan.Program as calls of vector functions. Its values are
// the inputs as they are stored, and then the results of the calls.
type tileProgram struct {
	inputs    []stream
	calls     []tileCall
	values    []tileValue
	results   []int
	registers int
}

type tileValue struct {
	size     int // of an element
	register int
	uniform  bool // the same in every tile, so computed once
}

type tileCall struct {
	f    vector
	args [3]int
}

// compileTiles returns a program whose results are in the types of out or, if that is nil, in their lanes.
func compileTiles(k *simd.Kernels, in, out []operand, p plan.Program) *tileProgram {
	t := new(tileProgram)
	var types []dtype.DType // of the plan's values
	var lanes []int         // and where each is, in its lane
	for _, o := range in {
		t.inputs = append(t.inputs, newStream(o))
		t.values = append(t.values, tileValue{size: o.DType.Size(), uniform: o.IsUniform()})
	}
	for i, o := range in {
		types, lanes = append(types, o.DType), append(lanes, t.call(storages[o.DType].widen, laneOf(o.DType), i))
	}
	for _, instr := range p.Instrs {
		args := make([]int, len(instr.Args))
		for i, arg := range instr.Args {
			args[i] = lanes[arg]
		}
		types, lanes = append(types, instr.DType), append(lanes, t.instr(k, instr, types[instr.Args[len(args)-1]], args))
	}
	for i, result := range p.Results {
		value := lanes[result]
		if out != nil {
			// Inputs may be overwritten as results are stored, so results are never inputs.
			f := storages[out[i].DType].narrow
			if f == nil && value < len(in) {
				f = func(dst, x, _, _ []byte) { copy(dst, x) }
			}
			value = t.call(f, out[i].DType, value)
		}
		t.results = append(t.results, value)
	}
	t.assignRegisters()
	return t
}

// call returns the value of f applied to args, or the first if f is nil.
func (t *tileProgram) call(f vector, result dtype.DType, args ...int) int {
	if f == nil {
		return args[0]
	}
	c := tileCall{f, [3]int{args[0], args[0], args[0]}}
	copy(c.args[:], args)
	uniform := !slices.ContainsFunc(args, func(arg int) bool { return !t.values[arg].uniform })
	t.calls, t.values = append(t.calls, c), append(t.values, tileValue{size: result.Size(), uniform: uniform})
	return len(t.values) - 1
}

// instr rounds its result to its dtype, so fusing changes no bits.
func (t *tileProgram) instr(k *simd.Kernels, instr plan.Instr, from dtype.DType, args []int) int {
	to, value := instr.DType, args[0]
	switch {
	case instr.Op != graph.Cast:
		value = t.call(vectorFor(k, instr.Op, laneOf(from)), laneOf(to), args...)
		if instr.Op.Traits().Exact {
			return value
		}
	case to == dtype.Bool:
		return t.call(changeLane(to, laneOf(from)), laneOf(to), value)
	case laneOf(to) != laneOf(from):
		value = t.call(changeLane(laneOf(to), laneOf(from)), laneOf(to), value)
	}
	return t.call(storages[to].widen, laneOf(to), t.call(storages[to].narrow, to, value))
}

func (t *tileProgram) assignRegisters() {
	forever := len(t.values)
	lastUse := make([]int, len(t.values))
	for i, c := range t.calls {
		for _, arg := range c.args {
			lastUse[arg] = len(t.inputs) + i
		}
	}
	for _, result := range t.results {
		lastUse[result] = forever
	}
	var busyUntil []int
	for i := range t.values {
		v := &t.values[i]
		v.register = slices.IndexFunc(busyUntil, func(until int) bool { return until < i })
		if v.register < 0 || v.uniform || i < len(t.inputs) {
			v.register, busyUntil = len(busyUntil), append(busyUntil, 0)
		}
		busyUntil[v.register] = lastUse[i]
		if v.uniform {
			busyUntil[v.register] = forever
		}
	}
	t.registers = len(busyUntil)
}

// A tiler runs a program on one thread.
type tiler struct {
	*tileProgram
	run       *run
	registers []byte
	tiles     [][]byte // the current tile of each value
	filled    int      // how many elements the uniform values have
}

func (t *tileProgram) on(r *run, w *pool.Worker) tiler {
	registers := pool.Scratch[byte](w, pool.Registers, t.registers*registerBytes)
	return tiler{tileProgram: t, run: r, registers: registers, tiles: make([][]byte, len(t.values))}
}

// compute makes the tile of n elements from start on. The last value is written
// to target, unless that is nil.
func (t *tiler) compute(start, n int, target []byte) {
	fresh := n > t.filled
	t.filled = max(t.filled, n)
	for i, v := range t.values {
		tile := t.registers[v.register*registerBytes:][:n*v.size]
		switch {
		case v.uniform && !fresh:
		case i >= len(t.inputs):
			if target != nil && i == len(t.values)-1 {
				tile = target
			}
			c := &t.calls[i-len(t.inputs)]
			c.f(tile, t.tiles[c.args[0]], t.tiles[c.args[1]], t.tiles[c.args[2]])
		case t.inputs[i].dense && !v.uniform:
			tile = t.inputs[i].view(t.run, start, n)
		default:
			t.inputs[i].transfer(t.run, tile, start, false)
		}
		t.tiles[i] = tile
	}
}

// read returns n elements, up to tileSize, of the program's only result.
func read[T lane](t *tiler, start, n int) []T {
	t.compute(start, n, nil)
	return dtype.View[T](t.tiles[t.results[0]])
}

func mapKernel(k *simd.Kernels, s *plan.Step) kernel {
	if len(s.Program.Instrs) == 0 && len(s.Out) == 1 && s.Out[0].DType == s.In[s.Program.Results[0]].DType {
		return copyKernel(s.Out[0], s.In[s.Program.Results[0]])
	}
	program := compileTiles(k, s.In, s.Out, s.Program)
	last := len(program.values) - 1
	direct := -1 // the output that the last call writes in place
	var outputs []stream
	for i, o := range s.Out {
		outputs = append(outputs, newStream(o))
		if program.results[i] == last && o.IsDense() && !program.values[last].uniform {
			direct = i
		}
	}
	size := s.Out[0].Size()
	return func(r *run) {
		r.Ranges(pool.Ceil(size, tileSize), tileSize*(1+len(program.calls)/2), func(w *pool.Worker, lo, hi int) {
			t := program.on(r, w)
			for start := lo * tileSize; start < min(hi*tileSize, size); start += tileSize {
				n := min(tileSize, size-start)
				var target []byte
				if direct >= 0 {
					target = outputs[direct].view(r, start, n)
				}
				t.compute(start, n, target)
				for i := range outputs {
					if i != direct {
						outputs[i].transfer(r, t.tiles[t.results[i]], start, true)
					}
				}
			}
		})
	}
}
