package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"github.com/sugarme/tokenizer/spm"

	"github.com/scree-ml/scree/data/tokenizer/internal/charset"
)

// precompiled is SentencePiece's normalizer: a trie of strings, and what replaces each.
type precompiled struct{ *spm.Precompiled }

func newPrecompiled(charsmap []byte) (Normalizer, error) {
	const sizeBytes, blockBytes = 4, 4 * 256
	if len(charsmap) == 0 {
		return normalizers{}, nil
	}
	damaged := errors.New("precompiled_charsmap is damaged")
	if len(charsmap) < sizeBytes+blockBytes {
		return nil, damaged
	}
	if size := int(binary.LittleEndian.Uint32(charsmap)); size == 0 || size%blockBytes != 0 || size > len(charsmap)-sizeBytes {
		return nil, damaged
	}
	p, err := spm.NewPrecompiledFrom(charsmap)
	if err != nil {
		return nil, err
	}
	for i, unit := range p.Trie.Array { // a search checks no index
		if (i == 0 || unit.Label() <= 0xff) && uint(i)^unit.Offset() >= uint(len(p.Trie.Array)) {
			return nil, damaged
		}
	}
	return precompiled{p}, nil
}

// lookUp returns what replaces the shortest key that s starts with.
func (p precompiled) lookUp(s string) (replacement string, ok bool) {
	found := p.Trie.CommonPrefixSearch([]byte(s))
	if len(found) == 0 {
		return "", false
	}
	replacement, _, _ = strings.Cut(p.Normalized[min(found[0], len(p.Normalized)):], "\x00")
	return replacement, true
}

// Normalize replaces a short grapheme whole if it can, and otherwise each of its characters.
func (p precompiled) Normalize(t Text) (Text, error) {
	const shortBytes = 6
	edits := make([]edit, 0, len(t.String))
	for rest := t.String; rest != ""; {
		grapheme := firstGrapheme(rest)
		rest = rest[len(grapheme):]
		if count := utf8.RuneCountInString(grapheme); count > 1 && len(grapheme) < shortBytes {
			if replacement, ok := p.lookUp(grapheme); ok {
				edits = appendReplacement(edits, count, replacement)
				continue
			}
		}
		for _, char := range grapheme {
			if replacement, ok := p.lookUp(string(char)); ok {
				edits = appendReplacement(edits, 1, replacement)
			} else {
				edits = append(edits, edit{char, 1})
			}
		}
	}
	return t.edited(edits), nil
}

var marks = charset.Lazy("m")

func firstGrapheme(s string) string {
	if len(s) > 1 && s[0]|s[1] < utf8.RuneSelf && s[0] != '\r' { // much the commonest case
		return s[:1]
	}
	grapheme, _, _, _ := uniseg.FirstGraphemeClusterInString(s, -1)
	for _, char := range s[len(grapheme):] { // marks that are newer than that package's tables
		if !marks().Has(char) || unicode.IsMark(char) {
			break
		}
		grapheme = s[:len(grapheme)+utf8.RuneLen(char)]
	}
	return grapheme
}

// appendReplacement pairs the new characters with that many old ones. Any old ones left over go with the last edit.
func appendReplacement(edits []edit, old int, replacement string) []edit {
	for _, char := range replacement {
		edits, old = append(edits, edit{char, min(old, 1)}), max(old-1, 0)
	}
	if len(edits) > 0 {
		edits[len(edits)-1].replaces += old
	}
	return edits
}
