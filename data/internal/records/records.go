// Package records reads documents, prompt and completion pairs, and tokens from
// the kinds of file that training data comes in, a little at a time.
package records

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/scree-ml/scree/internal/textfile"
)

// A Record is a document or a part of one, a pair, or some tokens.
type Record struct {
	Line int // or the row of a Parquet file; 0 in a file that has neither

	Text      string // or the prompt
	Continues bool   // it is the next part of the last document

	Pair       bool
	Completion string

	Tokens []int32
}

// A File is an open file.
type File interface {
	io.Reader
	io.ReaderAt
}

// Kind returns the endings that decide how a file is read.
func Kind(path string) (format string, compressed bool) {
	name, compressed := strings.CutSuffix(strings.ToLower(path), ".gz")
	return filepath.Ext(name), compressed
}

// Read emits the records of a file. Field names the column of a table; if it is
// empty, rows are pairs if they can be, and otherwise have a column "text".
func Read(file File, size int64, path, field string, emit func(Record) error) error {
	format, compressed := Kind(path)
	var content io.Reader = file
	if compressed {
		unzipped, err := gzip.NewReader(file)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		content = named{unzipped, path}
	}
	t := table{path, field, emit}
	switch format {
	case ".bin":
		return readTokens(bufio.NewReader(content), path, emit)
	case ".parquet":
		if compressed {
			return fmt.Errorf("%s: Parquet is compressed already; gunzip the file", path)
		}
		return t.readParquet(file, size)
	case ".jsonl", ".ndjson":
		return t.readJSONLines(textfile.NewReader(content, path))
	case ".csv", ".tsv":
		return t.readCSV(textfile.NewReader(content, path))
	}
	return readText(textfile.NewReader(content, path), emit)
}

// A named reader says which file its faults are in.
type named struct {
	io.Reader
	path string
}

func (n named) Read(p []byte) (int, error) {
	count, err := n.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s is cut short or damaged: %s", n.path, err.Error()) // so that it is not taken for the end
	}
	return count, err
}

func readText(r io.Reader, emit func(Record) error) error {
	const partBytes = 1 << 20
	buffered := bufio.NewReader(r)
	for continues := false; ; continues = true {
		var part strings.Builder
		_, err := io.CopyN(&part, buffered, partBytes)
		for next, _ := buffered.Peek(1); err == nil && len(next) > 0 && !utf8.RuneStart(next[0]); next, _ = buffered.Peek(1) {
			_, err = io.CopyN(&part, buffered, 1)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if emitErr := emit(Record{Text: part.String(), Continues: continues}); emitErr != nil || err != nil {
			return emitErr
		}
	}
}

// A table is a file of rows with named columns.
type table struct {
	path, field string
	emit        func(Record) error
}

func (t table) faultAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", t.path, line, fmt.Sprintf(format, args...))
}

// columns returns the places of the text, or of the prompt and the completion.
// Letter case and spaces count only if they must.
func (t table) columns(names []string) ([]int, error) {
	var ambiguous error
	find := func(want string) int {
		matches := func(name string) bool { return name == want }
		if !slices.Contains(names, want) {
			matches = func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), want) }
		}
		at := slices.IndexFunc(names, matches)
		if at >= 0 && slices.ContainsFunc(names[at+1:], matches) {
			ambiguous = fmt.Errorf("more than one field is named %q", want)
		}
		return at
	}
	if t.field == "" {
		if pair := []int{find("prompt"), find("completion")}; !slices.Contains(pair, -1) {
			return pair, ambiguous
		}
	}
	field := cmp.Or(t.field, "text")
	if at := find(field); at >= 0 {
		return []int{at}, ambiguous
	}
	return nil, fmt.Errorf("there is no field %q among %.40q; name the one that holds the text, or give prompt and completion", field, names[:min(len(names), 20)])
}

func (t table) emitRow(line int, cells []string) error {
	if len(cells) == 2 {
		return t.emit(Record{Line: line, Text: cells[0], Pair: true, Completion: cells[1]})
	}
	return t.emit(Record{Line: line, Text: cells[0]})
}
