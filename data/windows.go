package data

import "github.com/scree-ml/scree/tensor"

// A Sequence is one example for a language model: Targets[i] is the token that
// should follow Inputs[:i+1].
type Sequence struct{ Inputs, Targets []int32 }

func (s Sequence) check() {
	if len(s.Inputs) != len(s.Targets) {
		panic(&tensor.Error{Op: "sequence", Shapes: [][]int{{len(s.Inputs)}, {len(s.Targets)}}, Reason: "there must be one target for each input"})
	}
}

// Windows is the dataset whose example i is Tokens[i·Length : (i+1)·Length+1].
type Windows struct {
	Tokens []int32
	Length int
}

// Len returns the number of whole windows.
func (w Windows) Len() int {
	if w.Length <= 0 {
		return 0
	}
	return max(len(w.Tokens)-1, 0) / w.Length
}

// At returns window i, which shares memory with Tokens.
func (w Windows) At(i int) (Sequence, error) {
	window := w.Tokens[i*w.Length:][:w.Length+1]
	return Sequence{window[:w.Length], window[1:]}, nil
}

// StackSequences returns sequences of one length as two [batch, length] tensors.
// It panics with a [*tensor.Error] if their lengths differ; [Pack] takes those.
func StackSequences(batch []Sequence) (inputs, targets *tensor.Tensor) {
	var in, out []int32
	length := 0
	for i, s := range batch {
		s.check()
		if i > 0 && len(s.Inputs) != length {
			panic(&tensor.Error{Op: "stack-sequences", Shapes: [][]int{{length}, {len(s.Inputs)}}, Reason: "the lengths differ; use Pack or Pad"})
		}
		in, out, length = append(in, s.Inputs...), append(out, s.Targets...), len(s.Inputs)
	}
	return tensor.FromSlice(in, len(batch), length), tensor.FromSlice(out, len(batch), length)
}
