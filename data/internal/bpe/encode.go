package bpe

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"
)

// A TextError is why one of the texts given to EncodeAll has no ids.
type TextError struct {
	Text int
	Err  error
}

func (e *TextError) Error() string { return e.Err.Error() }

// chunkBytes is how much text is encoded at once, which bounds the memory that it takes.
const chunkBytes = 64 << 10

// EncodeAll returns the ids of each text, working on all cores.
func (c *Codec) EncodeAll(texts []string) ([][]int32, error) {
	type chunk struct {
		of   int
		text string
		ids  []int32
		err  error
	}
	var chunks []chunk
	for i, text := range texts {
		for len(text) > 0 {
			cut := len(text)
			if cut > chunkBytes {
				cut = cmp.Or(c.lastCut(text[:chunkBytes]), cut)
			}
			chunks, text = append(chunks, chunk{of: i, text: text[:cut]}), text[cut:]
		}
	}
	var group sync.WaitGroup
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), len(chunks)) {
		group.Go(func() {
			e := encoder{Codec: c, known: make(map[string][]int32)}
			for i := int(next.Add(1)) - 1; i < len(chunks); i = int(next.Add(1)) - 1 {
				chunks[i].err = e.all(chunks[i].text)
				chunks[i].ids, e.ids = e.ids, nil
			}
		})
	}
	group.Wait()
	ids := make([][]int32, len(texts))
	for _, done := range chunks {
		if done.err != nil {
			return nil, &TextError{done.of, done.err}
		}
		ids[done.of] = append(ids[done.of], done.ids...)
	}
	return ids, nil
}

// lastCut returns the last place, or 0, at which text can be divided without
// changing a token, whatever follows it.
func (c *Codec) lastCut(text string) int {
	for at := len(text) - 1; at > 0; at-- {
		switch {
		case c.cutsAnywhere && utf8.RuneStart(text[at]):
			return at
		case c.cutsAtSpaces && (text[at] == ' ' || text[at] == '\n' && !c.splitters[len(c.splitters)-1].prefixSpace):
			if before, _ := utf8.DecodeLastRuneInString(text[:at]); !unicode.IsSpace(before) {
				return at
			}
		}
	}
	return 0
}

// Divide cuts the start of a longer text where that changes no token. The ids are
// those of the text between head and rest, which were found on the way.
func (c *Codec) Divide(text string) (head string, ids []int32, rest string, err error) {
	cut := c.lastCut(text)
	e := encoder{Codec: c, known: make(map[string][]int32)}
	rest, err = e.chunks(text[cut:])
	return text[:cut], e.ids, rest, err
}

// An encoder is one goroutine's output, and its memory of words.
type encoder struct {
	*Codec
	ids   []int32
	known map[string][]int32
}

func (e *encoder) all(text string) error {
	rest, err := e.chunks(text)
	if err != nil {
		return err
	}
	return e.text(rest)
}

// chunks encodes text that lastCut cannot divide, a chunk at a time, and returns what is left.
// The last tokens of a chunk depend on what follows it, so they are dropped. The next chunk
// starts well before them, at a token from which encoding afresh gives the same ids.
func (e *encoder) chunks(text string) (rest string, err error) {
	const margin, tries = 2 << 10, 64
next:
	for len(text) > chunkBytes {
		end, first := chunkBytes, len(e.ids)
		for end > chunkBytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		if err := e.text(text[:end]); err != nil {
			return "", err
		}
		for kept, cut, tried := len(e.ids)-1, end, 0; kept > first && tried < tries; kept-- {
			cut -= len(e.pieces[e.ids[kept]])
			if cut <= 0 || cut > end-margin || !utf8.RuneStart(text[cut]) {
				continue
			}
			afresh := encoder{Codec: e.Codec, known: e.known}
			if afresh.text(text[cut:end]) == nil && slices.Equal(afresh.ids, e.ids[kept:]) {
				e.ids, text = e.ids[:kept], text[cut:]
				continue next
			}
			tried++
		}
		e.ids = e.ids[:first]
		break
	}
	return text, nil
}

func (e *encoder) text(text string) error {
	done := 0
	if e.addedPattern != nil {
		for _, at := range e.addedPattern.FindAllStringIndex(text, -1) {
			if err := words(text[done:at[0]], e.splitters, e.word); err != nil {
				return err
			}
			e.ids, done = append(e.ids, e.added[text[at[0]:at[1]]]), at[1]
		}
	}
	return words(text[done:], e.splitters, e.word)
}

func (e *encoder) word(word string) (err error) {
	const maxKnown, maxWord = 1 << 18, 256
	ids, ok := e.known[word]
	if !ok {
		if ids, err = e.merge(word); err != nil {
			return err
		}
		if len(e.known) < maxKnown && len(word) <= maxWord {
			e.known[word] = ids
		}
	}
	e.ids = append(e.ids, ids...)
	return nil
}

func (c *Codec) merge(word string) ([]int32, error) {
	if c.byteLevel {
		word = spell(word)
	}
	if id, ok := c.vocab[word]; ok && c.ignoreMerges {
		return []int32{int32(id)}, nil
	}
	ids := make([]int32, 0, len(word))
	for _, char := range word {
		id, ok := c.vocab[string(char)]
		if !ok && c.byteLevel {
			return nil, fmt.Errorf("the tokenizer has no token for byte 0x%02x", runeBytes[char])
		} else if !ok {
			return nil, fmt.Errorf("the tokenizer has no token for %q", char)
		}
		ids = append(ids, int32(id))
	}
	return c.merges.apply(ids), nil
}
