package kernels

import (
	"math"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A Program is the launches of a plan. They take every slot to start at a multiple of [Alignment].
type Program struct {
	Steps        [][]Launch                 // for each of the plan's
	Faults       map[int]backend.IndexError // what each step that checks indices would report
	Layouts      []int64                    // the contents of LayoutSlot
	ScratchBytes int
}

// Alignment is the width of the widest access, in bytes.
const Alignment = 16

// Beside the plan's slots, launches use these.
const (
	ScratchSlot = -1 - iota // working memory
	LayoutSlot              // the layout of every View
	FaultSlot               // the record of an index out of range
)

// A Launch is a kernel or a product. If it is neither, its step is an exchange or waits for one.
type Launch struct {
	Kernel          Kernel
	Blocks, Threads int
	Params

	Product *Product

	// For people: what it does, the least that it must read and write, and its products' arithmetic.
	Name         string
	Bytes, FLOPs int
}

// Params are a kernel's parameters, each of 8 bytes.
type Params struct {
	Words  []uint64
	Places []Place
}

// A Place is a word that is to hold the address of an operand.
type Place struct {
	Word int
	plan.Operand
}

// add takes ints, bools, float64s and operands, of which an absent one is a null pointer; and lists of any of them.
func (p *Params) add(params ...any) {
	for _, param := range params {
		var word uint64
		switch v := param.(type) {
		case int:
			word = uint64(v)
		case bool:
			if v {
				word = 1
			}
		case float64:
			word = math.Float64bits(v)
		case operand:
			if !v.Absent() {
				p.Places = append(p.Places, Place{len(p.Words), v})
			}
		default:
			p.add(param.([]any)...)
			continue
		}
		p.Words = append(p.Words, word)
	}
}

func (p *Params) bytes() (total int) {
	for _, place := range p.Places {
		total += bytesOf(place.Operand)
	}
	return total
}

func bytesOf(o operand) int {
	if o.Absent() {
		return 0
	}
	return o.Distinct().Size() * o.DType.Size()
}
