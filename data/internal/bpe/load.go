package bpe

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/textfile"
)

const (
	specFile     = "tokenizer.json"
	settingsFile = "tokenizer_config.json"
	templateFile = "chat_template.jinja"
	endOfText    = "<|endoftext|>"
)

// genericSettings has transformers take tokenizer.json as it is.
const genericSettings = `{"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": false}` + "\n"

// Load reads a tokenizer.json, or the tokenizer of a folder or a hub name.
func Load(ctx context.Context, name string) (*Codec, error) {
	l := loader{ctx: ctx, files: make(map[string][]byte)}
	path, err := name, error(nil)
	if info, statErr := os.Stat(name); statErr == nil && !info.IsDir() {
		l.files[settingsFile] = []byte(genericSettings)
		err = l.read(specFile, path, &l.spec)
	} else {
		path, err = l.readRepo(name)
	}
	if err != nil {
		return nil, err
	}
	codec, err := newCodec(&l.spec, &l.settings, l.files)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	codec.template = l.template
	return codec, nil
}

type loader struct {
	ctx      context.Context
	repo     hub.Repo
	spec     spec
	settings settings
	files    map[string][]byte
	template []byte
}

// read decodes a file into v, and keeps it for saving under name.
func (l *loader) read(name, path string, v any) (err error) {
	if err := textfile.ReadJSON(path, v); err != nil {
		return err
	}
	l.files[name], err = textfile.Read(path)
	return err
}

func (l *loader) readOptional(name string, v any) error {
	path, err := l.repo.Optional(l.ctx, name)
	if path == "" || err != nil {
		return err
	}
	return l.read(name, path, v)
}

func (l *loader) readRepo(name string) (path string, err error) {
	if l.repo, err = hub.Open(name); err != nil {
		return "", err
	}
	if path, err = l.repo.FirstOf(l.ctx, specFile, "vocab.json"); err != nil {
		return "", err
	}
	if err := l.readOptional(settingsFile, &l.settings); err != nil {
		return "", err
	}
	template, err := l.repo.Extra(l.ctx, templateFile)
	if template != "" && err == nil {
		l.template, err = os.ReadFile(template)
	}
	if err != nil {
		return "", err
	}
	if filepath.Base(path) == specFile {
		return path, l.read(specFile, path, &l.spec)
	}
	return path, l.readVocabAndMerges(path)
}

// readVocabAndMerges reads GPT-2's original pair of files.
func (l *loader) readVocabAndMerges(vocabPath string) error {
	l.spec = byteLevel(nil, true)
	var vocab, added map[string]int
	if err := l.read("vocab.json", vocabPath, &vocab); err != nil {
		return err
	}
	l.spec.Model.Vocab = l.files["vocab.json"]
	path, err := l.repo.File(l.ctx, "merges.txt")
	if err != nil {
		return err
	}
	if l.files["merges.txt"], err = textfile.Read(path); err != nil {
		return err
	}
	for line := range strings.SplitSeq(string(l.files["merges.txt"]), "\n") {
		if line != "" && !strings.HasPrefix(line, "#version") {
			l.spec.Model.Merges = append(l.spec.Model.Merges, merge(line))
		}
	}

	if err := l.readOptional("added_tokens.json", &added); err != nil {
		return err
	}
	if id, ok := vocab[endOfText]; ok {
		l.spec.AddedTokens = append(l.spec.AddedTokens, addedToken{ID: id, Content: endOfText})
	}
	for content, id := range added {
		l.spec.AddedTokens = append(l.spec.AddedTokens, addedToken{ID: id, Content: content})
	}
	for id, token := range l.settings.Added {
		if token.ID, err = strconv.Atoi(id); err != nil {
			return fmt.Errorf("%s: added token %q has id %q", settingsFile, token.Content, id)
		}
		l.spec.AddedTokens = append(l.spec.AddedTokens, token)
	}
	return nil
}

// byteLevel returns a spec with no merges, whose ids are the places of tokens.
func byteLevel(tokens []rune, useRegex bool) spec {
	vocab := make(map[string]int, len(tokens))
	for id, token := range tokens {
		vocab[string(token)] = id
	}
	encoded, _ := json.Marshal(vocab) // a map of strings cannot fail
	stage := &component{Type: "ByteLevel", UseRegex: &useRegex}
	return spec{
		AddedTokens: []addedToken{}, PreTokenizer: stage, Decoder: stage,
		Model: modelSpec{Type: "BPE", Vocab: encoded, Merges: []merge{}},
	}
}

// Bytes returns the tokenizer whose ids are bytes.
func Bytes() *Codec { return builtIn(byteLevel(slices.Clone(byteRunes[:]), false)) }

// Chars returns the tokenizer whose ids are the places of the characters.
func Chars(chars []rune) *Codec {
	s := byteLevel(chars, false)
	s.PreTokenizer, s.Decoder = nil, &component{Type: "Fuse"}
	return builtIn(s)
}

func builtIn(s spec) *Codec {
	encoded, _ := json.MarshalIndent(s, "", " ") // it was made here, from plain values
	codec, err := newCodec(&s, new(settings), map[string][]byte{specFile: encoded, settingsFile: []byte(genericSettings)})
	if err != nil {
		panic(err)
	}
	return codec
}
