package data

import (
	"slices"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A Batch is sequences laid out for a model, as tensors of one shape, [rows, positions].
type Batch struct {
	IDs, Targets *tensor.Tensor
	// Positions and Segments give each token's place in its sequence, and that
	// sequence's number. Both are nil if each row is one sequence.
	Positions, Segments *tensor.Tensor
	// Scored is how many targets are not [nn.Ignore].
	Scored int
}

// Pack lays sequences of any lengths end to end in one row, so that almost no
// arithmetic goes on padding. The row is rounded up to one of a few sizes, so that
// plans are reused. Sequences of one length whose every target is scored, as
// [Windows] are, stay a row each.
//
// What follows a sequence's last scored target is left out, since a causal model's
// loss does not depend on it.
func Pack(sequences []Sequence) Batch {
	sequences, scored := trim(sequences)
	tokens, longest := 0, 0
	for _, s := range sequences {
		tokens, longest = tokens+len(s.Inputs), max(longest, len(s.Inputs))
	}
	if scored == longest*len(sequences) && scored > 0 {
		inputs, targets := StackSequences(sequences)
		return Batch{IDs: inputs, Targets: targets, Scored: scored}
	}

	size := roundLength(tokens, len(sequences))
	var ids, targets, positions, segments []int32
	add := func(s Sequence, segment int) {
		ids, targets = append(ids, s.Inputs...), append(targets, s.Targets...)
		for position := range s.Inputs {
			positions, segments = append(positions, int32(position)), append(segments, int32(segment))
		}
	}
	for i, s := range sequences {
		add(s, i)
	}
	// The filler is no longer than the examples, so that it stays within any model's positions.
	for i := len(sequences); len(ids) < size; i++ {
		add(pad(Sequence{}, min(size-len(ids), max(longest, 1))), i)
	}
	row := func(values []int32) *tensor.Tensor { return tensor.FromSlice(values, 1, size) }
	return Batch{IDs: row(ids), Targets: row(targets), Positions: row(positions), Segments: row(segments), Scored: scored}
}

// Pad gives each sequence a row, for a model that cannot take segments. Uneven ones
// are padded to a little more than the longest, but to no more than limit.
func Pad(sequences []Sequence, limit int) Batch {
	longest := 0
	for _, s := range sequences {
		longest = max(longest, len(s.Inputs))
	}
	_, scored := trim(sequences)
	if scored < longest*len(sequences) { // the lengths differ, or some target is not scored
		longest = max(min(roundLength(longest, 1), limit), longest)
	}
	padded := make([]Sequence, len(sequences))
	for i, s := range sequences {
		padded[i] = pad(s, longest)
	}
	inputs, targets := StackSequences(padded)
	return Batch{IDs: inputs, Targets: targets, Scored: scored}
}

// trim cuts each sequence after its last scored target, and counts those.
func trim(sequences []Sequence) (trimmed []Sequence, scored int) {
	for _, s := range sequences {
		s.check()
		end := 0
		for i, target := range s.Targets {
			if target != nn.Ignore {
				scored, end = scored+1, i+1
			}
		}
		trimmed = append(trimmed, Sequence{s.Inputs[:end], s.Targets[:end]})
	}
	return trimmed, scored
}

func pad(s Sequence, length int) Sequence {
	padded := Sequence{make([]int32, length), slices.Repeat([]int32{nn.Ignore}, length)}
	copy(padded.Inputs, s.Inputs)
	copy(padded.Targets, s.Targets)
	return padded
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
