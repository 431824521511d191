// Package table finds the files that training data comes in, and reads their rows as people save them.
package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/scree-ml/scree/data/table/internal/records"
	"github.com/scree-ml/scree/internal/host/atomicfile"
	"github.com/scree-ml/scree/internal/host/progress"
)

// Files are the files that data is read from. Their endings say how: .json, .jsonl or
// .ndjson, .csv or .tsv, .parquet, .xlsx, .bin for the tokens of nanoGPT or llm.c, and
// anything else as plain text. Text and tokens may also end in .gz or .zst. Text may
// have a byte-order mark and any kind of line ending.
type Files struct {
	files     []file
	columns   map[string]string // the file's name for each field that has another
	tentative bool              // a row that lacks such a column may have the field under its own name
	format    records.Format
	bytes     int64
}

type file struct {
	path  string
	from  string   // the pattern that found it
	spool *os.File // what came through the path, if it is a pipe, which can be read only once
}

// Find returns the files that the patterns name. Each is a file, a pipe, a folder or a
// glob, and may start with $GOROOT, the folder of the Go installation. Of a folder or a
// glob it leaves out hidden files, and files that only describe the data, as a README does.
//
// A format that is not empty overrides the endings: text, json, csv, tsv, plain-tsv (in which
// quotes are text), parquet, xlsx or bin.
func Find(ctx context.Context, formatName string, patterns ...string) (*Files, error) {
	format, err := records.ParseFormat(formatName)
	if err != nil {
		return nil, err
	}
	f := &Files{format: format}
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
		next.spool, err = atomicfile.WriteTemporary(func(w io.Writer) (err error) {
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

// Bytes returns the size of all the files.
func (f *Files) Bytes() int64 { return f.bytes }

// Digest writes into a hash all that reading the files depends on.
func (f *Files) Digest(ctx context.Context, sum hash.Hash) error {
	_, _ = fmt.Fprintln(sum, f.format, f.columns, f.tentative) // a hash cannot fail
	return f.each(ctx, "", func(file records.File) error {
		_, _ = fmt.Fprintln(sum, filepath.Base(file.Path), file.Size())
		_, err := io.Copy(sum, file)
		return err
	})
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

// each opens the files in turn, and reports progress if there is a label and enough to wait for.
func (f *Files) each(ctx context.Context, label string, use func(records.File) error) error {
	const worthReporting = 2 << 20
	var done int64
	report := func(bytes int) error {
		done += int64(bytes)
		if label != "" && f.bytes >= worthReporting && done < f.bytes {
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
