package data

import (
	"errors"
	"hash/crc32"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/nn"
)

// A Corpus is tokenized data: one run of text, or prompt and completion pairs.
// A large one is mapped from a file, so it takes little memory, and is valid
// until Close.
type Corpus struct {
	// Tokens must not be modified.
	Tokens []int32
	// MaxID is the greatest of them.
	MaxID int32
	// Checksum is equal for corpora that have the same tokens and pairs.
	Checksum uint32

	pairs   []pair
	mapping *mapping // or nil, for a small one
	split   bool     // the mapping is another corpus's to close
}

// A pair is Tokens[Start:][:Length], of which the first Prompt are not scored.
type pair struct {
	Start          int64
	Prompt, Length int32
}

// A corpus is stored as its tokens, padded to 8 bytes, its pairs, and this.
type footer struct {
	Tokens, Pairs int64
	MaxID         int32
	Checksum      uint32
}

const footerBytes, pairBytes = 24, 16

var errDamagedCorpus = errors.New("the token cache is damaged")

// checkCorpus compares a stored corpus with its footer. It reads a little at a time,
// where going through a mapping would make all of it resident.
func checkCorpus(file io.ReaderAt, size int64) error {
	end := make([]footer, 1)
	if _, err := file.ReadAt(dtype.Bytes(end), size-footerBytes); err != nil || size%8 != 0 {
		return errDamagedCorpus
	}
	body, block := io.NewSectionReader(file, 0, size-footerBytes), make([]int32, 1<<16)
	found := footer{Tokens: end[0].Tokens, Pairs: end[0].Pairs}
	for left := found.Tokens; ; {
		n, err := io.ReadFull(body, dtype.Bytes(block))
		if n == 0 && !errors.Is(err, io.EOF) {
			return err
		} else if n == 0 {
			break
		}
		found.Checksum = crc32.Update(found.Checksum, crc32.IEEETable, dtype.Bytes(block)[:n])
		if tokens := min(left, int64(n/4)); tokens > 0 {
			found.MaxID, left = max(found.MaxID, slices.Max(block[:tokens])), left-tokens
		}
	}
	if found != end[0] {
		return errDamagedCorpus
	}
	return nil
}

func parseCorpus(content []byte) (*Corpus, error) {
	if len(content) >= footerBytes && len(content)%8 == 0 {
		body, f := content[:len(content)-footerBytes], dtype.View[footer](content[len(content)-footerBytes:])[0]
		size := int64(len(body))
		if table := size - f.Pairs*pairBytes; min(f.Tokens, f.Pairs) >= 0 && max(f.Tokens, f.Pairs) <= size && table == (f.Tokens+1)/2*8 {
			return &Corpus{Tokens: dtype.View[int32](body)[:f.Tokens], MaxID: f.MaxID, Checksum: f.Checksum, pairs: dtype.View[pair](body[table:])}, nil
		}
	}
	return nil, errDamagedCorpus
}

// Close releases the corpus, and those that were split from it.
func (c *Corpus) Close() error {
	if c == nil || c.mapping == nil || c.split {
		return nil
	}
	return c.mapping.close()
}

// Chunks yields Tokens a part at a time, each valid until the next, without making a large corpus resident.
func (c *Corpus) Chunks() iter.Seq2[[]int32, error] {
	return func(yield func([]int32, error) bool) {
		if c.mapping == nil || c.split {
			yield(c.Tokens, nil)
			return
		}
		block := make([]int32, 1<<16)
		for at := 0; at < len(c.Tokens); at += len(block) {
			chunk := block[:min(len(block), len(c.Tokens)-at)]
			if _, err := c.mapping.file.ReadAt(dtype.Bytes(chunk), 4*int64(at)); !yield(chunk, err) || err != nil {
				return
			}
		}
	}
}

// Sequences returns the corpus as examples of up to that length: [Windows] of text,
// or one sequence for each pair, whose targets are [nn.Ignore] in the prompt.
func (c *Corpus) Sequences(length int) Dataset[Sequence] { return c.dataset(length, false) }

// Examples is Sequences with each pair padded to the whole length.
func (c *Corpus) Examples(length int) Dataset[Sequence] { return c.dataset(length, true) }

func (c *Corpus) dataset(length int, padded bool) Dataset[Sequence] {
	var examples Dataset[Sequence] = Windows{c.Tokens, length}
	if c.pairs != nil {
		examples = pairs{c, length, padded}
	}
	if c.mapping != nil {
		return guarded{examples, c.mapping}
	}
	return examples
}

// Split cuts off a fraction of the end, but at least one example of that length.
func (c *Corpus) Split(fraction float64, length int) (head, tail *Corpus) {
	head, tail = new(*c), new(*c)
	head.split, tail.split = true, true
	cutOff := func(count, least int) int { return max(count-max(int(math.Round(fraction*float64(count))), least), 0) }
	if c.pairs == nil {
		cut := cutOff(len(c.Tokens), length+1)
		head.Tokens, tail.Tokens = c.Tokens[:cut], c.Tokens[cut:]
		return head, tail
	}
	cut := cutOff(len(c.pairs), 1)
	head.pairs, tail.pairs = c.pairs[:cut], c.pairs[cut:]
	return head, tail
}

type pairs struct {
	*Corpus
	length int
	padded bool
}

func (p pairs) Len() int { return len(p.pairs) }

func (p pairs) At(i int) (Sequence, error) {
	at := p.pairs[i]
	tokens := p.Tokens[at.Start:][:at.Length]
	if len(tokens) > p.length+1 {
		return Sequence{}, errors.New("a pair is longer than a sequence")
	}
	s := Sequence{tokens[:len(tokens)-1], append(slices.Repeat([]int32{nn.Ignore}, int(at.Prompt)-1), tokens[at.Prompt:]...)}
	if p.padded {
		s = pad(s, p.length)
	}
	return s, nil
}
