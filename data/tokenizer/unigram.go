package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// unigram finds the tokens whose scores, which are log-probabilities, have the greatest sum.
type unigram struct {
	tokens       *trie
	scores       []float64
	unknown      int32
	unknownScore float64
	bytes        byteTokens // or nil, without byte fallback
}

func newUnigram(s *modelSpec, v *vocabulary) (Model, error) {
	const unknownPenalty = 10
	var entries []scoredToken
	if err := json.Unmarshal(s.Vocab, &entries); err != nil || len(entries) == 0 {
		return nil, errors.New("the vocabulary is not a list of tokens and scores")
	}
	m := &unigram{unknown: *cmp.Or(s.UnknownID, new(int32(none)))}
	if m.unknown < none || int(m.unknown) >= len(entries) {
		return nil, errors.New("unk_id is not in the vocabulary")
	}
	v.ids = make(map[string]int32, len(entries))
	for id, entry := range entries {
		if err := v.define(entry.token, id); err != nil {
			return nil, err
		}
		m.scores = append(m.scores, entry.score)
	}
	m.tokens, m.unknownScore = newTrie(v.ids), slices.Min(m.scores)-unknownPenalty
	if s.ByteFallback {
		m.bytes = v.byteTokens()
	}
	return m, nil
}

type scoredToken struct {
	token string
	score float64
}

// UnmarshalJSON divides a score's digits by a power of ten, as Hugging Face's JSON reader does.
// That can be off in the last bit, which decides between paths of the same tokens in another order.
func (t *scoredToken) UnmarshalJSON(data []byte) (err error) {
	var number json.Number
	if err := json.Unmarshal(data, &[2]any{&t.token, &number}); err != nil {
		return err
	}
	whole, fraction, _ := strings.Cut(string(number), ".")
	if digits, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil {
		t.score = float64(digits) / math.Pow10(len(fraction))
		return nil
	}
	t.score, err = number.Float64()
	return err
}

// Tokenize is Viterbi's algorithm. Of equal paths it keeps the one whose last token is longer.
func (m *unigram) Tokenize(word string) ([]Token, error) {
	type path struct {
		last  Token // with an End of 0 if there is no path
		score float64
	}
	best := make([]path, len(word)+1) // that ends at each byte
	extend := func(at, length int, id int32, score float64) {
		score += best[at].score
		if p := &best[at+length]; p.last.End == 0 || score > p.score {
			*p = path{Token{id, Span{int32(at), int32(at + length)}}, score}
		}
	}
	for at := range word {
		_, size := utf8.DecodeRuneInString(word[at:])
		known := false
		for length, id := range m.tokens.prefixes(word[at:]) {
			extend(at, length, id, m.scores[id])
			known = known || length == size
		}
		if !known {
			extend(at, size, m.unknown, m.unknownScore)
		}
	}

	var tokens []Token // from the last to the first
	for end := len(word); end > 0; end = int(tokens[len(tokens)-1].Start) {
		t := best[end].last
		for t.ID == m.unknown && t.Start > 0 && best[t.Start].last.ID == m.unknown {
			t.Start = best[t.Start].last.Start
		}
		text := word[t.Start:t.End]
		if length, id := m.tokens.longest(text); length == len(text) {
			tokens = append(tokens, Token{id, t.Span})
		} else if m.bytes.spells(text) {
			for _, b := range slices.Backward([]byte(text)) {
				tokens = append(tokens, Token{m.bytes[b], t.Span})
			}
		} else if tokens = append(tokens, t); t.ID == none {
			return nil, noToken(text)
		}
	}
	slices.Reverse(tokens)
	return tokens, nil
}
