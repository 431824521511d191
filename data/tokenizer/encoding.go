package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// An Encoding is a model's input. Each field has an element for each token.
type Encoding struct {
	IDs []int32
	// Types are BERT's token type ids.
	Types []int32
	// Offsets are the bytes of its text, or of its word, that each token stands for.
	Offsets []Span
	// Words numbers the words within each sequence, and Sequences is 0 or, for the second of a
	// pair, 1. Both are -1 for a token that the post-processor added.
	Words, Sequences []int

	tokens, sources []string // as each token is spelled, and the text that its offsets are in
}

func (e *Encoding) append(other Encoding) {
	e.IDs, e.Types, e.Offsets = append(e.IDs, other.IDs...), append(e.Types, other.Types...), append(e.Offsets, other.Offsets...)
	e.Words, e.Sequences = append(e.Words, other.Words...), append(e.Sequences, other.Sequences...)
}

func (e *Encoding) truncate(n int) {
	n = min(n, len(e.IDs))
	*e = Encoding{e.IDs[:n], e.Types[:n], e.Offsets[:n], e.Words[:n], e.Sequences[:n], e.tokens[:n], e.sources[:n]}
}

// Options say how an [Encoding] is made.
type Options struct {
	// MaxLength, if not 0, is the most tokens. The rest are cut from the end, and of a pair from the longer text first.
	MaxLength int
	// Bare leaves out the special tokens that the post-processor adds.
	Bare bool
	// Literals are places in a single text, in ascending order. An added token that spans one is ordinary text.
	Literals []int
}

// Tokenize returns the input for one text, or for a pair.
func (t *Tokenizer) Tokenize(options Options, texts ...string) (Encoding, error) {
	if len(texts) != 1 && len(texts) != 2 {
		return Encoding{}, fmt.Errorf("an input is one text or a pair, not %d", len(texts))
	}
	sequences := make([]Encoding, len(texts))
	for i, text := range texts {
		if err := t.extend(&sequences[i], i, text, none, options.Literals); err != nil {
			return Encoding{}, err
		}
	}
	return t.finish(sequences, options)
}

// TokenizeWords returns the input for a text that has been cut into words, as for tagging.
func (t *Tokenizer) TokenizeWords(options Options, words []string) (Encoding, error) {
	sequences := make([]Encoding, 1)
	for i, word := range words {
		if err := t.extend(&sequences[0], 0, word, i, nil); err != nil {
			return Encoding{}, err
		}
	}
	return t.finish(sequences, options)
}

// extend adds a text's tokens. They all get the given word, unless that is none.
func (t *Tokenizer) extend(e *Encoding, sequence int, text string, given int, literals []int) error {
	return t.walk(text, literals, func(token Token, word int, matched string) {
		if given != none {
			word = given
		}
		e.IDs, e.Types, e.Offsets = append(e.IDs, token.ID), append(e.Types, int32(sequence)), append(e.Offsets, token.Span)
		e.Words, e.Sequences = append(e.Words, word), append(e.Sequences, sequence)
		e.tokens, e.sources = append(e.tokens, cmp.Or(matched, t.tokens[token.ID])), append(e.sources, text)
	})
}

func (t *Tokenizer) finish(sequences []Encoding, options Options) (Encoding, error) {
	if options.MaxLength != 0 {
		room := options.MaxLength - len(t.join(make([]Encoding, len(sequences)), options).IDs)
		if room < 0 {
			return Encoding{}, errors.New("the greatest length leaves no room for the special tokens")
		}
		truncate(sequences, room)
	}
	return t.join(sequences, options), nil
}

// truncate lets the shorter of a pair have up to half of the room.
func truncate(sequences []Encoding, room int) {
	longer := &sequences[len(sequences)-1]
	if shorter := &sequences[0]; shorter != longer {
		if len(shorter.IDs) > len(longer.IDs) {
			shorter, longer = longer, shorter
		}
		shorter.truncate(room / 2)
		room -= len(shorter.IDs)
	}
	longer.truncate(room)
}

func (t *Tokenizer) join(sequences []Encoding, options Options) (whole Encoding) {
	for _, part := range t.stages.PostProcessor.PostProcess(sequences) {
		if !options.Bare || !slices.Contains(part.Sequences, none) {
			whole.append(part)
		}
	}
	return whole
}

// Surround returns the ids that the post-processor puts before and after one text, such as a BOS.
func (t *Tokenizer) Surround() (before, after []int32) {
	e := t.join([]Encoding{{IDs: []int32{none}, Types: []int32{0}}}, Options{})
	at := slices.Index(e.IDs, none)
	return e.IDs[:at:at], e.IDs[at+1:]
}
