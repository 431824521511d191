package bpe

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testutil"
)

// The oracle is the encoding of the whole text at once, which the goldens check.
func TestTextWithNoSpacesIsEncodedAChunkAtATime(t *testing.T) {
	codec, err := Load(t.Context(), "../../testdata/tokenizer.json")
	testutil.Must(t, err)
	rng := rand.New(rand.NewPCG(1, 2))
	for _, pieces := range [][]string{{"="}, {"e"}, {"the", "in", "s", "e", "er", "o"}, {"石", "坡", "é", "，"}, {"1", "22", "a", "'s", "<|endoftext|>", "=="}} {
		var text strings.Builder
		for text.Len() < 3*chunkBytes {
			text.WriteString(pieces[rng.IntN(len(pieces))])
		}
		whole := encoder{Codec: codec, known: make(map[string][]int32)}
		testutil.Must(t, whole.text(text.String()))
		head, ids, rest, err := codec.Divide(text.String())
		testutil.Must(t, err)
		parts, err := codec.EncodeAll([]string{head, rest, text.String()})
		testutil.Must(t, err)
		if len(head)+len(rest) > chunkBytes || !slices.Equal(slices.Concat(parts[0], ids, parts[1]), whole.ids) || !slices.Equal(parts[2], whole.ids) {
			t.Errorf("%q left %d bytes undivided, or gave other ids", pieces, len(head)+len(rest))
		}
	}
}
