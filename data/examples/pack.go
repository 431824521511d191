package examples

import (
	"slices"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A Batch is parts laid out for a model, as tensors of one shape, [rows, positions].
type Batch struct {
	IDs *tensor.Tensor
	// Positions and Segments give each token's place in its part, and that
	// part's number. Both are nil if each row is one part.
	Positions, Segments *tensor.Tensor
	// Types is nil unless the parts have types.
	Types *tensor.Tensor
	// Targets, for a language model, has the token after each, or [nn.Ignore] if that
	// is not scored. Scored is how many are.
	Targets *tensor.Tensor
	Scored  int
}

// Pack lays parts of any lengths end to end in one row, so that almost no arithmetic goes on
// padding. The row is rounded up to one of a few sizes, so that plans are reused. Parts of one
// length whose every token is scored, as windows of text are, stay a row each.
func Pack(parts []Part) Batch {
	uneven := func(p Part) bool {
		return p.Len() != parts[0].Len() || p.Scored != nil && slices.Contains(p.Scored[1:], false)
	}
	if slices.ContainsFunc(parts, uneven) {
		return PackRow(parts)
	}
	var c columns
	for _, p := range parts {
		c.add(p)
	}
	c.positions, c.segments = nil, nil
	return c.batch(len(parts), parts[0])
}

// PackRow is Pack that always makes one row.
func PackRow(parts []Part) Batch {
	var c columns
	longest := 1
	for _, p := range parts {
		c.add(p)
		longest = max(longest, p.Len())
	}
	// The filler is no longer than the parts, so that it stays within any model's positions.
	for size := roundLength(len(c.ids), len(parts)); len(c.ids) < size; {
		c.add(Part{IDs: make([]int32, min(size-len(c.ids), longest))})
	}
	return c.batch(1, parts[0])
}

type columns struct {
	ids, positions, segments, types, targets []int32
	parts, scored                            int
}

func (c *columns) add(p Part) {
	for i, id := range p.IDs[:p.Len()] {
		target, kind := int32(nn.Ignore), int32(0)
		if p.Scored != nil && p.Scored[i+1] {
			target = p.IDs[i+1]
			c.scored++
		}
		if p.Types != nil {
			kind = p.Types[i]
		}
		c.ids, c.targets, c.types = append(c.ids, id), append(c.targets, target), append(c.types, kind)
		c.positions, c.segments = append(c.positions, int32(i)), append(c.segments, int32(c.parts))
	}
	c.parts++
}

func (c *columns) batch(rows int, like Part) Batch {
	grid := func(values []int32, wanted bool) *tensor.Tensor {
		if !wanted {
			return nil
		}
		return tensor.FromSlice(values, rows, len(values)/rows)
	}
	return Batch{
		IDs: grid(c.ids, true), Positions: grid(c.positions, c.positions != nil), Segments: grid(c.segments, c.segments != nil),
		Types: grid(c.types, like.Types != nil), Targets: grid(c.targets, like.Scored != nil), Scored: c.scored,
	}
}

// roundLength rounds a number of tokens up to a term of a geometric series. The
// sums of more examples vary less, so they can have finer steps for as few plans:
// from a tenth, which wastes about 4.5%, to a twentieth.
func roundLength(tokens, examples int) int {
	const unit = 4
	divisor, size := 10+min(examples, 10), unit
	for size < tokens {
		size += max(size/divisor/unit, 1) * unit
	}
	return size
}
