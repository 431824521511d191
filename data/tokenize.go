package data

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/scree-ml/scree/data/internal/records"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/dtype"
)

// PairConfig says how rows with a prompt and a completion become examples.
type PairConfig struct {
	// End closes each completion; nil means the tokenizer's end-of-text token.
	End *int32
	// MaxLength, if not 0, is the sequence that each must fit. One that does not is an error.
	MaxLength int
}

// Tokenize returns the files' tokens. Each document has what the tokenizer's post-processor puts around
// a text, such as a BOS, and its end-of-text token, if it has one, goes between them. It streams, on all cores. The tokens of more
// than 2 MiB are cached by content, in scree/tokens under the user's cache folder.
func (f *Files) Tokenize(ctx context.Context, t *Tokenizer, config PairConfig) (*Corpus, error) {
	if end, ok := t.EndOfText(); ok && config.End == nil {
		config.End = &end
	}
	write := func(w io.Writer) error { return (&encoding{Tokenizer: t, PairConfig: config}).run(ctx, f, w) }
	if f.bytes < cacheFrom {
		var content bytes.Buffer
		if err := write(&content); err != nil {
			return nil, err
		}
		return parseCorpus(content.Bytes())
	}

	path, err := f.cachePath(ctx, t, config)
	if err != nil {
		return nil, err
	}
	return cached(ctx, path, write)
}

// An encoding gathers records into batches that are worth sharing among cores,
// and writes their tokens.
type encoding struct {
	*Tokenizer
	PairConfig
	out           io.Writer
	before, after []int32 // each text

	batch      []placed
	batchBytes int
	long       *longDocument // that is being streamed, or nil
	begun      bool          // some document has been written
	unpaired   bool
	pairs      []pair
	footer     footer
}

type placed struct {
	records.Record
	path string
}

// A longDocument is one that comes in several records.
type longDocument struct {
	placed
	*tokenizer.Stream
}

func (p placed) fault(err error) error {
	if p.Line == 0 {
		return fmt.Errorf("%s: %w", p.path, err)
	}
	return fmt.Errorf("%s:%d: %w", p.path, p.Line, err)
}

func (e *encoding) run(ctx context.Context, f *Files, w io.Writer) error {
	sum := crc32.NewIEEE()
	e.out = io.MultiWriter(w, sum)
	e.before, e.after = e.Surround()
	if err := f.read(ctx, "tokenizing", e.add); err != nil {
		return err
	}
	if err := cmp.Or(e.endLong(), e.flush()); err != nil {
		return err
	}
	_, err := e.out.Write(append(make([]byte, e.footer.Tokens%2*4), dtype.Bytes(e.pairs)...))
	e.footer.Pairs, e.footer.Checksum = int64(len(e.pairs)), sum.Sum32()
	_, footerErr := w.Write(dtype.Bytes([]footer{e.footer}))
	return cmp.Or(err, footerErr)
}

func (e *encoding) add(path string, r records.Record) error {
	const batchBytes, recordBytes = 4 << 20, 64
	if r.Continues {
		return e.continueLong(r.Text)
	}
	if err := e.endLong(); err != nil {
		return err
	}
	if e.batchBytes >= batchBytes {
		if err := e.flush(); err != nil {
			return err
		}
	}
	e.batch = append(e.batch, placed{Record: r, path: path})
	e.batchBytes += len(r.Text) + len(r.Completion) + 4*len(r.Tokens) + recordBytes
	return nil
}

func (e *encoding) continueLong(text string) error {
	if e.long == nil {
		last := len(e.batch) - 1
		e.long, e.batch = &longDocument{e.batch[last], e.NewStream()}, e.batch[:last]
		text, e.long.Text = e.long.Text+text, ""
		if err := e.flush(); err != nil {
			return err
		}
		if err := e.checkKind(e.long.Record); err != nil {
			return e.long.fault(err)
		}
		if err := e.write(e.opening()); err != nil {
			return err
		}
	}
	ids, err := e.long.Write(text)
	if err != nil {
		return e.long.fault(err)
	}
	return e.write(ids)
}

func (e *encoding) endLong() error {
	if e.long == nil {
		return nil
	}
	ids, err := e.long.Close()
	if err != nil {
		return e.long.fault(err)
	}
	e.long = nil
	return e.write(append(ids, e.after...))
}

func (e *encoding) flush() error {
	var texts []string
	for _, r := range e.batch {
		texts = append(texts, r.Text, r.Completion)
	}
	ids, err := e.EncodeAll(texts)
	if fault, ok := errors.AsType[*tokenizer.TextError](err); ok {
		return e.batch[fault.Index/2].fault(fault.Err)
	}
	for i, r := range e.batch {
		tokens, err := e.arrange(r.Record, ids[2*i], ids[2*i+1])
		if err != nil {
			return r.fault(err)
		}
		if err := e.write(tokens); err != nil {
			return err
		}
	}
	e.batch, e.batchBytes = nil, 0
	return nil
}

func (e *encoding) write(tokens []int32) error {
	if len(tokens) > 0 {
		e.footer.Tokens, e.footer.MaxID = e.footer.Tokens+int64(len(tokens)), max(e.footer.MaxID, slices.Max(tokens))
	}
	_, err := e.out.Write(dtype.Bytes(tokens))
	return err
}

func (e *encoding) checkKind(r records.Record) error {
	e.unpaired = e.unpaired || !r.Pair
	if e.unpaired && (r.Pair || e.pairs != nil) {
		return errors.New("prompt and completion pairs cannot be mixed with other text")
	}
	return nil
}

// opening returns the tokens that go before the next document.
func (e *encoding) opening() (tokens []int32) {
	if end, ok := e.EndOfText(); ok && e.begun && !slices.Contains(e.after, end) && !slices.Contains(e.before, end) {
		tokens = append(tokens, end)
	}
	e.begun = true
	return append(tokens, e.before...)
}

// arrange returns the tokens that a record adds to the corpus.
func (e *encoding) arrange(r records.Record, text, completion []int32) ([]int32, error) {
	switch err := e.checkKind(r); {
	case err != nil || r.Tokens != nil:
		return r.Tokens, err
	case !r.Pair:
		return slices.Concat(e.opening(), text, e.after), nil
	}
	text = slices.Concat(e.before, text)
	tokens := slices.Concat(text, completion)
	if e.End != nil {
		tokens = append(tokens, *e.End)
	}
	switch {
	case len(text) == 0 || len(tokens) == len(text):
		return nil, errors.New("the prompt is empty, or there is nothing to score")
	case e.MaxLength > 0 && len(tokens) > e.MaxLength+1:
		return nil, fmt.Errorf("the pair needs a sequence length of %d, not %d; raise that, shorten the row, or set data.overlong", len(tokens)-1, e.MaxLength)
	}
	e.pairs = append(e.pairs, pair{e.footer.Tokens, int32(len(text)), int32(len(tokens))})
	return tokens, nil
}
