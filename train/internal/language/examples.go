package language

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/train"
)

// Read returns at least one example, of tokens that the model has.
func (m *Model) Read(ctx context.Context, files *data.Files) (*train.Examples[data.Sequence], error) {
	if err := m.CheckFields(ctx, files, Layouts, func(layout int, row data.Row) { _, _ = m.itemsOf(layout, row) }); err != nil {
		return nil, err
	}
	plain, err := m.isPlain(ctx, files)
	switch {
	case err != nil:
		return nil, err
	case plain:
		return m.readCorpus(ctx, files)
	}
	var examples sequences
	source, err := m.Collect(ctx, files, Layouts, m.itemsOf, func(encoded []Encoded) { examples = append(examples, encoded[0]) })
	return &train.Examples[data.Sequence]{Dataset: examples, Source: source, Close: func() error { return nil }}, err
}

type sequences []Encoded

func (s sequences) Len() int                        { return len(s) }
func (s sequences) At(i int) (data.Sequence, error) { return s[i].Sequence(), nil }

// isPlain reports whether the files are documents, or pairs that need no template and no cutting. Those stream through the token cache.
func (m *Model) isPlain(ctx context.Context, files *data.Files) (bool, error) {
	plain := true
	err := files.FirstRows(ctx, Layouts, func(layout int, row data.Row) error {
		if layout == textLayout {
			if other := slices.IndexFunc(Layouts[textLayout+1:], func(fields []string) bool { return row.Has(fields[0]) }); other >= 0 {
				field := Layouts[textLayout+1+other][0]
				progress.Notef(ctx, "%s: training on all of the field text; to train on the answers of %s, set data.columns={%[2]s: %[2]s}", row.Place(), field)
			}
			return nil
		}
		items, err := m.itemsOf(layout, row)
		plain = plain && err == nil && items[0].Conversation == nil && cmp.Or(m.Overlong, "error") == "error"
		return nil // a fault comes up again
	})
	return plain, err
}

func (m *Model) readCorpus(ctx context.Context, files *data.Files) (*train.Examples[data.Sequence], error) {
	info, length := m.Info(), m.Length
	corpus, err := files.Tokenize(ctx, m.Tokenizer, data.PairConfig{MaxLength: length, End: m.endOfPair()})
	switch {
	case err != nil:
		return nil, err
	case corpus.Sequences(length).Len() == 0:
		err = fmt.Errorf("%v: %d tokens are too few for one window, which takes %d; add text or shorten the sequence", files, len(corpus.Tokens), length+1)
	case int(corpus.MaxID) >= info.Vocabulary:
		err = fmt.Errorf("%v: %w", files, pastVocabulary(corpus.MaxID, info.Vocabulary))
	default:
		return examplesOf(corpus, length), nil
	}
	return nil, errors.Join(err, corpus.Close())
}

func pastVocabulary(id int32, vocabulary int) error {
	return fmt.Errorf("token id %d is past the model's vocab_size of %d; use the model's own tokenizer", id, vocabulary)
}

// endOfPair returns the tokenizer's end token or, if it has none, the model's, or nil.
func (m *Model) endOfPair() *int32 {
	if end, ok := m.Tokenizer.EndOfText(); ok {
		return &end
	}
	if ends := m.Info().Config.Tokens("eos_token_id"); len(ends) > 0 && ends[0] >= 0 {
		return &ends[0]
	}
	return nil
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
