package cuda

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/engine"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/internal/plan"
)

// A command puts some work on the stream. Where things are is known only then.
type command func(r *run) error

// A builder turns a plan's steps into commands.
type builder struct {
	*program
	step        int
	scratchUsed int // by this step
	functions   []*function
	layouts     []int64 // of every View, uploaded once
}

// Beside the plan's slots, commands use these.
const (
	scratchSlot = -1 - iota // one step's working memory
	layoutSlot
	faultSlot
)

func (d *device) Compile(p *plan.Plan) (engine.Program, error) {
	if d.BFloat16 && slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return isAttention(s.Fused) }) {
		if err := d.tensorCores(); err != nil {
			return nil, err
		}
	}
	return d.compile(p)
}

func (d *device) compile(p *plan.Plan) (engine.Program, error) {
	b := &builder{program: newProgram(d, p)}
	for i := range p.Steps {
		b.step, b.scratchUsed = i, 0
		stepBuilders[p.Steps[i].Op](b, &p.Steps[i])
	}
	if err := d.compiler.load(b.functions); err != nil {
		return nil, err
	}
	return b.program, d.use(func() (err error) {
		if b.layoutTable, err = d.memory.alloc(8 * len(b.layouts)); err != nil {
			return err
		}
		return d.upload(b.layoutTable.address, dtype.Bytes(b.layouts))
	})
}

func (b *builder) emit(c command) { b.commands[b.step] = append(b.commands[b.step], c) }

// scratch returns dense memory that lasts until the end of the step.
func (b *builder) scratch(d dtype.DType, shape ...int) operand {
	o := operand{Slot: scratchSlot, DType: d, Layout: layout.Dense(shape)}
	o.Offset = b.scratchUsed / d.Size()
	b.scratchUsed += aligned(o.Size() * d.Size())
	b.scratchBytes = max(b.scratchBytes, b.scratchUsed)
	return o
}

var faultRecord = operand{Slot: faultSlot, DType: dtype.Int64}

// view returns the parameters of a kernel's View of o.
func (b *builder) view(o operand) []any {
	l := o.Collapse()
	table := operand{Slot: layoutSlot, DType: dtype.Int64, Layout: layout.Layout{Offset: len(b.layouts)}}
	b.layouts = append(b.layouts, int64(len(l.Shape)))
	for axis, n := range slices.Backward(l.Shape) {
		b.layouts = append(b.layouts, int64(n), int64(l.Strides[axis]))
	}
	return []any{o, table}
}

const (
	warp      = 32
	blockSize = 256
	// Kernels loop over what is left, so this only needs to fill any GPU.
	maxBlocks = 1 << 15
)

func ceil(a, b int) int { return (a + b - 1) / b }

// each launches a thread, more or less, for each of count items.
func (b *builder) each(f *function, count int, params ...any) {
	b.emit(b.eachLater(f, count, params...))
}

func (b *builder) eachLater(f *function, count int, params ...any) command {
	threads := min(ceil(max(count, 1), warp)*warp, blockSize)
	return b.launch(f, min(ceil(max(count, 1), threads), maxBlocks), threads, params...)
}

// launch returns the command that starts a kernel. A parameter is an int, a
// bool, a float64, an operand, which stands for its address or, if it is absent,
// for a null pointer; or a list of those.
func (b *builder) launch(f *function, blocks, threads int, params ...any) command {
	var words []uint64
	places := make(map[int]operand)
	var add func(params []any)
	add = func(params []any) {
		for _, param := range params {
			switch v := param.(type) {
			case int:
				words = append(words, uint64(v))
			case bool:
				words = append(words, 0)
				if v {
					words[len(words)-1] = 1
				}
			case float64:
				words = append(words, math.Float64bits(v))
			case operand:
				if !v.Absent() {
					places[len(words)] = v
				}
				words = append(words, 0)
			default:
				add(param.([]any))
			}
		}
	}
	add(params)
	b.functions = append(b.functions, f)
	return func(r *run) error {
		for i, o := range places {
			words[i] = uint64(r.address(o))
		}
		return r.driver.Check(f.name, r.driver.Launch(f.handle, blocks, threads, f.shared, r.stream, words))
	}
}
