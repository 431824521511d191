package tokenizer

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/scree-ml/scree/data/tokenizer/internal/charset"
	"github.com/scree-ml/scree/data/tokenizer/internal/pattern"
)

func newPreTokenizer(s stageSpec) (PreTokenizer, error) {
	spaces := split{matches: eachChar(unicode.IsSpace), behavior: removed}
	switch s.Type {
	case "", "Sequence":
		stages, err := each(s.PreTokenizers, newPreTokenizer)
		return preTokenizers(stages), err
	case "Split":
		matches, err := s.Pattern.compile()
		how, howErr := behaviorNamed(s.Behavior)
		return split{matches, how, s.Invert}, errors.Join(err, howErr)
	case "ByteLevel":
		return byteLevel{prefixSpace: *cmp.Or(s.AddPrefixSpace, new(false)), splits: *cmp.Or(s.UseRegex, new(true))}, nil
	case "Metaspace":
		return newMetaspace(s)
	case "BertPreTokenizer":
		return preTokenizers{spaces, split{matches: eachChar(charset.Named("stage-punctuation").Has), behavior: isolated}}, nil
	case "WhitespaceSplit":
		return spaces, nil
	case "Whitespace": // runs of word characters, and runs of the others
		return preTokenizers{spaces, split{matches: eachChar(wordChars().Has), behavior: contiguous}}, nil
	case "Punctuation":
		how, err := behaviorNamed(cmp.Or(s.Behavior, "Isolated"))
		return split{matches: eachChar(charset.Named("stage-punctuation").Has), behavior: how}, err
	case "Digits":
		digits := split{matches: eachChar(charset.Named("stage-digit").Has), behavior: contiguous}
		if s.IndividualDigits {
			digits.behavior = isolated
		}
		return digits, nil
	}
	return nil, unsupported("pre_tokenizer %q", s.Type)
}

var wordChars = charset.Lazy("stage-word")

type preTokenizers []PreTokenizer

func (all preTokenizers) PreTokenize(pieces []Text) (_ []Text, err error) {
	for _, p := range all {
		if pieces, err = p.PreTokenize(pieces); err != nil {
			break
		}
	}
	return pieces, err
}

// A matcher calls found with the bounds of each match, in order.
type matcher func(text string, found func(start, end int)) error

func eachChar(matches func(rune) bool) matcher {
	return func(text string, found func(start, end int)) error {
		for at, char := range text {
			if matches(char) {
				_, size := utf8.DecodeRuneInString(text[at:])
				found(at, at+size)
			}
		}
		return nil
	}
}

// A behavior says what a split does with its matches.
type behavior int

const (
	isolated behavior = iota
	removed
	mergedWithPrevious
	mergedWithNext
	contiguous
)

func behaviorNamed(name string) (behavior, error) {
	i := slices.Index([]string{"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"}, name)
	if i < 0 {
		return 0, unsupported("split behavior %q", name)
	}
	return behavior(i), nil
}

// joins reports whether two neighbours stay one piece, given which of them are matches.
func (b behavior) joins(first, second bool) bool {
	return b == mergedWithPrevious && !first && second || b == mergedWithNext && first && !second || b == contiguous && first == second
}

type split struct {
	matches  matcher
	behavior behavior
	invert   bool // the text between the matches counts as them
}

func (s split) PreTokenize(pieces []Text) ([]Text, error) {
	const typicalWord = 4
	words := make([]Text, 0, max(len(pieces), totalBytes(pieces)/typicalWord))
	var piece Text
	var first, done int // of the word in the making
	var begun, matched bool
	finish := func() {
		if first < done && (s.behavior != removed || !matched) {
			words = append(words, piece.slice(first, done))
		}
		first = done
	}
	add := func(end int, match bool) {
		if begun && !s.behavior.joins(matched, match) {
			finish()
		}
		done, begun, matched = end, true, match
	}
	found := func(start, end int) {
		if start > done {
			add(start, s.invert)
		}
		add(end, !s.invert)
	}
	for _, piece = range pieces {
		first, done, begun = 0, 0, false
		if err := s.matches(piece.String, found); err != nil {
			return nil, err
		}
		if done < len(piece.String) {
			add(len(piece.String), s.invert)
		}
		finish()
	}
	return words, nil
}

func totalBytes(pieces []Text) (n int) {
	for _, piece := range pieces {
		n += len(piece.String)
	}
	return n
}

// metaspace spells a space as a visible character, as SentencePiece does. It is a pre-tokenizer and a decoder.
type metaspace struct {
	mark   string
	scheme string // which pieces get a mark in front: always, first or never
	splits bool
}

func newMetaspace(s stageSpec) (metaspace, error) {
	m := metaspace{s.Replacement, cmp.Or(s.PrependScheme, "always"), *cmp.Or(s.Split, new(true))}
	if s.AddPrefixSpace != nil && !*s.AddPrefixSpace {
		m.scheme = "never"
	}
	if utf8.RuneCountInString(m.mark) != 1 || !slices.Contains([]string{"always", "first", "never"}, m.scheme) {
		return m, unsupported("Metaspace with replacement %q and prepend_scheme %q", m.mark, m.scheme)
	}
	return m, nil
}

func (m metaspace) PreTokenize(pieces []Text) ([]Text, error) {
	b, marked := newBuilder(2*totalBytes(pieces)), make([]Text, len(pieces))
	for i, piece := range pieces {
		wanted := m.scheme == "always" || m.scheme == "first" && piece.Origins[0].Start == 0
		if wanted && piece.String[0] != ' ' && !strings.HasPrefix(piece.String, m.mark) {
			b.write(m.mark, piece.Origins[0])
		}
		for at := strings.IndexByte(piece.String, ' '); at >= 0; at = strings.IndexByte(piece.String, ' ') {
			b.copy(piece.slice(0, at))
			b.write(m.mark, piece.Origins[at])
			piece = piece.slice(at+1, len(piece.String))
		}
		b.copy(piece)
		marked[i] = b.text()
	}
	if !m.splits {
		return marked, nil
	}
	return split{matches: pattern.Literal(m.mark).Each, behavior: mergedWithNext}.PreTokenize(marked)
}

func (m metaspace) Decode(tokens []string) []string {
	for i, token := range tokens {
		if i == 0 && m.scheme != "never" {
			tokens[i] = strings.ReplaceAll(token, m.mark, "")
		} else {
			tokens[i] = strings.ReplaceAll(token, m.mark, " ")
		}
	}
	return tokens
}
