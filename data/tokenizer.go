package data

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/scree-ml/scree/data/internal/bpe"
	"github.com/scree-ml/scree/internal/atomicfile"
)

// A Tokenizer turns text into ids and back, as Hugging Face's library does. It
// is safe for concurrent use.
type Tokenizer struct{ codec *bpe.Codec }

// ByteTokenizer returns the tokenizer whose ids are the bytes of the text.
func ByteTokenizer() *Tokenizer { return &Tokenizer{bpe.Bytes()} }

// CharTokenizer returns the tokenizer whose ids are the ranks of the distinct
// characters in the documents.
func CharTokenizer(documents []Document) *Tokenizer {
	seen := make(map[rune]bool)
	for _, document := range documents {
		for _, char := range document.Text {
			seen[char] = true
		}
	}
	return &Tokenizer{bpe.Chars(slices.Sorted(maps.Keys(seen)))}
}

// LoadTokenizer reads a byte-pair tokenizer from a tokenizer.json, a model's
// folder, a run's output folder or a hub name. A feature that it cannot honour
// is an error that names it.
func LoadTokenizer(ctx context.Context, name string) (*Tokenizer, error) {
	codec, err := bpe.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Tokenizer{codec}, nil
}

// Encode returns the ids of text, with nothing added. A character that has no
// token is an error.
func (t *Tokenizer) Encode(text string) ([]int32, error) { return t.codec.Encode(text) }

// Decode returns the text of ids. Unknown ids give nothing, and bytes that are
// not UTF-8 give U+FFFD.
func (t *Tokenizer) Decode(ids []int32) string { return t.codec.Decode(ids) }

// Size returns one more than the greatest id.
func (t *Tokenizer) Size() int { return t.codec.Size() }

// EndOfText returns the token that separates documents, if there is one.
func (t *Tokenizer) EndOfText() (id int32, ok bool) { return t.codec.EndOfText() }

// Save writes the tokenizer's files into a folder, for LoadTokenizer and for
// Python's transformers.
func (t *Tokenizer) Save(folder string) error {
	for name, content := range t.codec.Files() {
		if err := atomicfile.WriteBytes(filepath.Join(folder, name), content); err != nil {
			return err
		}
	}
	return nil
}
