// Package tokenizer turns text into ids and back, as Hugging Face's tokenizers library does.
//
// A tokenizer.json describes five [Stages]. Its added tokens are cut out of a text first,
// and the rest passes through the normalizer, the pre-tokenizer and the model. The
// post-processor then puts special tokens around that, and the decoder goes the other way.
package tokenizer

import (
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/scree-ml/scree/internal/host/atomicfile"
)

// A Normalizer rewrites text, as by lowering its case.
type Normalizer interface {
	Normalize(text Text) (Text, error)
}

// A PreTokenizer cuts pieces of text into words, which no token spans. None of either is empty.
type PreTokenizer interface {
	PreTokenize(pieces []Text) ([]Text, error)
}

// A Model cuts a word into the tokens of its vocabulary.
type Model interface {
	Tokenize(word string) ([]Token, error)
}

// A PostProcessor makes the parts of a model's input of one sequence, or of a pair.
type PostProcessor interface {
	PostProcess(sequences []Encoding) []Encoding
}

// A Decoder rewrites tokens, so that joined they are text. It may change its argument.
type Decoder interface {
	Decode(tokens []string) []string
}

// Stages are the parts of a tokenizer. None is nil, and all are safe for concurrent use.
type Stages struct {
	Normalizer    Normalizer
	PreTokenizer  PreTokenizer
	Model         Model
	PostProcessor PostProcessor
	Decoder       Decoder
}

// A Token is an id, and the bytes of a word or a text that it stands for.
type Token struct {
	ID int32
	Span
}

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	stages   Stages
	front    []stageSpec // of the normalizer and the pre-tokenizer
	likeGPT2 bool        // its only pre-tokenizer is ByteLevel, which cuts words
	vocabulary
	added    addedTokens
	settings settings

	files     map[string][]byte
	templates map[string][]byte // the files of chat templates, by name
	caches    sync.Pool         // of wordCache
}

// Stages returns the parts of the tokenizer.
func (t *Tokenizer) Stages() Stages { return t.stages }

// Size returns one more than the greatest id.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// ID returns the id of a token as the vocabulary spells it.
func (t *Tokenizer) ID(token string) (id int32, ok bool) {
	id, ok = t.ids[token]
	return id, ok
}

// EndOfText returns the token that separates documents, if there is one.
func (t *Tokenizer) EndOfText() (id int32, ok bool) {
	if name := t.settings.EOS.Content; name != "" {
		return t.ID(name)
	}
	id, ok = t.ID(endOfText)
	if !ok || !t.IsAdded(id) {
		return 0, false
	}
	return id, true
}

// Files returns the files that the ids depend on, by name. They must not be modified.
func (t *Tokenizer) Files() map[string][]byte { return maps.Clone(t.files) }

// Save writes the tokenizer's files into a folder, for [Load] and for Python's transformers.
func (t *Tokenizer) Save(folder string) error {
	files := t.Files()
	maps.Copy(files, t.templates)
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o777); err != nil {
			return err
		}
		if err := atomicfile.WriteBytes(filepath.Join(folder, name), content); err != nil {
			return err
		}
	}
	return nil
}
