// Package language holds what training, scoring and sampling a causal language model share.
package language

import (
	"context"
	"errors"
	"fmt"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
)

// A Model is a language model with its tokenizer.
type Model struct {
	models.Model
	Tokenizer *data.Tokenizer
}

// CheckLength refuses a sequence length that the model cannot take.
func (m Model) CheckLength(length int) error {
	if positions := m.Info().Positions; length < 1 || length > positions {
		return fmt.Errorf("%d is not between 1 and the model's %d positions", length, positions)
	}
	return nil
}

// Read returns at least one example of up to that length, of tokens that the model has.
func (m Model) Read(ctx context.Context, files *data.Files, length int) (*train.Examples[data.Sequence], error) {
	info, pairs := m.Info(), data.PairConfig{MaxLength: length}
	// A pair ends with the tokenizer's end token. The model's stands in only if that has none.
	if _, ok := m.Tokenizer.EndOfText(); !ok {
		if ends := info.Config.Tokens("eos_token_id"); len(ends) > 0 && ends[0] >= 0 {
			pairs.End = &ends[0]
		}
	}
	corpus, err := files.Tokenize(ctx, m.Tokenizer, pairs)
	switch {
	case err != nil:
		return nil, err
	case corpus.Sequences(length).Len() == 0:
		err = fmt.Errorf("%v: %d tokens are too few for one window, which takes %d; add text or shorten the sequence", files, len(corpus.Tokens), length+1)
	case int(corpus.MaxID) >= info.Vocabulary:
		err = fmt.Errorf("%v: token id %d is past the model's vocab_size of %d; use the model's own tokenizer", files, corpus.MaxID, info.Vocabulary)
	default:
		return examplesOf(corpus, length), nil
	}
	return nil, errors.Join(err, corpus.Close())
}

func examplesOf(corpus *data.Corpus, length int) *train.Examples[data.Sequence] {
	return &train.Examples[data.Sequence]{
		Dataset: corpus.Sequences(length),
		Source:  fmt.Sprintf("%d tokens with checksum %08x", len(corpus.Tokens), corpus.Checksum),
		Close:   corpus.Close,
		Split: func(fraction float64) (training, validation data.Dataset[data.Sequence], err error) {
			head, tail := corpus.Split(fraction, length)
			if head.Sequences(length).Len() == 0 {
				err = fmt.Errorf("%d tokens are too few for a window of %d each to train and to validate on; "+
					"add text, lower data.seq_len, or set this to 0", len(corpus.Tokens), length+1)
			}
			return head.Sequences(length), tail.Sequences(length), err
		},
	}
}
