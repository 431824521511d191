// Package bpe implements the byte-pair tokenizers that tokenizer.json describes.
package bpe

import (
	"encoding/json"
	"fmt"
	"strings"
)

// A spec is a tokenizer.json. Its truncation and padding are left out: those are
// for batches, and transformers turns them off unless it is asked for them.
type spec struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *component   `json:"normalizer"`
	PreTokenizer  *component   `json:"pre_tokenizer"`
	PostProcessor *component   `json:"post_processor"`
	Decoder       *component   `json:"decoder"`
	Model         modelSpec    `json:"model"`
}

type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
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

// A component is any stage of the pipeline, with the fields of all that we know.
type component struct {
	Type             string       `json:"type"`
	PreTokenizers    []*component `json:"pretokenizers,omitempty"`
	Processors       []*component `json:"processors,omitempty"`
	Normalizers      []*component `json:"normalizers,omitempty"`
	AddPrefixSpace   bool         `json:"add_prefix_space"`
	TrimOffsets      bool         `json:"trim_offsets"`
	UseRegex         *bool        `json:"use_regex,omitempty"`
	IndividualDigits bool         `json:"individual_digits,omitempty"`
	Pattern          *struct {
		Regex string `json:"Regex"`
	} `json:"pattern,omitempty"`
	Behavior string           `json:"behavior,omitempty"`
	Invert   bool             `json:"invert,omitempty"`
	Single   []map[string]any `json:"single,omitempty"`
}

// stages returns c with any Sequence spelled out.
func (c *component) stages() []*component {
	if c == nil {
		return nil
	}
	if c.Type != "Sequence" {
		return []*component{c}
	}
	var stages []*component
	for _, list := range [][]*component{c.PreTokenizers, c.Processors, c.Normalizers} {
		for _, inner := range list {
			stages = append(stages, inner.stages()...)
		}
	}
	return stages
}

type modelSpec struct {
	Type         string          `json:"type"`
	Dropout      float64         `json:"dropout,omitempty"`
	Unknown      string          `json:"unk_token,omitempty"`
	Prefix       string          `json:"continuing_subword_prefix,omitempty"`
	Suffix       string          `json:"end_of_word_suffix,omitempty"`
	ByteFallback bool            `json:"byte_fallback,omitempty"`
	IgnoreMerges bool            `json:"ignore_merges,omitempty"`
	Vocab        json.RawMessage `json:"vocab"` // other kinds of model have a list
	Merges       []merge         `json:"merges"`
}

// A merge is two tokens with a space between. Newer files have them as a list.
type merge string

func (m *merge) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(m))
	}
	var pair []string
	err := json.Unmarshal(data, &pair)
	*m = merge(strings.Join(pair, " "))
	return err
}

// settings is the part of tokenizer_config.json that bears on ids.
type settings struct {
	AddPrefixSpace *bool                 `json:"add_prefix_space"`
	AddBOS         bool                  `json:"add_bos_token"`
	AddEOS         bool                  `json:"add_eos_token"`
	SplitSpecial   bool                  `json:"split_special_tokens"`
	EOS            addedToken            `json:"eos_token"`
	Added          map[string]addedToken `json:"added_tokens_decoder"`
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("the tokenizer's %s is not supported", fmt.Sprintf(format, args...))
}

// check refuses whatever would give ids other than Hugging Face's. The
// pre-tokenizers are checked as they are built.
func (s *spec) check(settings *settings) error {
	m := &s.Model
	if m.Type != "BPE" && (m.Type != "" || m.Merges == nil) {
		return unsupported("model type %q", m.Type)
	}
	for _, feature := range []struct {
		name string
		used bool
	}{
		{"dropout", m.Dropout != 0}, {"continuing_subword_prefix", m.Prefix != ""}, {"end_of_word_suffix", m.Suffix != ""},
		{"byte_fallback", m.ByteFallback}, {"add_bos_token", settings.AddBOS}, {"add_eos_token", settings.AddEOS},
		{"split_special_tokens", settings.SplitSpecial},
	} {
		if feature.used {
			return unsupported("%s", feature.name)
		}
	}
	for _, stage := range s.Normalizer.stages() {
		return unsupported("normalizer %q", stage.Type)
	}
	for _, stage := range s.PostProcessor.stages() {
		if stage.Type != "ByteLevel" && (stage.Type != "TemplateProcessing" || len(stage.Single) > 1) {
			return unsupported("post_processor %q, which adds tokens,", stage.Type)
		}
	}
	if d := s.Decoder; d != nil && d.Type != "ByteLevel" && d.Type != "Fuse" {
		return unsupported("decoder %q", d.Type)
	}
	for _, t := range s.AddedTokens {
		if t.LStrip || t.RStrip || t.SingleWord {
			return unsupported("lstrip, rstrip or single_word on added token %q", t.Content)
		}
	}
	return nil
}
