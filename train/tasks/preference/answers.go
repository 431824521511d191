package preference

import (
	"slices"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// logProbabilities returns those of each example's two answers, [examples, 2]. It makes logits only for the tokens that are scored.
func logProbabilities(model models.Model, batch []example) *tensor.Tensor {
	var sequences []data.Sequence
	for _, e := range batch {
		sequences = append(sequences, e.chosen.Sequence(), e.rejected.Sequence())
	}
	hidden, rows := hiddenOf(model, sequences)
	var places, targets, owners []int32
	for i, s := range sequences {
		for at, target := range s.Targets {
			if target != nn.Ignore {
				places, targets, owners = append(places, rows[i][at]), append(targets, target), append(owners, int32(i))
			}
		}
	}
	const unit = 32 // which keeps the plans few
	for len(places)%unit != 0 {
		places, targets, owners = append(places, 0), append(targets, nn.Ignore), append(owners, 0)
	}
	logits := model.Logits(hidden.Flatten(0, 1).IndexSelect(0, tensor.FromSlice(places)))
	losses := logits.CrossEntropy(tensor.FromSlice(targets), nn.Ignore)
	return tensor.Zeros(len(sequences)).IndexAdd(0, tensor.FromSlice(owners), losses).Neg().Reshape(len(batch), 2)
}

// hiddenOf returns the model's states for pairs of sequences and, for each token, its row among them.
func hiddenOf(model models.Model, sequences []data.Sequence) (hidden *tensor.Tensor, rows [][]int32) {
	parts, ok := models.PartsOf(model)
	if !ok {
		hidden = model.Hidden(data.Pad(sequences, model.Info().Positions).IDs, nil)
		for i := range sequences {
			rows = append(rows, count(i*hidden.Dim(1), hidden.Dim(1)))
		}
		return hidden, rows
	}
	const maxMasked = 8192 // tokens, since a mask takes the square of that
	tokens := 0
	for _, s := range sequences {
		tokens += len(s.Inputs)
	}
	if tokens > maxMasked {
		parts.MaskedUpTo = 0
	}
	var l layout
	for pair := range slices.Chunk(sequences, 2) {
		l.add(pair[0].Inputs, pair[1].Inputs, parts.MaskedUpTo)
	}
	return parts.Body(l.inputs()), l.rows
}

// A layout has sequences end to end. Where it can, a pair is one segment: what both
// start with, and then the rest of each as a branch that does not see the other.
type layout struct {
	segments []data.Sequence
	rows     [][]int32
	// For each token, its branch or else 0, and how far its position is behind its place in the segment.
	branches, lags []int32
}

func (l *layout) add(first, second []int32, longest int) {
	start, shared := len(l.branches), 0
	for shared < min(len(first), len(second)) && first[shared] == second[shared] {
		shared++
	}
	if len(first)+len(second)-shared > longest {
		shared = 0
	}
	l.rows = append(l.rows, count(start, len(first)), append(count(start, shared), count(start+len(first), len(second)-shared)...))
	if shared == 0 {
		l.segments = append(l.segments, whole(first), whole(second))
		l.mark(len(first)+len(second), 0, 0)
		return
	}
	l.segments = append(l.segments, whole(slices.Concat(first, second[shared:])))
	l.mark(shared, 0, 0)
	l.mark(len(first)-shared, 1, 0)
	l.mark(len(second)-shared, 2, len(first)-shared)
}

func (l *layout) mark(tokens, branch, lag int) {
	for range tokens {
		l.branches, l.lags = append(l.branches, int32(branch)), append(l.lags, int32(lag))
	}
}

func (l *layout) inputs() models.Inputs {
	b := data.Pack(l.segments)
	in := models.Inputs{IDs: b.IDs, Positions: b.Positions, Segments: b.Segments}
	if !slices.Contains(l.branches, 2) {
		return in
	}
	size := b.IDs.Dim(1)
	l.mark(size-len(l.branches), 0, 0)
	queries, keys := tensor.FromSlice(l.branches, 1, size, 1), tensor.FromSlice(l.branches, 1, 1, size)
	in.Positions, in.Mask = b.Positions.Sub(tensor.FromSlice(l.lags, 1, size)), keys.Equal(0).Or(keys.Equal(queries))
	return in
}

// whole returns a sequence of which [data.Pack] keeps every token.
func whole(ids []int32) data.Sequence {
	return data.Sequence{Inputs: ids, Targets: append(slices.Repeat([]int32{nn.Ignore}, len(ids)-1), 0)}
}

func count(first, n int) (numbers []int32) {
	for i := range n {
		numbers = append(numbers, int32(first+i))
	}
	return numbers
}
