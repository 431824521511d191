package tokenizer

import (
	"cmp"
	"unicode"

	"github.com/scree-ml/scree/data/tokenizer/internal/charset"
)

func newNormalizer(s stageSpec) (Normalizer, error) {
	switch s.Type {
	case "", "Sequence":
		stages, err := each(s.Normalizers, newNormalizer)
		return normalizers(stages), err
	case "NFC", "NFD", "NFKC", "NFKD":
		return unicodeForms[s.Type], nil
	case "BertNormalizer":
		return newBertNormalizer(s.CleanText, s.HandleChinese, s.Lowercase, s.StripAccents), nil
	case "Precompiled":
		return newPrecompiled(s.Charsmap)
	case "Replace":
		return newReplace(s)
	case "Prepend":
		return normalizer(func(t Text) Text { return t.prepend(s.Prepend) }), nil
	case "Strip":
		return stripSpace{s.StripLeft, s.StripRight}, nil
	case "Lowercase":
		return normalizer(lowercase), nil
	case "StripAccents":
		return dropping(charset.Named("stage-mark")), nil
	}
	return nil, unsupported("normalizer %q", s.Type)
}

type normalizers []Normalizer

func (all normalizers) Normalize(t Text) (_ Text, err error) {
	for _, n := range all {
		if t, err = n.Normalize(t); err != nil {
			break
		}
	}
	return t, err
}

// A normalizer is one that cannot fail.
type normalizer func(Text) Text

func (f normalizer) Normalize(t Text) (Text, error) { return f(t), nil }

func dropping(chars *charset.Set) normalizer {
	return func(t Text) Text { return t.without(chars.Has) }
}

func lowercase(t Text) Text {
	return t.rewrite(func(char rune) (string, bool) {
		switch lower := charset.Lower(char); {
		case char == 'İ': // the only one whose lower case is two characters
			return "i\u0307", true
		case lower != char:
			return string(lower), true
		}
		return "", false
	})
}

type stripSpace struct{ left, right bool }

func (s stripSpace) Normalize(t Text) (Text, error) {
	if s.left {
		t = t.slice(leadingSpace(t.String), len(t.String))
	}
	if s.right {
		t = t.slice(0, len(t.String)-trailingSpace(t.String))
	}
	return t, nil
}

// chinese is the blocks that BERT takes a character at a time.
var chinese = charset.Of(
	charset.Range{First: 0x3400, Last: 0x4dbf}, charset.Range{First: 0x4e00, Last: 0x9fff}, charset.Range{First: 0xf900, Last: 0xfaff},
	charset.Range{First: 0x20000, Last: 0x2a6df}, charset.Range{First: 0x2a700, Last: 0x2b81f},
	charset.Range{First: 0x2b920, Last: 0x2ceaf}, charset.Range{First: 0x2f800, Last: 0x2fa1f},
)

// newBertNormalizer strips accents, unless it is told, if it lowers the case.
func newBertNormalizer(clean, spaceChinese, lower bool, stripAccents *bool) (all normalizers) {
	control := charset.Named("bert-control")
	all = append(all, normalizer(func(t Text) Text {
		return t.rewrite(func(char rune) (string, bool) {
			switch {
			case clean && control.Has(char):
				return "", true
			case clean && char != ' ' && unicode.IsSpace(char):
				return " ", true
			case spaceChinese && chinese.Has(char):
				return " " + string(char) + " ", true
			}
			return "", false
		})
	}))
	if *cmp.Or(stripAccents, &lower) {
		all = append(all, unicodeForms["NFD"], dropping(charset.Named("bert-accent")))
	}
	if lower {
		all = append(all, normalizer(lowercase))
	}
	return all
}

// replace is a normalizer and a decoder.
type replace struct {
	matches matcher
	content string
}

func newReplace(s stageSpec) (replace, error) {
	matches, err := s.Pattern.compile()
	return replace{matches, s.Content}, err
}

// Normalize gives the content the origin of the match's last character.
func (r replace) Normalize(t Text) (Text, error) {
	if t.String == "" {
		return t, nil
	}
	b, done := newBuilder(len(t.String)), 0
	err := r.matches(t.String, func(start, end int) {
		origin := Span{t.Origins[0].Start, t.Origins[0].Start}
		if end > 0 {
			origin = t.Origins[end-1]
		}
		b.copy(t.slice(done, start))
		b.write(r.content, origin)
		done = end
	})
	b.copy(t.slice(done, len(t.String)))
	return b.text(), err
}

func (r replace) Decode(tokens []string) []string {
	for i, token := range tokens {
		replaced, _ := r.Normalize(NewText(token)) // a pattern that gives up leaves the rest as it is
		tokens[i] = replaced.String
	}
	return tokens
}
