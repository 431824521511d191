package tokenizer

import "encoding/json"

// Bytes returns the tokenizer whose ids are the bytes of the text.
func Bytes() *Tokenizer {
	stage := &plainStage{Type: "ByteLevel", UseRegex: new(false)}
	return builtIn(byteChars[:], stage, stage)
}

// Chars returns the tokenizer whose ids are the places of some distinct characters.
func Chars(chars []rune) *Tokenizer { return builtIn(chars, nil, &plainStage{Type: "Fuse"}) }

type plainStage struct {
	Type           string `json:"type"`
	AddPrefixSpace bool   `json:"add_prefix_space"`
	TrimOffsets    bool   `json:"trim_offsets"`
	UseRegex       *bool  `json:"use_regex,omitempty"`
}

// builtIn writes a tokenizer.json with no merges, and reads it. Token caches are named after its exact bytes.
func builtIn(chars []rune, preTokenizer, decoder *plainStage) *Tokenizer {
	type model struct {
		Type   string         `json:"type"`
		Vocab  map[string]int `json:"vocab"`
		Merges [0]string      `json:"merges"`
	}
	file := struct {
		AddedTokens   [0]string   `json:"added_tokens"`
		Normalizer    *plainStage `json:"normalizer"`
		PreTokenizer  *plainStage `json:"pre_tokenizer"`
		PostProcessor *plainStage `json:"post_processor"`
		Decoder       *plainStage `json:"decoder"`
		Model         model       `json:"model"`
	}{PreTokenizer: preTokenizer, Decoder: decoder, Model: model{Type: "BPE", Vocab: make(map[string]int)}}
	for id, char := range chars {
		file.Model.Vocab[string(char)] = id
	}
	var s spec
	encoded, _ := json.MarshalIndent(file, "", " ") // it was made here, from plain values
	_ = json.Unmarshal(encoded, &s)
	t, err := s.build(settings{}, map[string][]byte{specFile: encoded, settingsFile: []byte(genericSettings)})
	if err != nil {
		panic(err)
	}
	return t
}
