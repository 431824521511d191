// Command seq2seq trains an encoder and a decoder to write words of uneven length backwards.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

// A token is a place in the alphabet. The first stands for the start, the end and padding.
const alphabet, longest, width = " abcdefghijklmnopqrstuvwxyz", 8, 48

// encode returns [words, longest+1].
func encode(words ...string) *tensor.Tensor {
	var tokens []int32
	for _, word := range words {
		for _, letter := range fmt.Sprintf("%-*s", longest+1, word) {
			tokens = append(tokens, int32(strings.IndexRune(alphabet, letter)))
		}
	}
	return tensor.FromSlice(tokens, len(words), longest+1)
}

type model struct {
	Tokens, Positions *nn.Embedding
	Encoder           *nn.GRU
	Decoder           *nn.TransformerDecoderLayer
	Head              *nn.Linear
}

func newModel() *model {
	return &model{
		Tokens: nn.NewEmbedding(len(alphabet), width), Positions: nn.NewEmbedding(longest+1, width),
		Encoder: nn.NewBidirectionalGRU(width, width/2, 1),
		Decoder: nn.NewTransformerDecoderLayer(nn.TransformerConfig{Width: width, Heads: 4, FeedForward: 2 * width, Causal: true, Dropout: new(0.0)}),
		Head:    nn.NewLinear(width, len(alphabet)),
	}
}

// logits predicts each token of target from the source and the tokens before it.
func (m *model) logits(source, target *tensor.Tensor) *tensor.Tensor {
	padding := source.Equal(0)
	memory, _ := m.Encoder.Padded(m.Tokens.Forward(source), padding.Not().Sum(1), nil)
	x := m.Tokens.Forward(target.Roll(1, 1)).Add(m.Positions.Weight) // the last token, which is padding, becomes the start
	return m.Head.Forward(m.Decoder.Decode(x, nil, memory, padding))
}

// answer decodes greedily.
func (m *model) answer(word string) (string, error) {
	defer nn.Inference(m)()
	answer := ""
	for len(answer) < longest {
		next, err := tensor.Item[int32](m.logits(encode(word), encode(answer)).Index(1, len(answer)).ArgMax())
		if err != nil || next == 0 {
			return answer, err
		}
		answer += string(alphabet[next])
	}
	return answer, nil
}

func examples(rng *rand.Rand, count int) (source, target *tensor.Tensor) {
	var words, reversed []string
	for range count {
		word := make([]byte, 1+rng.IntN(longest))
		for i := range word {
			word[i] = alphabet[1+rng.IntN(len(alphabet)-1)]
		}
		words = append(words, string(word))
		slices.Reverse(word)
		reversed = append(reversed, string(word))
	}
	return encode(words...), encode(reversed...)
}

func main() {
	const steps = 600
	m, rng := newModel(), rand.New(rand.NewPCG(1, 1))
	optimizer := optim.NewAdamW(nn.Params(m), optim.AdamWConfig{LR: 0.01})
	optimizer.Schedule, optimizer.ClipNorm = optim.OneCycle(steps), 1
	for range steps {
		source, target := examples(rng, 32)
		if err := optimizer.Minimize(nn.CrossEntropy(m.logits(source, target), target)); err != nil {
			log.Fatal(err)
		}
	}

	for _, word := range []string{"drawer", "stop", "diaper"} {
		answer, err := m.answer(word)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(word, "→", answer)
	}
}
