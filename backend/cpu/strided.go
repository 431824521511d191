package cpu

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// A stream is an operand seen as a sequence, in row-major order.
type stream struct {
	slot  int
	size  int // of an element
	dense bool
	layout.Layout
}

func newStream(o operand) stream {
	return stream{o.Slot, o.DType.Size(), o.IsDense(), o.Collapse()}
}

// view returns n elements of a dense stream, from start on.
func (s *stream) view(r *run, start, n int) []byte {
	return r.memory(s.slot)[(s.Offset+start)*s.size:][:n*s.size]
}

// transfer fills packed from the stream's elements from start on or, if store
// is set, the other way round.
func (s *stream) transfer(r *run, packed []byte, start int, store bool) {
	memory := r.memory(s.slot)
	switch s.size {
	case 1:
		transfer(packed, memory, &s.Layout, start, store)
	case 2:
		transfer(dtype.View[uint16](packed), dtype.View[uint16](memory), &s.Layout, start, store)
	case 4:
		transfer(dtype.View[uint32](packed), dtype.View[uint32](memory), &s.Layout, start, store)
	default:
		transfer(dtype.View[uint64](packed), dtype.View[uint64](memory), &s.Layout, start, store)
	}
}

func transfer[T any](packed, memory []T, l *layout.Layout, start int, store bool) {
	var few [8]int
	index := few[:]
	if len(l.Shape) > len(few) {
		index = make([]int, len(l.Shape))
	}
	last := len(l.Shape) - 1
	place := l.Offset
	for axis := last; start > 0; axis-- {
		index[axis], start = start%l.Shape[axis], start/l.Shape[axis]
		place += index[axis] * l.Strides[axis]
	}
	for stride := l.Strides[last]; len(packed) > 0; {
		row := packed[:min(len(packed), l.Shape[last]-index[last])]
		switch {
		case stride == 1 && store:
			copy(memory[place:], row)
		case stride == 1:
			copy(row, memory[place:])
		case store:
			for i, v := range row {
				memory[place+i*stride] = v
			}
		case stride == 0:
			fill(row, memory[place])
		default:
			for i := range row {
				row[i] = memory[place+i*stride]
			}
		}
		packed = packed[len(row):]
		place -= index[last] * stride
		index[last] = 0
		for axis := last - 1; axis >= 0; axis-- {
			place += l.Strides[axis]
			index[axis]++
			if index[axis] < l.Shape[axis] {
				break
			}
			place -= index[axis] * l.Strides[axis]
			index[axis] = 0
		}
	}
}

func strided[T any](dst, src []T, start, stride int) {
	done := 0
	if stride == 2 && len(dst) > 0 { // as in most convolutions; pairs need no bounds checks
		done = min(len(dst), (len(src)-start)/2)
		firsts, pairs := dst[:done], dtype.View[[2]T](dtype.Bytes(src[start:]))[:done]
		for i := range firsts {
			firsts[i] = pairs[i][0]
		}
	}
	for i := done; i < len(dst); i++ {
		dst[i] = src[start+i*stride]
	}
}

func fill[T any](dst []T, v T) {
	done := min(len(dst), 16)
	for i := range dst[:done] {
		dst[i] = v
	}
	for ; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}

func copyKernel(dst, src operand) kernel {
	to, from := newStream(dst), newStream(src)
	return func(r *run) {
		r.Ranges(dst.Size(), 1, func(w *pool.Worker, lo, hi int) {
			for start := lo; start < hi; start += 4 * tileSize {
				n := min(4*tileSize, hi-start)
				switch {
				case to.dense:
					from.transfer(r, to.view(r, start, n), start, false)
				case from.dense:
					to.transfer(r, from.view(r, start, n), start, true)
				default:
					staging := pool.Scratch[byte](w, pool.Own, n*to.size)
					from.transfer(r, staging, start, false)
					to.transfer(r, staging, start, true)
				}
			}
		})
	}
}
