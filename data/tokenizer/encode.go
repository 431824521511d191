package tokenizer

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Encode returns the ids of text, with nothing added. A character that has no
// token is an error, unless the tokenizer has a token for what is unknown.
func (t *Tokenizer) Encode(text string) (ids []int32, err error) {
	if len(text) > windowBytes {
		s := t.NewStream()
		return s.advance(text, true)
	}
	err = t.walk(text, nil, func(token Token, _ int, _ string) { ids = append(ids, token.ID) })
	return ids, err
}

// A TextError is why one of the texts given to [Tokenizer.EncodeAll] has no ids.
type TextError struct {
	Index int
	Err   error
}

// Error gives the fault.
func (e *TextError) Error() string { return e.Err.Error() }

// Unwrap returns the fault.
func (e *TextError) Unwrap() error { return e.Err }

// EncodeAll is Encode for each text, on all cores. Its error is a [*TextError].
func (t *Tokenizer) EncodeAll(texts []string) ([][]int32, error) {
	ids := make([][]int32, len(texts))
	return ids, inParallel(len(texts), func(i int) (err error) {
		if ids[i], err = t.Encode(texts[i]); err != nil {
			return &TextError{i, err}
		}
		return nil
	})
}

// inParallel returns the error of the first item that has one.
func inParallel(count int, do func(i int) error) error {
	var group sync.WaitGroup
	var next atomic.Int64
	errs := make([]error, count)
	for range min(runtime.GOMAXPROCS(0), count) {
		group.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				errs[i] = do(i)
			}
		})
	}
	group.Wait()
	return cmp.Or(errs...)
}

// maxStretch bounds the text that is encoded at once, which takes about a hundred times its size.
const maxStretch = 16 << 20

// walk passes a text through the first three stages. It gives emit each token with its bytes in
// the text, the number of its word and, for an added token, all that it took in.
func (t *Tokenizer) walk(text string, literals []int, emit func(token Token, word int, matched string)) error {
	if len(text) > maxStretch {
		return fmt.Errorf("more than %d MiB of text would have to be tokenized in one piece, from %.40q on", maxStretch>>20, text)
	}
	cache, _ := t.caches.Get().(wordCache)
	if cache == nil {
		cache = make(wordCache)
	}
	defer t.caches.Put(cache)
	count := 0
	found := func(id int32, matched Text) {
		emit(Token{id, matched.original(Span{0, int32(len(matched.String))})}, count, matched.String)
		count++
	}
	tokenize := func(piece Text) error {
		words, err := t.stages.PreTokenizer.PreTokenize([]Text{piece})
		for i := 0; i < len(words) && err == nil; i, count = i+1, count+1 {
			err = cache.tokenize(t.stages.Model, words[i], func(token Token) { emit(token, count, "") })
		}
		return err
	}
	return t.added.cut(&t.added.raw, NewText(text), literals, found, func(piece Text) error {
		piece, err := t.stages.Normalizer.Normalize(piece)
		if err != nil {
			return err
		}
		return t.added.cut(&t.added.normalized, piece, literals, found, tokenize)
	})
}

// A wordCache holds the tokens of the short words that one goroutine has met.
type wordCache map[string][]Token

func (c wordCache) tokenize(model Model, word Text, emit func(Token)) (err error) {
	const maxWords, maxWordBytes = 1 << 14, 32
	for word.String != "" {
		part := word.String
		if m, ok := model.(*bpe); ok {
			part = part[:m.firstPart(part)]
		}
		tokens, known := c[part]
		if !known {
			if tokens, err = model.Tokenize(part); err != nil {
				return err
			}
			if len(c) == maxWords {
				clear(c)
			}
			if len(part) <= maxWordBytes {
				c[strings.Clone(part)] = slices.Clone(tokens)
			}
		}
		for _, token := range tokens {
			emit(Token{token.ID, word.original(token.Span)})
		}
		word = word.slice(len(part), len(word.String))
	}
	return nil
}
