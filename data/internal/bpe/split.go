package bpe

import (
	"fmt"
	"strings"

	"github.com/dlclark/regexp2"
)

// gpt2Words needs a look-ahead, which Go's own regexp lacks: of a run of white
// space before a word, the last character goes with the word.
const gpt2Words = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

// A splitter cuts text before and after each match of a pattern.
type splitter struct {
	pattern     *regexp2.Regexp // or nil, to cut nowhere
	prefixSpace bool
}

// addSplitter adds a pre-tokenizer to the codec.
func (c *Codec) addSplitter(stage *component, settings *settings) error {
	var s splitter
	var pattern string
	switch {
	case c.byteLevel:
		return unsupported("pre_tokenizer %q after ByteLevel", stage.Type)
	case stage.Type == "ByteLevel":
		c.byteLevel, s.prefixSpace = true, stage.AddPrefixSpace
		if settings.AddPrefixSpace != nil {
			s.prefixSpace = *settings.AddPrefixSpace
		}
		if stage.UseRegex == nil || *stage.UseRegex {
			pattern = gpt2Words
		}
		c.cutsAtSpaces = pattern != "" && (len(c.splitters) == 0 || c.cutsAtSpaces)
	case stage.Type == "Digits":
		pattern, c.cutsAtSpaces = `\p{N}+`, len(c.splitters) == 0
		if stage.IndividualDigits {
			pattern = `\p{N}`
		}
	case stage.Type == "Split" && stage.Behavior == "Isolated" && !stage.Invert && stage.Pattern != nil && stage.Pattern.Regex != "":
		pattern, c.cutsAtSpaces = stage.Pattern.Regex, false
	default:
		return unsupported("pre_tokenizer %q", strings.TrimSpace(stage.Type+" "+stage.Behavior))
	}
	if pattern != "" {
		var err error
		if s.pattern, err = regexp2.Compile(pattern, regexp2.None); err != nil {
			return fmt.Errorf("%w: %w", unsupported("split pattern"), err)
		}
	}
	c.splitters = append(c.splitters, s)
	return nil
}

// words passes text through the splitters and calls emit on each piece.
func words(text string, splitters []splitter, emit func(word string) error) error {
	switch {
	case text == "":
		return nil
	case len(splitters) == 0:
		return emit(text)
	}
	s, rest := splitters[0], splitters[1:]
	if s.prefixSpace && text[0] != ' ' {
		text = " " + text
	}
	if s.pattern == nil {
		return words(text, rest, emit)
	}
	runes, done := []rune(text), 0
	match, err := s.pattern.FindRunesMatch(runes)
	for ; match != nil && err == nil; match, err = s.pattern.FindNextMatch(match) {
		for _, end := range [2]int{match.Index, match.Index + match.Length} {
			if err := words(string(runes[done:end]), rest, emit); err != nil {
				return err
			}
			done = end
		}
	}
	if err != nil {
		return err
	}
	return words(string(runes[done:]), rest, emit)
}

// byteRunes spells bytes as printable characters, as GPT-2's vocabulary does:
// those that print stand for themselves, and the rest take U+0100 onwards.
var byteRunes, runeBytes = func() (runes [256]rune, bytes map[rune]byte) {
	bytes = make(map[rune]byte)
	next := rune(256)
	for b := range rune(256) {
		runes[b] = b
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			runes[b], next = next, next+1
		}
		bytes[runes[b]] = byte(b)
	}
	return runes, bytes
}()
