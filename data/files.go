package data

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/textfile"
)

// A Document is the text of one file.
type Document struct{ Path, Text string }

// ReadText reads the plain text files that the patterns name. Each is a file, a
// folder (all below it but hidden files) or a glob, and may start with $GOROOT,
// the folder of the Go installation. Byte-order marks are honoured and CRLF
// becomes LF; text that is not UTF-8 is an error.
func ReadText(ctx context.Context, patterns ...string) ([]Document, error) {
	var documents []Document
	for _, pattern := range patterns {
		paths, err := expand(ctx, pattern)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if kind := strings.ToLower(filepath.Ext(path)); slices.Contains(notPlainText, kind) {
				return nil, fmt.Errorf("%s: only plain text can be read, not %s files; write the text to a .txt file", path, kind)
			}
			text, err := textfile.Read(path)
			if err != nil {
				return nil, err
			}
			documents = append(documents, Document{path, string(text)})
		}
	}
	return documents, nil
}

// Training on the syntax of these would be a silent mistake.
var notPlainText = []string{".jsonl", ".csv", ".tsv", ".parquet", ".gz", ".bin"}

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

// Tokenize returns the documents' tokens, with the tokenizer's end-of-text
// token, if it has one, between each and the next.
func Tokenize(ctx context.Context, t *Tokenizer, documents []Document) ([]int32, error) {
	var tokens []int32
	for i, document := range documents {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		ids, err := t.Encode(document.Text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", document.Path, err)
		}
		if end, ok := t.EndOfText(); ok && i > 0 {
			tokens = append(tokens, end)
		}
		tokens = append(tokens, ids...)
	}
	return tokens, nil
}
