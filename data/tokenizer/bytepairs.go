package tokenizer

import (
	"cmp"
	"maps"
	"slices"
)

// BytePairs describes a byte-pair tokenizer, for writing it in another format.
type BytePairs struct {
	Tokens       []string // by id; one that is not used is empty
	Merges       [][2]string
	IgnoreMerges bool
	// Splits has each stage that cuts words: its pattern or, if it has none, its type.
	Splits []string
	// SpellsBytes is true of GPT-2's kind of vocabulary, and SpacesAsMarks of SentencePiece's, which has byte fallback.
	SpellsBytes, SpacesAsMarks bool
	PrefixSpace                bool // a text is given one
	// PrefixOnlyFirst says that the text after a special token is given none.
	PrefixOnlyFirst bool
}

// BytePairs describes the tokenizer, if it is of that kind and normalizes nothing but spaces and, as NFC does, accents.
func (t *Tokenizer) BytePairs() (b BytePairs, ok bool) {
	model, ok := t.stages.Model.(*bpe)
	if !ok || model.prefix+model.suffix != "" {
		return b, false
	}
	b = BytePairs{Tokens: slices.Clone(t.tokens), IgnoreMerges: model.ignoreMerges, SpellsBytes: model.spellsBytes, SpacesAsMarks: model.bytes != nil}
	for _, pair := range slices.SortedFunc(maps.Keys(model.merges), func(a, b uint64) int { return int(model.merges[a].rank - model.merges[b].rank) }) {
		b.Merges = append(b.Merges, [2]string{t.tokens[pair>>32], t.tokens[uint32(pair)]})
	}
	for _, s := range t.front {
		switch s.Type {
		case "", "NFC":
		case "Prepend":
			b.PrefixSpace = true
		case "Replace":
			ok = ok && s.Pattern.String == " " && s.Content == spaceMark
		case "Metaspace":
			m, _ := newMetaspace(s) // loading has checked it
			b.PrefixSpace, b.PrefixOnlyFirst = m.scheme != "never", m.scheme == "first"
		case "ByteLevel":
			if b.PrefixSpace = *cmp.Or(s.AddPrefixSpace, new(false)); *cmp.Or(s.UseRegex, new(true)) {
				b.Splits = append(b.Splits, s.Type)
			}
		case "Split", "Digits":
			b.Splits = append(b.Splits, cmp.Or(s.Pattern.Regex, s.Type))
		default:
			ok = false
		}
	}
	return b, ok
}

// leaves returns a normalizer or a pre-tokenizer with any Sequence spelled out.
func (s stageSpec) leaves() (stages []stageSpec) {
	if s.Type != "Sequence" {
		return []stageSpec{s}
	}
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers) {
		stages = append(stages, inner.leaves()...)
	}
	return stages
}
