package data

import (
	"context"
	"maps"
	"slices"

	"github.com/scree-ml/scree/data/internal/records"
	"github.com/scree-ml/scree/data/tokenizer"
)

// A Tokenizer turns text into ids and back, as Hugging Face's library does. It
// is safe for concurrent use. Package tokenizer documents its methods.
type Tokenizer struct{ *tokenizer.Tokenizer }

// ByteTokenizer returns the tokenizer whose ids are the bytes of the text.
func ByteTokenizer() *Tokenizer { return &Tokenizer{tokenizer.Bytes()} }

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
	return &Tokenizer{tokenizer.Chars(slices.Sorted(maps.Keys(seen)))}, nil
}

// LoadTokenizer is [tokenizer.Load].
func LoadTokenizer(ctx context.Context, name string) (*Tokenizer, error) {
	loaded, err := tokenizer.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Tokenizer{loaded}, nil
}
