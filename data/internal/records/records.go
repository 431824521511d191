// Package records reads rows, documents, prompt and completion pairs, and tokens
// from the kinds of file that training data comes in, a little at a time.
package records

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// A Record is a document or a part of one, a pair, or some tokens.
type Record struct {
	Line int // or the row of a Parquet file or a sheet; 0 in a file that has neither

	Text      string // or the prompt
	Continues bool   // it is the next part of the last document

	Pair       bool
	Completion string

	Tokens []int32
}

// Content is the bytes of a file.
type Content interface {
	io.Reader
	io.ReaderAt
	Size() int64
}

// A File is a file that is open for reading.
type File struct {
	Content
	Path string
	// Format, if not empty, overrides the ending of Path.
	Format Format
	// Note is told what is passed over.
	Note func(format string, args ...any)
}

func (f File) faultAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.Path, line, fmt.Sprintf(format, args...))
}

// Records emits the records of a file. The rows of a table have one of the layouts,
// which is a document's one field or a pair's two.
func (f File) Records(layouts Layouts, emit func(Record) error) error {
	switch f.format() {
	case Tokens:
		return f.stream(func(r *bufio.Reader) error { return readTokens(r, f.Path, emit) })
	case Text:
		return f.text(func(r *bufio.Reader) error {
			if err := f.checkNoTable(r, layouts); err != nil {
				return err
			}
			return readText(r, emit)
		})
	}
	return f.Rows(layouts, func(row Row) error {
		record, err := row.record(layouts)
		if err != nil {
			return f.faultAt(row.Line, "%v", err)
		}
		return emit(record)
	})
}

func (r Row) record(layouts Layouts) (Record, error) {
	fields := layouts.match(r.names)
	if fields == nil {
		return Record{}, layouts.missing(r.names)
	}
	record, err := Record{Line: r.Line, Pair: len(fields) == 2}, error(nil)
	record.Text, err = r.Text(fields[0])
	if record.Pair && err == nil {
		record.Completion, err = r.Text(fields[1])
	}
	return record, err
}

// IsTable reports whether the file has rows, by its ending or its format.
func (f File) IsTable() bool { return f.format() != Text && f.format() != Tokens }

// CheckNoTable refuses a file that is plain text by its ending, and has rows of some layout.
func (f File) CheckNoTable(layouts Layouts) error {
	if f.format() != Text {
		return nil
	}
	return f.text(func(r *bufio.Reader) error { return f.checkNoTable(r, layouts) })
}

// Rows emits the rows of a table. Its header is the first line that has the fields of a layout.
func (f File) Rows(layouts Layouts, emit func(Row) error) error {
	switch f.format() {
	case JSON:
		return f.text(func(r *bufio.Reader) error { return f.readJSON(r, emit) })
	case CSV, TSV, PlainTSV:
		return f.text(func(r *bufio.Reader) error { return f.readDelimited(r, layouts, emit) })
	case Parquet:
		return f.readParquet(layouts, emit)
	case Workbook:
		return f.readWorkbook(layouts, emit)
	}
	return fmt.Errorf("%s is not a table by its ending; rename it, or give its format", f.Path)
}

func readText(r *bufio.Reader, emit func(Record) error) error {
	const partBytes = 1 << 20
	for continues := false; ; continues = true {
		var part strings.Builder
		_, err := io.CopyN(&part, r, partBytes)
		for next, _ := r.Peek(1); err == nil && len(next) > 0 && !utf8.RuneStart(next[0]); next, _ = r.Peek(1) {
			_, err = io.CopyN(&part, r, 1)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if emitErr := emit(Record{Text: part.String(), Continues: continues}); emitErr != nil || err != nil {
			return emitErr
		}
	}
}
