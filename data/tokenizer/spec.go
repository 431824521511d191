package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/tokenizer/internal/pattern"
)

// A spec is a tokenizer.json. Its truncation and padding are left out: both are
// for batches, and transformers turns them off unless it is asked for them.
type spec struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    stageSpec
	PreTokenizer  stageSpec `json:"pre_tokenizer"`
	Model         modelSpec
	PostProcessor stageSpec `json:"post_processor"`
	Decoder       stageSpec
}

// A stageSpec is any stage but the model, with the fields of all the types that we know.
type stageSpec struct {
	Type                                             string
	Normalizers, PreTokenizers, Processors, Decoders []stageSpec

	Pattern                     patternSpec
	Behavior, Content, Prepend  string
	Prefix, Suffix, Replacement string
	Invert, Lowercase, Cleanup  bool
	Start, Stop                 int
	Split                       *bool
	Charsmap                    []byte `json:"precompiled_charsmap"`
	CleanText                   bool   `json:"clean_text"`
	HandleChinese               bool   `json:"handle_chinese_chars"`
	StripAccents                *bool  `json:"strip_accents"`
	StripLeft                   bool   `json:"strip_left"`
	StripRight                  bool   `json:"strip_right"`
	AddPrefixSpace              *bool  `json:"add_prefix_space"`
	PrependScheme               string `json:"prepend_scheme"`
	UseRegex                    *bool  `json:"use_regex"`
	TrimOffsets                 *bool  `json:"trim_offsets"`
	IndividualDigits            bool   `json:"individual_digits"`

	Cls, Sep      namedID
	Single, Pair  []slotSpec
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`
}

// UnmarshalJSON refuses a stage with no type, since an empty type stands for no stage.
func (s *stageSpec) UnmarshalJSON(data []byte) error {
	type fields stageSpec
	if err := json.Unmarshal(data, (*fields)(s)); err != nil || s.Type != "" || string(data) == "null" {
		return err
	}
	return unsupported("stage with no type, %.60s,", data)
}

// byteLevels returns the ByteLevel stages within a pre-tokenizer.
func (s *stageSpec) byteLevels() (found []*stageSpec) {
	if s.Type == "ByteLevel" {
		return []*stageSpec{s}
	}
	for i := range s.PreTokenizers {
		found = append(found, s.PreTokenizers[i].byteLevels()...)
	}
	return found
}

func each[S any](specs []stageSpec, build func(stageSpec) (S, error)) ([]S, error) {
	stages := make([]S, len(specs))
	for i, s := range specs {
		var err error
		if stages[i], err = build(s); err != nil {
			return nil, err
		}
	}
	return stages, nil
}

type patternSpec struct{ String, Regex string }

func (p patternSpec) compile() (matcher, error) {
	if p.String != "" {
		return pattern.Literal(p.String).Each, nil
	}
	compiled, err := pattern.Compile(p.Regex)
	if err != nil {
		return nil, err
	}
	return compiled.Each, nil
}

type modelSpec struct {
	Type         string
	Vocab        json.RawMessage // a map or, for Unigram, a list
	Merges       []merge
	Dropout      float64
	Unknown      string `json:"unk_token"`
	UnknownID    *int32 `json:"unk_id"`
	FuseUnknown  bool   `json:"fuse_unk"`
	Prefix       string `json:"continuing_subword_prefix"`
	Suffix       string `json:"end_of_word_suffix"`
	ByteFallback bool   `json:"byte_fallback"`
	IgnoreMerges bool   `json:"ignore_merges"`
	MaxChars     *int   `json:"max_input_chars_per_word"`
}

// A merge is two tokens. Older files have them in one string, with a space between.
type merge [2]string

func mergeOf(line string) merge {
	left, right, _ := strings.Cut(line, " ")
	return merge{left, right}
}

func (m *merge) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, (*[2]string)(m))
	}
	var line string
	err := json.Unmarshal(data, &line)
	*m = mergeOf(line)
	return err
}

// settings is the part of tokenizer_config.json that bears on ids.
type settings struct {
	AddPrefixSpace *bool         `json:"add_prefix_space"`
	SplitSpecial   bool          `json:"split_special_tokens"`
	BOS            addedToken    `json:"bos_token"`
	EOS            addedToken    `json:"eos_token"`
	Templates      chatTemplates `json:"chat_template"`

	// The rest count only where there is no tokenizer.json, as in transformers.
	Class         string                `json:"tokenizer_class"`
	AddBOS        bool                  `json:"add_bos_token"`
	AddEOS        bool                  `json:"add_eos_token"`
	Added         map[string]addedToken `json:"added_tokens_decoder"`
	Lowercase     *bool                 `json:"do_lower_case"`
	StripAccents  *bool                 `json:"strip_accents"`
	HandleChinese *bool                 `json:"tokenize_chinese_chars"`
	Unknown       addedToken            `json:"unk_token"`
	Cls           addedToken            `json:"cls_token"`
	Sep           addedToken            `json:"sep_token"`
	Pad           addedToken            `json:"pad_token"`
	Mask          addedToken            `json:"mask_token"`
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("the tokenizer's %s is not supported", fmt.Sprintf(format, args...))
}

func (s *spec) build(settings settings, files map[string][]byte) (*Tokenizer, error) {
	byteLevels := s.PreTokenizer.byteLevels()
	for _, stage := range byteLevels {
		stage.AddPrefixSpace = cmp.Or(settings.AddPrefixSpace, stage.AddPrefixSpace)
	}
	t, errs := &Tokenizer{settings: settings, files: files}, make([]error, 5)
	t.front = append(s.Normalizer.leaves(), s.PreTokenizer.leaves()...)
	t.likeGPT2 = s.PreTokenizer.Type == "ByteLevel" && *cmp.Or(s.PreTokenizer.UseRegex, new(true))
	t.stages.Normalizer, errs[0] = newNormalizer(s.Normalizer)
	t.stages.PreTokenizer, errs[1] = newPreTokenizer(s.PreTokenizer)
	t.stages.Model, errs[2] = newModel(&s.Model, &t.vocabulary, byteLevels != nil)
	t.stages.PostProcessor, errs[3] = newPostProcessor(s.PostProcessor)
	t.stages.Decoder, errs[4] = newDecoder(s.Decoder)
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	if err := t.addTokens(s.AddedTokens); err != nil {
		return nil, err
	}
	added := slices.Concat(t.join(make([]Encoding, 1), Options{}).IDs, t.join(make([]Encoding, 2), Options{}).IDs)
	if slices.ContainsFunc(added, func(id int32) bool { return id < 0 || int(id) >= t.Size() }) {
		return nil, errors.New("post_processor adds a token that is not in the vocabulary")
	}
	return t, nil
}
