package pretrained

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/models"
)

// An Input is what a model takes of one example: some texts, or an image.
type Input struct {
	Texts []Text
	// Words has, for tagging, the place of each word's first token among those of all the texts, or -1 if it has none.
	Words []int

	Image  image.Source
	Pixels []float32 // nil until it is loaded
}

// A Text is the tokens of one text or a pair.
type Text struct {
	IDs, Types []int32
	Length     int // before it was cut to a limit
}

// Tokens returns how many the input has.
func (in Input) Tokens() (count int) {
	for _, text := range in.Texts {
		count += len(text.IDs)
	}
	return count
}

// Encode returns the tokens of one text or a pair, up to a limit.
func (m *Model) Encode(limit int, texts ...string) (Text, error) {
	texts = slices.Clone(texts)
	if m.Head == models.NoHead {
		if texts[0] = m.Sentences.prompt + texts[0]; m.Sentences.lowerCase {
			texts[0] = strings.ToLower(texts[0])
		}
	}
	text, _, err := m.encode(limit, func(options tokenizer.Options) (tokenizer.Encoding, error) {
		return m.Tokenizer.Tokenize(options, texts...)
	})
	return text, err
}

func (m *Model) encode(limit int, tokenize func(tokenizer.Options) (tokenizer.Encoding, error)) (text Text, words []int, err error) {
	e, err := tokenize(tokenizer.Options{})
	length := len(e.IDs)
	if length > limit && err == nil {
		e, err = tokenize(tokenizer.Options{MaxLength: limit})
	}
	switch {
	case err != nil:
	case len(e.IDs) == 0:
		err = errors.New("the text is empty")
	case int(slices.Max(e.IDs)) >= m.Network.Vocabulary:
		err = fmt.Errorf("token id %d is past the model's vocab_size of %d; use the model's own tokenizer", slices.Max(e.IDs), m.Network.Vocabulary)
	}
	return Text{e.IDs, e.Types, length}, e.Words, err
}

// EncodeWords returns one text of words, up to a limit.
func (m *Model) EncodeWords(limit int, words []string) (Input, error) {
	text, owners, err := m.encode(limit, func(options tokenizer.Options) (tokenizer.Encoding, error) {
		return m.Tokenizer.TokenizeWords(options, words)
	})
	in := Input{Texts: []Text{text}, Words: slices.Repeat([]int{-1}, len(words))}
	for place, word := range slices.Backward(owners) {
		if word >= 0 {
			in.Words[word] = place
		}
	}
	return in, err
}

// EncodeAllWords returns as many texts as the words need.
func (m *Model) EncodeAllWords(limit int, words []string) (all Input, err error) {
	for len(words) > 0 {
		count := min(len(words), limit)
		in, err := m.EncodeWords(limit, words[:count])
		if err == nil && in.Texts[0].Length > limit { // its last word may not be whole, and goes to the next text
			count = max(slices.Index(in.Words, slices.Max(in.Words)), 1)
			in, err = m.EncodeWords(limit, words[:count])
		}
		if err != nil {
			return all, err
		}
		before := all.Tokens()
		for _, place := range in.Words {
			if place >= 0 {
				place += before
			}
			all.Words = append(all.Words, place)
		}
		all.Texts, words = append(all.Texts, in.Texts...), words[count:]
	}
	return all, nil
}

// Load gives an input its pixels, if it is an image.
func (m *Model) Load(in *Input, augmentation image.Augmentation) error {
	if m.Images == nil {
		return nil
	}
	picture, err := in.Image.Decode()
	if err != nil {
		return err
	}
	if in.Pixels, err = m.Images.Pixels(picture, augmentation); err != nil {
		return fmt.Errorf("%s: %w", in.Image.Name, err)
	}
	return nil
}
