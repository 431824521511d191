package data

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/scree-ml/scree/data/internal/bpe"
	"github.com/scree-ml/scree/data/internal/records"
	"github.com/scree-ml/scree/internal/atomicfile"
)

// A Tokenizer turns text into ids and back, as Hugging Face's library does. It
// is safe for concurrent use.
type Tokenizer struct{ codec *bpe.Codec }

// ByteTokenizer returns the tokenizer whose ids are the bytes of the text.
func ByteTokenizer() *Tokenizer { return &Tokenizer{bpe.Bytes()} }

// CharTokenizer returns the tokenizer whose ids are the ranks of the distinct
// characters in some files.
func CharTokenizer(ctx context.Context, sets ...*Files) (*Tokenizer, error) {
	seen := make(map[rune]bool)
	for _, files := range sets {
		err := files.read(ctx, "reading", func(_ string, r records.Record) error {
			for _, char := range r.Text + r.Completion {
				seen[char] = true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return &Tokenizer{bpe.Chars(slices.Sorted(maps.Keys(seen)))}, nil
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
func (t *Tokenizer) Encode(text string) ([]int32, error) {
	ids, err := t.codec.EncodeAll([]string{text})
	if err != nil {
		return nil, err
	}
	return ids[0], nil
}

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
	for name, content := range t.codec.AllFiles() {
		if err := atomicfile.WriteBytes(filepath.Join(folder, name), content); err != nil {
			return err
		}
	}
	return nil
}
