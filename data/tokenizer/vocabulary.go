package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// maxID bounds the table of tokens that a file can ask for.
const maxID = 1 << 24

// A vocabulary gives each token's id, and each id's token or "".
type vocabulary struct {
	ids    map[string]int32
	tokens []string
}

func (v *vocabulary) define(token string, id int) error {
	if id < 0 || id >= maxID {
		return fmt.Errorf("the id of token %q, %d, is not between 0 and %d", token, id, maxID)
	}
	if id >= len(v.tokens) {
		v.tokens = append(v.tokens, make([]string, id+1-len(v.tokens))...)
	}
	v.ids[token], v.tokens[id] = int32(id), token
	return nil
}

func (v *vocabulary) read(vocab json.RawMessage) error {
	if err := json.Unmarshal(vocab, &v.ids); err != nil || v.ids == nil {
		return errors.New("the vocabulary is not a map from tokens to ids")
	}
	for token, id := range v.ids {
		if err := v.define(token, int(id)); err != nil {
			return err
		}
	}
	return nil
}

// unknown returns the id of the token that stands for what the vocabulary lacks, or none.
func (v *vocabulary) unknown(token string) int32 {
	if id, ok := v.ids[token]; ok && token != "" {
		return id
	}
	return none
}

const none = -1

// byteTokens are the ids of <0x00> to <0xFF>, or none.
type byteTokens []int32

func (v *vocabulary) byteTokens() (ids byteTokens) {
	for b := range 256 {
		ids = append(ids, v.unknown(fmt.Sprintf("<0x%02X>", b)))
	}
	return ids
}

// spells reports whether there is a token for each byte of s.
func (ids byteTokens) spells(s string) bool {
	return ids != nil && !slices.ContainsFunc([]byte(s), func(b byte) bool { return ids[b] == none })
}

func noToken(text string) error {
	char, _ := utf8.DecodeRuneInString(text)
	return fmt.Errorf("the tokenizer has no token for %q", char)
}

// newModel fills the vocabulary. Old files name no type, and are known by their fields.
func newModel(s *modelSpec, v *vocabulary, spellsBytes bool) (Model, error) {
	kind := s.Type
	switch {
	case kind != "":
	case s.Merges != nil:
		kind = "BPE"
	case s.MaxChars != nil:
		kind = "WordPiece"
	case bytes.HasPrefix(s.Vocab, []byte("[")):
		kind = "Unigram"
	}
	switch kind {
	case "BPE":
		return newBPE(s, v, spellsBytes)
	case "WordPiece":
		return newWordPiece(s, v)
	case "Unigram":
		return newUnigram(s, v)
	}
	return nil, unsupported("model type %q", kind)
}
