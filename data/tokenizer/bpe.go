package tokenizer

import (
	"fmt"
	"maps"
	"strings"
	"unicode"
	"unicode/utf8"
)

// bpe starts a word as its characters, and merges pairs in the order that they were learnt.
type bpe struct {
	ids            map[string]int32
	merges         merges
	prefix, suffix string // of the characters after a word's first, and of its last
	ignoreMerges   bool   // a word that is a token is taken whole

	unknown     int32
	fuseUnknown bool
	bytes       byteTokens // or nil, without byte fallback
	spellsBytes bool       // its words come from a ByteLevel stage

	// beforeMark has the characters that some token has before a space mark. It is nil if words cannot be cut at marks.
	beforeMark map[rune]bool
}

const spaceMark = "▁"

func newBPE(s *modelSpec, v *vocabulary, spellsBytes bool) (Model, error) {
	if s.Dropout != 0 {
		return nil, unsupported("dropout")
	}
	if err := v.read(s.Vocab); err != nil {
		return nil, err
	}
	m := &bpe{
		ids: maps.Clone(v.ids), merges: make(merges, len(s.Merges)), prefix: s.Prefix, suffix: s.Suffix, ignoreMerges: s.IgnoreMerges,
		unknown: v.unknown(s.Unknown), fuseUnknown: s.FuseUnknown, spellsBytes: spellsBytes,
	}
	if s.ByteFallback {
		m.bytes = v.byteTokens()
	}
	if _, ok := v.ids[spaceMark]; ok && m.prefix+m.suffix == "" && !m.ignoreMerges {
		m.beforeMark = make(map[rune]bool)
	}
	for rank, pair := range s.Merges {
		left, okLeft := v.ids[pair[0]]
		right, okRight := v.ids[pair[1]]
		joined, ok := v.ids[pair[0]+strings.TrimPrefix(pair[1], m.prefix)]
		if !okLeft || !okRight || !ok {
			return nil, fmt.Errorf("merge %d, %q, has a token that is not in the vocabulary", rank+1, pair)
		}
		m.merges[pairOf(left, right)] = rule{int32(rank), joined}
		if last, _ := utf8.DecodeLastRuneInString(pair[0]); m.beforeMark != nil && strings.HasPrefix(pair[1], spaceMark) {
			m.beforeMark[last] = true
		}
	}
	return m, nil
}

// firstPart returns the length of a start of the word that no merge reaches beyond. SentencePiece's
// models take a whole text as one word, and its parts are short enough to be remembered.
func (m *bpe) firstPart(word string) int {
	for at := 1; at < len(word) && m.beforeMark != nil; at++ {
		skipped := strings.Index(word[at:], spaceMark)
		if skipped < 0 {
			break
		}
		at += skipped
		if last, _ := utf8.DecodeLastRuneInString(word[:at]); !m.beforeMark[last] {
			return at
		}
	}
	return len(word)
}

func (m *bpe) Tokenize(word string) ([]Token, error) {
	if id, ok := m.ids[word]; ok && m.ignoreMerges {
		return []Token{{id, Span{0, int32(len(word))}}}, nil
	}
	tokens, err := m.characters(word)
	return m.merges.apply(tokens), err
}

// characters returns the tokens that merging starts from. As in Hugging Face's
// library, an unknown token waits for the next known one, even past some bytes.
func (m *bpe) characters(word string) ([]Token, error) {
	tokens, end, unknownBytes := make([]Token, 0, utf8.RuneCountInString(word)), int32(0), 0
	add := func(id int32, size int) {
		if size > 0 {
			tokens, end = append(tokens, Token{id, Span{end, end + int32(size)}}), end+int32(size)
		}
	}
	for at, char := range word {
		_, size := utf8.DecodeRuneInString(word[at:])
		token := word[at : at+size]
		if at > 0 {
			token = m.prefix + token
		}
		if at+size == len(word) {
			token += m.suffix
		}
		switch id, known := m.ids[token]; {
		case known:
			add(m.unknown, unknownBytes)
			add(id, size)
			unknownBytes = 0
		case m.bytes.spells(token):
			for _, b := range []byte(token) {
				add(m.bytes[b], 1)
			}
		case m.unknown != none && m.fuseUnknown:
			unknownBytes += size
		case m.unknown != none:
			add(m.unknown, unknownBytes)
			unknownBytes = size
		case !m.spellsBytes:
			return nil, noToken(word[at:])
		case !isRare(charBytes[char]):
			return nil, fmt.Errorf("the tokenizer has no token for byte 0x%02x", charBytes[char])
		}
	}
	add(m.unknown, unknownBytes)
	return tokens, nil
}

// isRare reports whether a byte is in no ordinary text: a control code, or the start of a character in the
// upper planes. Some vocabularies lack a few such bytes, and their models were trained with them dropped.
func isRare(b byte) bool {
	return b < utf8.RuneSelf && unicode.IsControl(rune(b)) && !unicode.IsSpace(rune(b)) || b == 0xc0 || b == 0xc1 || b > 0xf0
}
