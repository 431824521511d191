package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

func newPostProcessor(s stageSpec) (PostProcessor, error) {
	var trim postProcessors
	if *cmp.Or(s.TrimOffsets, new(true)) {
		trim = postProcessors{trimOffsets{*cmp.Or(s.AddPrefixSpace, new(true))}}
	}
	cls, sep := slot{ids: []int32{s.Cls.id}}, slot{ids: []int32{s.Sep.id}}
	first, second := slot{sequence: 0}, slot{sequence: 1}
	switch s.Type {
	case "", "Sequence":
		stages, err := each(s.Processors, newPostProcessor)
		if countTemplates(postProcessors(stages)) > 1 {
			err = unsupported("post_processor with two stages that add tokens")
		}
		return postProcessors(stages), err
	case "ByteLevel":
		return trim, nil
	case "TemplateProcessing":
		return newTemplate(s)
	case "BertProcessing":
		return template{{cls, first, sep}, {cls, first, sep, second.ofType(1), sep.ofType(1)}}, nil
	case "RobertaProcessing":
		return append(trim, template{{cls, first, sep}, {cls, first, sep, sep, second, sep}}), nil
	}
	return nil, unsupported("post_processor %q", s.Type)
}

type postProcessors []PostProcessor

func (all postProcessors) PostProcess(sequences []Encoding) []Encoding {
	for _, p := range all {
		sequences = p.PostProcess(sequences)
	}
	return sequences
}

func countTemplates(p PostProcessor) (n int) {
	switch p := p.(type) {
	case template:
		return 1
	case postProcessors:
		for _, inner := range p {
			n += countTemplates(inner)
		}
	}
	return n
}

// A template lays out one sequence, and a pair.
type template [2][]slot

// A slot is some special tokens or, if it has none, a sequence.
type slot struct {
	ids      []int32
	sequence int
	typeID   int32
}

func (s slot) ofType(id int32) slot {
	s.typeID = id
	return s
}

func (t template) PostProcess(sequences []Encoding) (parts []Encoding) {
	for _, s := range t[len(sequences)-1] {
		part := sequences[s.sequence]
		if n := len(s.ids); n > 0 {
			nowhere := slices.Repeat([]int{none}, n)
			part = Encoding{IDs: s.ids, Offsets: make([]Span, n), Words: nowhere, Sequences: nowhere}
		}
		part.Types = slices.Repeat([]int32{s.typeID}, len(part.IDs))
		parts = append(parts, part)
	}
	return parts
}

type slotSpec struct {
	SpecialToken, Sequence *struct {
		ID     string
		TypeID int32 `json:"type_id"`
	}
}

func newTemplate(s stageSpec) (t template, err error) {
	for form, specs := range [][]slotSpec{s.Single, s.Pair} {
		var sequences string
		for _, spec := range specs {
			switch special := spec.SpecialToken; {
			case special != nil && len(s.SpecialTokens[special.ID].IDs) > 0:
				t[form] = append(t[form], slot{ids: s.SpecialTokens[special.ID].IDs, typeID: special.TypeID})
			case spec.Sequence != nil:
				t[form] = append(t[form], slot{sequence: strings.Index("AB", spec.Sequence.ID), typeID: spec.Sequence.TypeID})
				sequences += spec.Sequence.ID + " "
			default:
				return t, errors.New("the template of post_processor has a special token that it does not define")
			}
		}
		if form == 1 && specs == nil {
			t[form] = []slot{{sequence: 0}, {sequence: 1, typeID: 1}}
		} else if !slices.Contains([][]string{{"A "}, {"A B ", "B A "}}[form], sequences) {
			return t, unsupported("template with the sequences %q", strings.Fields(sequences))
		}
	}
	return t, nil
}

// A namedID is a list of a token and its id.
type namedID struct{ id int32 }

func (n *namedID) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &[2]any{nil, &n.id}) }
