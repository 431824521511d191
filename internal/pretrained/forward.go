package pretrained

import (
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/tensor"
)

// Forward returns a row for each image or text: its logits, or its embedding. For tagging
// it has one for each token of the texts in turn, and then perhaps some that mean nothing.
func (m *Model) Forward(inputs []Input) *tensor.Tensor {
	var pixels []float32
	var texts []Text
	for _, in := range inputs {
		pixels, texts = append(pixels, in.Pixels...), append(texts, in.Texts...)
	}
	n := m.Network
	switch {
	case m.Images != nil:
		return n.Head.Forward(n.Body.Encode(models.Inputs{Pixels: tensor.FromSlice(pixels, len(inputs), 3, m.Images.Size.Y, m.Images.Size.X)}))
	case m.Head == models.TokenHead:
		return n.Head.Forward(n.Body.Encode(pack(texts)))
	case m.Head == models.SequenceHead:
		return n.Head.Forward(m.pool(texts, n.Pooling))
	case m.Sentences.Normalize:
		return m.pool(texts, m.Sentences.Pooling...).Normalize(1)
	}
	return m.pool(texts, m.Sentences.Pooling...)
}

// pack lays texts end to end. Their token types travel as the targets.
func pack(texts []Text) models.Inputs {
	sequences := make([]data.Sequence, len(texts))
	for i, text := range texts {
		sequences[i] = data.Sequence{Inputs: text.IDs, Targets: text.Types}
	}
	b := data.Pack(sequences)
	return models.Inputs{IDs: b.IDs, Positions: b.Positions, Segments: b.Segments, Types: b.Targets.Maximum(0)}
}

// pool returns one vector for each text, of the results of some ways to pool its tokens, side by side.
func (m *Model) pool(texts []Text, modes ...string) *tensor.Tensor {
	in := pack(texts)
	if len(modes) == 1 && (modes[0] == "cls" || modes[0] == "lasttoken") { // the body can then skip the other tokens at its end
		in.Picked = m.places(texts, modes[0])
		return m.Network.Body.Encode(in)
	}
	tokens, pooled := m.Network.Body.Encode(in), []*tensor.Tensor(nil)
	for _, mode := range modes {
		switch mode {
		case "cls", "lasttoken":
			pooled = append(pooled, tokens.IndexSelect(0, m.places(texts, mode)))
		case "max":
			pooled = append(pooled, tokens.IndexSelect(0, allPlaces(texts)).Max(1))
		default:
			pooled = append(pooled, weightedSums(tokens, texts, mode))
		}
	}
	return tensor.Cat(1, pooled...)
}

// places returns that of each text's first or last token. As in transformers, a classifier passes over pad tokens at the end.
func (m *Model) places(texts []Text, mode string) *tensor.Tensor {
	var padding []int32
	if m.Head == models.SequenceHead {
		padding = m.Network.Config.Tokens("pad_token_id")
	}
	places, start := make([]int, len(texts)), 0
	for i, text := range texts {
		last := len(text.IDs) - 1
		for last > 0 && slices.Contains(padding, text.IDs[last]) {
			last--
		}
		if places[i] = start; mode == "lasttoken" {
			places[i] += last
		}
		start += len(text.IDs)
	}
	return tensor.FromSlice(places)
}

// allPlaces returns a row for each text, in which its last token is repeated up to a power of two.
func allPlaces(texts []Text) *tensor.Tensor {
	longest := slices.MaxFunc(texts, func(a, b Text) int { return len(a.IDs) - len(b.IDs) })
	width, start, places := 1<<bits.Len(uint(len(longest.IDs)-1)), 0, []int(nil)
	for _, text := range texts {
		for i := range width {
			places = append(places, start+min(i, len(text.IDs)-1))
		}
		start += len(text.IDs)
	}
	return tensor.FromSlice(places, len(texts), width)
}

func weightedSums(tokens *tensor.Tensor, texts []Text, mode string) *tensor.Tensor {
	owners, weights, place := make([]int, tokens.Dim(0)), make([]float32, tokens.Dim(0)), 0
	for owner, text := range texts {
		n := float64(len(text.IDs))
		for position := range text.IDs {
			weight := 1 / n
			switch mode {
			case "mean_sqrt_len_tokens":
				weight = 1 / math.Sqrt(n)
			case "weightedmean":
				weight = float64(position+1) / (n * (n + 1) / 2)
			}
			owners[place], weights[place] = owner, float32(weight)
			place++
		}
	}
	weighted := tokens.Mul(tensor.FromSlice(weights, len(weights), 1))
	return tensor.Zeros(len(texts), tokens.Dim(1)).IndexAdd(0, tensor.FromSlice(owners), weighted)
}

// Outputs computes the rows of each input, end to end. For tagging they are those of its words.
func (m *Model) Outputs(inputs []Input) ([][]float32, error) {
	all := m.Forward(inputs).Detach()
	values, err := tensor.ToSlice[float32](all)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(values, func(x float32) bool { return x-x != 0 }) {
		return nil, errors.New("the model gives values that are not finite; if its training diverged, lower the learning rate")
	}
	outputs, width := make([][]float32, len(inputs)), all.Dim(1)
	for i, in := range inputs {
		rows := max(len(in.Texts), 1)
		outputs[i] = values[: rows*width : rows*width]
		if m.Head == models.TokenHead {
			rows, outputs[i] = in.Tokens(), nil
			place := 0
			for _, first := range in.Words {
				place = max(first, place) // a word that has no token goes with the one before
				outputs[i] = append(outputs[i], values[place*width:][:width]...)
			}
		}
		values = values[rows*width:]
	}
	return outputs, nil
}
