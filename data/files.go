package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"

	"github.com/scree-ml/scree/data/internal/records"
	"github.com/scree-ml/scree/internal/progress"
)

// Files are the files that data is read from. Their endings say how: .json, .jsonl or
// .ndjson, .csv or .tsv, .parquet, .xlsx, .bin for the tokens of nanoGPT or llm.c, and
// anything else as plain text. Text and tokens may also end in .gz or .zst. Text may
// have a byte-order mark and any kind of line ending.
type Files struct {
	files   []file
	field   string
	columns map[string]string // the file's name for each field that has another
	format  records.Format
	bytes   int64
}

type file struct {
	path  string
	from  string   // the pattern that found it
	spool *os.File // what came through the path, if it is a pipe, which can be read only once
}

// A FileConfig says how files are read.
type FileConfig struct {
	// Field is the column of a table that holds the text. If it is empty, rows with
	// prompt and completion fields are pairs, and the column of any other is "text".
	Field string
	// Format, if not empty, overrides the endings: text, json, csv, tsv, plain-tsv
	// (in which quotes are text), parquet, xlsx or bin.
	Format string
}

// FindFiles is [FileConfig.Find] with only a field.
func FindFiles(ctx context.Context, field string, patterns ...string) (*Files, error) {
	return FileConfig{Field: field}.Find(ctx, patterns...)
}

// Find returns the files that the patterns name. Each is a file, a pipe, a folder or a
// glob, and may start with $GOROOT, the folder of the Go installation. Of a folder or a
// glob it leaves out hidden files, and those that only describe the data, as a README does.
func (c FileConfig) Find(ctx context.Context, patterns ...string) (*Files, error) {
	format, err := records.ParseFormat(c.Format)
	if err != nil {
		return nil, err
	}
	f := &Files{field: c.Field, format: format}
	for _, pattern := range patterns {
		paths, err := expand(ctx, pattern, format)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if err := f.add(pattern, path); err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

func (f *Files) add(pattern, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	next, size := file{path: path, from: pattern}, info.Size()
	switch {
	case info.Mode()&fs.ModeDevice != 0:
		return fmt.Errorf("%s is a device, not a file", path)
	case !info.Mode().IsRegular():
		pipe, err := os.Open(path)
		if err != nil {
			return err
		}
		next.spool, err = writeTemporary(func(w io.Writer) (err error) {
			size, err = io.Copy(w, pipe)
			return err
		})
		if err := errors.Join(err, pipe.Close()); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	f.files, f.bytes = append(f.files, next), f.bytes+size
	return nil
}

// writeTemporary returns an open file that has no name, and so ends with the process.
func writeTemporary(write func(io.Writer) error) (*os.File, error) {
	temporary, err := os.CreateTemp("", "scree-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(temporary.Name()) // Windows refuses, and clears the folder itself
	if err := write(temporary); err != nil {
		return nil, errors.Join(err, temporary.Close())
	}
	return temporary, nil
}

// Paths yields the pattern that found each file, and its path.
func (f *Files) Paths() iter.Seq2[string, string] {
	return func(yield func(pattern, path string) bool) {
		for _, next := range f.files {
			if !yield(next.from, next.path) {
				return
			}
		}
	}
}

// String names the first file and counts the rest.
func (f *Files) String() string {
	switch len(f.files) {
	case 0:
		return ""
	case 1:
		return f.files[0].path
	}
	return fmt.Sprintf("%s and %d more", f.files[0].path, len(f.files)-1)
}

// read emits every record.
func (f *Files) read(ctx context.Context, label string, emit func(path string, r records.Record) error) error {
	return f.each(ctx, label, func(file records.File) error {
		empty := true
		err := file.Records(f.textLayouts(), func(r records.Record) error {
			empty = false
			return emit(file.Path, r)
		})
		if empty && err == nil {
			file.Note("%s has no rows", file.Path)
		}
		return err
	})
}

// each opens the files in turn, and reports progress if there is a label and enough to wait for.
func (f *Files) each(ctx context.Context, label string, use func(records.File) error) error {
	var done int64
	report := func(bytes int) error {
		done += int64(bytes)
		if label != "" && f.bytes >= cacheFrom && done < f.bytes {
			progress.Report(ctx, label, done, f.bytes)
		}
		return ctx.Err()
	}
	note := func(format string, args ...any) { progress.Notef(ctx, format, args...) }
	for _, next := range f.files {
		err := next.open(func(content io.ReaderAt, size int64) error {
			return use(records.File{Content: io.NewSectionReader(counted{content, report}, 0, size), Path: next.path, Format: f.format, Note: note})
		})
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
	}
	return nil
}

func (f file) open(use func(content io.ReaderAt, size int64) error) (err error) {
	content := f.spool
	if content == nil {
		content, err = os.Open(f.path)
		if err != nil {
			return err
		}
		defer func() { _ = content.Close() }() // it was only read
	}
	info, err := content.Stat()
	if err != nil {
		return err
	}
	return use(content, info.Size())
}

type counted struct {
	io.ReaderAt
	report func(bytes int) error
}

func (c counted) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.ReaderAt.ReadAt(p, offset)
	return n, cmp.Or(err, c.report(n))
}
