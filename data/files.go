package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/scree-ml/scree/data/internal/records"
	"github.com/scree-ml/scree/internal/progress"
)

// Files are the files that a corpus is made from. Their endings say how they are
// read: .jsonl or .ndjson, .csv or .tsv, .parquet, .bin for the tokens of nanoGPT
// or llm.c, and anything else as plain text, each with or without .gz. Text may
// have a byte-order mark and CRLF.
type Files struct {
	paths []string
	field string
	bytes int64
}

// FindFiles returns the files that the patterns name. Each is a file, a folder
// (all below it but hidden files) or a glob, and may start with $GOROOT, the
// folder of the Go installation.
//
// Field is the column of a table that holds the text. If it is empty, rows with
// prompt and completion fields are pairs, and the column of any other is "text".
func FindFiles(ctx context.Context, field string, patterns ...string) (*Files, error) {
	f := &Files{field: field}
	for _, pattern := range patterns {
		paths, err := expand(ctx, pattern)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			info, err := os.Stat(path)
			if err != nil {
				return nil, err
			}
			f.paths, f.bytes = append(f.paths, path), f.bytes+info.Size()
		}
	}
	return f, nil
}

// String names the first file and counts the rest.
func (f *Files) String() string {
	if len(f.paths) <= 1 {
		return strings.Join(f.paths, "")
	}
	return fmt.Sprintf("%s and %d more", f.paths[0], len(f.paths)-1)
}

// read emits every record, and reports progress if there is enough to wait for.
func (f *Files) read(ctx context.Context, label string, emit func(path string, r records.Record) error) error {
	var done int64
	for _, path := range f.paths {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		counted := &countedFile{File: file, report: func(bytes int) {
			if done += int64(bytes); f.bytes >= cacheFrom && done < f.bytes {
				progress.Report(ctx, label, done, f.bytes)
			}
		}}
		info, err := file.Stat()
		if err == nil {
			err = records.Read(counted, info.Size(), path, f.field, func(r records.Record) error { return cmp.Or(ctx.Err(), emit(path, r)) })
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

type countedFile struct {
	records.File
	report func(bytes int)
}

func (c *countedFile) Read(p []byte) (int, error) {
	n, err := c.File.Read(p)
	c.report(n)
	return n, err
}

func (c *countedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.File.ReadAt(p, offset)
	c.report(n)
	return n, err
}

func expand(ctx context.Context, pattern string) ([]string, error) {
	if rest, ok := strings.CutPrefix(pattern, "$GOROOT"); ok {
		root, err := goRoot(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s is part of a Go installation, and none was found (%w); "+
				"install Go from https://go.dev/dl, or use text of your own, as with -set data.train=my.txt", pattern, err)
		}
		pattern = root + filepath.FromSlash(rest)
	}
	roots := []string{pattern}
	if _, err := os.Stat(pattern); errors.Is(err, fs.ErrNotExist) {
		if roots, err = filepath.Glob(pattern); err != nil {
			return nil, fmt.Errorf("%s: %w", pattern, err)
		}
	}
	var paths []string
	for _, root := range roots {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			paths = append(paths, root)
			continue
		}
		err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
			switch hidden := path != "." && strings.HasPrefix(filepath.Base(path), "."); {
			case err != nil:
				return fmt.Errorf("%s: %w", root, err)
			case hidden && entry.IsDir():
				return fs.SkipDir
			case !hidden && !entry.IsDir():
				paths = append(paths, filepath.Join(root, path))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s: no such file", pattern)
	}
	return paths, nil
}

func goRoot(ctx context.Context) (string, error) {
	if root := os.Getenv("GOROOT"); root != "" {
		return root, nil
	}
	out, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	return strings.TrimSpace(string(out)), err
}
