package tokenizer

import (
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	encodings "golang.org/x/text/encoding/unicode"

	"github.com/scree-ml/scree/data/tokenizer/internal/pattern"
)

// byteChars spells bytes as printable characters, as GPT-2's vocabulary does:
// printable bytes stand for themselves, and the rest take U+0100 onwards.
var byteChars, charBytes = func() (chars [256]rune, bytes map[rune]byte) {
	bytes = make(map[rune]byte)
	next := rune(256)
	for b := range rune(256) {
		chars[b] = b
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			chars[b], next = next, next+1
		}
		bytes[chars[b]] = byte(b)
	}
	return chars, bytes
}()

var gpt2Words = sync.OnceValue(func() split {
	words, _ := pattern.Compile(`'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`) // tests cover it
	return split{matches: words.Each, behavior: isolated}
})

// byteLevel spells words with a character for each byte, so that no text is unknown.
// It is a pre-tokenizer and a decoder.
type byteLevel struct{ prefixSpace, splits bool }

func (l byteLevel) PreTokenize(pieces []Text) (_ []Text, err error) {
	words := slices.Clone(pieces)
	for i, piece := range pieces {
		if l.prefixSpace && piece.String[0] != ' ' {
			words[i] = piece.prepend(" ")
		}
	}
	if l.splits {
		words, err = gpt2Words().PreTokenize(words)
	}
	b := newBuilder(totalBytes(words) * 4 / 3)
	for i, word := range words {
		for at := range len(word.String) {
			b.writeRune(byteChars[word.String[at]], word.Origins[at])
		}
		words[i] = b.text()
	}
	return words, err
}

func (byteLevel) Decode(tokens []string) []string {
	var bytes []byte
	for _, token := range tokens {
		bytes = appendUnspelled(bytes, token)
	}
	valid, _ := encodings.UTF8.NewDecoder().Bytes(bytes) // it replaces what is bad, and cannot fail
	return []string{string(valid)}
}

// appendUnspelled takes a token that is no spelling of bytes, as an added one may be, as it is.
func appendUnspelled(bytes []byte, token string) []byte {
	before := len(bytes)
	for _, char := range token {
		b, ok := charBytes[char]
		if !ok {
			return append(bytes[:before], token...)
		}
		bytes = append(bytes, b)
	}
	return bytes
}

// trimOffsets is the post-processor that leaves a token's spaces out of its offsets.
// With prefixSpace, the first token's one space is not in the text, and is let be.
type trimOffsets struct{ prefixSpace bool }

func (p trimOffsets) PostProcess(sequences []Encoding) []Encoding {
	isSpace := func(char rune) bool { return char == byteChars[' '] || unicode.IsSpace(char) }
	for _, e := range sequences {
		for i, token := range e.tokens {
			chars, s := utf8.RuneCountInString(token), &e.Offsets[i]
			leading := chars - utf8.RuneCountInString(strings.TrimLeftFunc(token, isSpace))
			trailing := chars - utf8.RuneCountInString(strings.TrimRightFunc(token, isSpace))
			if p.prefixSpace && leading == 1 && (i == 0 || s.Start == 0) {
				leading = 0
			}
			source := e.sources[i]
			if utf8.RuneCountInString(source[:min(int(s.End), utf8.UTFMax*trailing)]) < trailing {
				trailing = 0
			}
			for ; leading > 0 && s.Start < s.End; leading-- {
				_, size := utf8.DecodeRuneInString(source[s.Start:])
				s.Start += int32(size)
			}
			for ; trailing > 0 && s.Start < s.End; trailing-- {
				_, size := utf8.DecodeLastRuneInString(source[:s.End])
				s.End -= int32(size)
			}
		}
	}
	return sequences
}
