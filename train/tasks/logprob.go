package tasks

import (
	"slices"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

// LogProbabilities collates a batch whose examples have equally many parts. The pass gives the log-probability of each
// part's scored tokens, [examples, parts]. It makes logits only for those tokens, and computes a shared prompt once.
func LogProbabilities(model models.Model, batch []examples.Example) pretrained.Pass {
	in, rows := layOut(batch, model.Info().MaskLimit)
	parts := examples.PartsOf(batch)
	var places, targets, owners []int32
	for i, part := range parts {
		for at, place := range rows[i] {
			if part.Scored[at+1] {
				places, targets, owners = append(places, place), append(targets, part.IDs[at+1]), append(owners, int32(i))
			}
		}
	}
	const unit = 32 // which keeps the plans few
	for len(places)%unit != 0 {
		places, targets, owners = append(places, 0), append(targets, nn.Ignore), append(owners, 0)
	}
	return func() *tensor.Tensor {
		logits := model.Head().Forward(model.Forward(in).Hidden.Flatten(0, 1).IndexSelect(0, tensor.FromSlice(places)))
		losses := logits.CrossEntropy(tensor.FromSlice(targets), nn.Ignore)
		return tensor.Zeros(len(parts)).IndexAdd(0, tensor.FromSlice(owners), losses).Neg().Reshape(len(batch), -1)
	}
}

// A tree is the parts of a batch in one row. Where it can, an example is one segment: the prefix
// that its parts share, and then the rest of each part as a branch that does not see the others.
type tree struct {
	segments []examples.Part
	// For each token: the number of its branch, or 0 in a prefix; and its position in its part.
	branches, positions []int32
}

// layOut returns the inputs of a batch and, for each token of each part, its place in them.
func layOut(batch []examples.Example, maskLimit int) (in models.Inputs, rows [][]int32) {
	const maxMasked = 8192 // tokens, since a mask takes the square of that
	tokens := 0
	for _, e := range batch {
		tokens += e.Len()
	}
	var t tree
	for _, e := range batch {
		shared := sharedPrefix(e.Parts)
		if tokens > maxMasked || e.Len()-shared*(len(e.Parts)-1) > maskLimit {
			shared = 0
		}
		rows = append(rows, t.add(e.Parts, shared)...)
	}
	in = pretrained.InputsOf(examples.PackRow(t.segments))
	if slices.Max(t.branches) > 0 {
		size := in.IDs.Dim(1)
		filler := make([]int32, size-len(t.branches))
		branches := tensor.FromSlice(append(t.branches, filler...), 1, 1, size)
		in.Positions = tensor.FromSlice(append(t.positions, filler...), 1, size)
		in.Mask = branches.Equal(0).Or(branches.Equal(branches.Reshape(1, size, 1)))
	}
	return in, rows
}

func sharedPrefix(parts []examples.Part) (shared int) {
	differs := func(p examples.Part) bool { return shared == p.Len() || p.IDs[shared] != parts[0].IDs[shared] }
	for len(parts) > 1 && !slices.ContainsFunc(parts, differs) {
		shared++
	}
	return shared
}

func (t *tree) add(parts []examples.Part, shared int) (rows [][]int32) {
	grow := func(ids []int32, branch, first int) (places []int32) {
		segment := &t.segments[len(t.segments)-1]
		segment.IDs = append(segment.IDs, ids...)
		for i := range ids {
			places = append(places, int32(len(t.branches)))
			t.branches, t.positions = append(t.branches, int32(branch)), append(t.positions, int32(first+i))
		}
		return places
	}
	var prefix []int32
	for i, part := range parts {
		if i == 0 || shared == 0 {
			t.segments = append(t.segments, examples.Part{})
			prefix = grow(part.IDs[:shared], 0, 0)
		}
		rows = append(rows, slices.Concat(prefix, grow(part.IDs[shared:part.Len()], min(shared, 1)*(i+1), shared)))
	}
	return rows
}
