package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"
)

// An addedToken is found in the text before the model sees it.
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // it is not found inside a word
	LStrip     bool   `json:"lstrip"`      // it takes in the white space before it
	RStrip     bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"` // it is sought after the normalizer, and not before
	Special    bool   `json:"special"`
}

// UnmarshalJSON also takes a bare string, as tokenizer_config.json has them.
func (t *addedToken) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &t.Content) == nil {
		return nil
	}
	type fields addedToken
	return json.Unmarshal(data, (*fields)(t))
}

type addedTokens struct {
	byID            map[int32]addedToken
	raw, normalized finder
	longest         int  // in bytes
	splitSpecial    bool // special tokens in a text are taken as ordinary text
}

// A finder looks for some of the added tokens.
type finder struct {
	*trie
	starts [256]bool // the first bytes of the tokens
}

func newFinder(ids map[string]int32) finder {
	f := finder{trie: newTrie(ids)}
	for b := range f.starts {
		f.starts[b] = f.child(0, byte(b)) != none
	}
	return f
}

// addTokens gives each token the id that it has in the vocabulary or else the next one,
// whatever the file says, as Hugging Face's library does.
func (t *Tokenizer) addTokens(tokens []addedToken) error {
	t.added = addedTokens{byID: make(map[int32]addedToken), splitSpecial: t.settings.SplitSpecial}
	raw, normalized, next := make(map[string]int32), make(map[string]int32), len(t.ids)
	for _, token := range tokens {
		if token.Content == "" || token.ID < 0 || token.ID >= maxID {
			return fmt.Errorf("added token %q is empty, or its id %d is not between 0 and %d", token.Content, token.ID, maxID)
		}
		id, known := t.ids[token.Content]
		if !known {
			id, next = int32(next), next+1
		}
		if err := t.define(token.Content, int(id)); err != nil {
			return err
		}
		token.ID = int(id)
		t.added.byID[id] = token
	}
	for id, token := range t.added.byID {
		t.added.longest = max(t.added.longest, len(token.Content))
		if !token.Normalized {
			raw[token.Content] = id
			continue
		}
		text, err := t.stages.Normalizer.Normalize(NewText(token.Content))
		if err != nil {
			return err
		}
		normalized[text.String], t.tokens[id] = id, text.String
	}
	t.added.raw, t.added.normalized = newFinder(raw), newFinder(normalized)
	return nil
}

// cut calls found with each of f's tokens in the text, and between with the text around them.
// It skips a token that spans one of the literals.
func (a *addedTokens) cut(f *finder, text Text, literals []int, found func(id int32, matched Text), between func(Text) error) error {
	s, done := text.String, 0
	for at := 0; at < len(s); at++ {
		if !f.starts[s[at]] {
			continue
		}
		length, id := f.longest(s[at:])
		if length == 0 {
			continue
		}
		token, start, end := a.byID[id], at, at+length
		at = end - 1
		span := text.original(Span{int32(start), int32(end)})
		next, _ := slices.BinarySearch(literals, int(span.Start)+1)
		isLiteral := next < len(literals) && literals[next] < int(span.End)
		if isLiteral || token.Special && a.splitSpecial || token.SingleWord && isInWord(s[:start], s[end:]) {
			continue
		}
		if token.LStrip {
			start = max(start-trailingSpace(s[min(done, start):start]), done)
		}
		if token.RStrip {
			end += leadingSpace(s[end:])
		}
		if start > done {
			if err := between(text.slice(done, start)); err != nil {
				return err
			}
		}
		if start < end {
			found(id, text.slice(start, end))
		}
		done = end
	}
	if done < len(s) {
		return between(text.slice(done, len(s)))
	}
	return nil
}

func isInWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before) // for no text, U+FFFD, which is in no word
	first, _ := utf8.DecodeRuneInString(after)
	return wordChars().Has(last) || wordChars().Has(first)
}
