package tokenizer

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/scree-ml/scree/data/tokenizer/internal/charset"
)

// A unicodeForm asks package norm only about single characters and pairs. That keeps each
// character's origin, and adds no joiner to a long run of marks, as norm itself would.
type unicodeForm struct{ form, decomposed norm.Form }

var unicodeForms = map[string]unicodeForm{
	"NFC": {norm.NFC, norm.NFD}, "NFD": {norm.NFD, norm.NFD}, "NFKC": {norm.NFKC, norm.NFKD}, "NFKD": {norm.NFKD, norm.NFKD},
}

// normalizable leaves out the characters that are newer than Hugging Face's tables.
var normalizable = charset.Lazy("normalizable")

func combiningClass(char rune) uint8 {
	if !normalizable().Has(char) {
		return 0
	}
	return norm.NFD.PropertiesString(string(char)).CCC()
}

func (f unicodeForm) Normalize(t Text) (Text, error) {
	if f.form.QuickSpanString(t.String) == len(t.String) {
		return t, nil
	}
	edits := f.decompose(t.String)
	if f.form != f.decomposed {
		edits = compose(edits)
	}
	return t.edited(edits), nil
}

func (f unicodeForm) decompose(s string) []edit {
	edits := make([]edit, 0, len(s))
	for _, char := range s {
		if !normalizable().Has(char) {
			edits = append(edits, edit{char, 1})
			continue
		}
		replaces := 1
		for _, part := range f.decomposed.String(string(char)) {
			edits, replaces = append(edits, edit{part, replaces}), 0
		}
	}
	for first, end := 0, 0; first < len(edits); first = end + 1 { // each run of marks goes in order of class
		for end = first; end < len(edits) && combiningClass(edits[end].char) != 0; {
			end++
		}
		if end > first+1 {
			slices.SortStableFunc(edits[first:end], func(a, b edit) int { return cmp.Compare(combiningClass(a.char), combiningClass(b.char)) })
		}
	}
	return edits
}

// compose joins each character to the last starter, unless one between them blocks it.
func compose(edits []edit) []edit {
	composed, starter := edits[:0], -1
	for _, e := range edits {
		class, last := combiningClass(e.char), len(composed)-1
		if starter >= 0 && (starter == last || combiningClass(composed[last].char) < class) {
			if joined, ok := join(composed[starter].char, e.char); ok {
				composed[starter] = edit{joined, composed[starter].replaces + e.replaces}
				continue
			}
		}
		if class == 0 {
			starter = len(composed)
		}
		composed = append(composed, e)
	}
	return composed
}

func join(starter, next rune) (joined rune, ok bool) {
	if next < utf8.RuneSelf || norm.NFC.PropertiesString(string(next)).BoundaryBefore() {
		return 0, false
	}
	pair := norm.NFC.String(string([]rune{starter, next}))
	joined, size := utf8.DecodeRuneInString(pair)
	return joined, size == len(pair) && normalizable().Has(joined)
}
