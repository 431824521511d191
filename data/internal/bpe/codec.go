package bpe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	encodings "golang.org/x/text/encoding/unicode"
)

// maxID bounds the table of tokens that a file can ask for.
const maxID = 1 << 24

// A Codec is a loaded tokenizer.
type Codec struct {
	files    map[string][]byte
	template []byte // of chats, or nil

	added        map[string]int32
	addedPattern *regexp.Regexp // or nil
	splitters    []splitter
	byteLevel    bool
	cutsAtSpaces bool // no token spans a word and the white space after it
	cutsAnywhere bool // every character is encoded by itself

	vocab        map[string]int
	merges       merges
	ignoreMerges bool
	pieces       []string // the bytes of each id
	end          int32    // or -1
}

func newCodec(s *spec, settings *settings, files map[string][]byte) (*Codec, error) {
	if err := s.check(settings); err != nil {
		return nil, err
	}
	c := &Codec{files: files, added: make(map[string]int32), ignoreMerges: s.Model.IgnoreMerges, end: -1}
	for _, stage := range s.PreTokenizer.stages() {
		if err := c.addSplitter(stage, settings); err != nil {
			return nil, err
		}
	}
	if err := c.readModel(&s.Model); err != nil {
		return nil, err
	}
	var patterns []string
	for _, token := range s.AddedTokens {
		if err := c.define(token.ID, token.Content); err != nil {
			return nil, err
		}
		c.added[token.Content], patterns = int32(token.ID), append(patterns, regexp.QuoteMeta(token.Content))
		c.cutsAtSpaces = c.cutsAtSpaces && !strings.ContainsAny(strings.TrimLeft(token.Content, " \n"), " \n")
	}
	c.cutsAnywhere = len(c.merges)+len(patterns) == 0 && !c.ignoreMerges && !slices.ContainsFunc(c.splitters, func(s splitter) bool { return s.prefixSpace })
	if patterns != nil {
		c.addedPattern = regexp.MustCompile(strings.Join(patterns, "|"))
		c.addedPattern.Longest()
	}
	if id, ok := c.added[cmp.Or(settings.EOS.Content, endOfText)]; ok {
		c.end = id
	}
	return c, nil
}

func (c *Codec) readModel(m *modelSpec) error {
	if err := json.Unmarshal(m.Vocab, &c.vocab); err != nil {
		return fmt.Errorf("the vocabulary is not a map from tokens to ids")
	}
	for token, id := range c.vocab {
		if c.byteLevel {
			token = unspell(token)
		}
		if err := c.define(id, token); err != nil {
			return err
		}
	}
	c.merges = make(merges, len(m.Merges))
	for rank, pair := range m.Merges {
		left, right, _ := strings.Cut(string(pair), " ")
		a, okA := c.vocab[left]
		b, okB := c.vocab[right]
		joined, ok := c.vocab[left+right]
		if !okA || !okB || !ok {
			return fmt.Errorf("merge %d, %q, has a token that is not in the vocabulary", rank+1, pair)
		}
		c.merges[[2]int32{int32(a), int32(b)}] = rule{int32(rank), int32(joined)}
	}
	return nil
}

func (c *Codec) define(id int, text string) error {
	if id < 0 || id >= maxID || text == "" {
		return fmt.Errorf("token %q is empty, or its id %d is not between 0 and %d", text, id, maxID)
	}
	if id >= len(c.pieces) {
		c.pieces = append(c.pieces, make([]string, id+1-len(c.pieces))...)
	}
	c.pieces[id] = text
	return nil
}

func spell(word string) string {
	runes := make([]rune, len(word))
	for i := range runes {
		runes[i] = byteRunes[word[i]]
	}
	return string(runes)
}

func unspell(token string) string {
	var bytes []byte
	for _, r := range token {
		b, ok := runeBytes[r]
		if !ok {
			return token
		}
		bytes = append(bytes, b)
	}
	return string(bytes)
}

// AllFiles is Files and the chat template.
func (c *Codec) AllFiles() map[string][]byte {
	files := c.Files()
	if c.template != nil {
		files[templateFile] = c.template
	}
	return files
}

// Files returns the files that the ids depend on, by name.
func (c *Codec) Files() map[string][]byte { return maps.Clone(c.files) }

// Size returns one more than the greatest id.
func (c *Codec) Size() int { return len(c.pieces) }

// EndOfText returns the token that ends a document, if there is one.
func (c *Codec) EndOfText() (int32, bool) { return max(c.end, 0), c.end >= 0 }

// Decode returns the text of ids.
func (c *Codec) Decode(ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		if id >= 0 && int(id) < len(c.pieces) {
			text.WriteString(c.pieces[id])
		}
	}
	valid, _ := encodings.UTF8.NewDecoder().String(text.String()) // it replaces what is bad, and cannot fail
	return valid
}
