package data

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/edsrzf/mmap-go"

	"github.com/scree-ml/scree/data/internal/records"
	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/lockfile"
	"github.com/scree-ml/scree/internal/progress"
)

// cacheFrom is the size of input from which tokens are kept on disk.
const cacheFrom = 2 << 20

var errFirstRecord = errors.New("the file starts well")

// cachePath names the tokens by all that they depend on.
func (f *Files) cachePath(ctx context.Context, t *Tokenizer, config PairConfig) (string, error) {
	const formatVersion = 1
	sum := sha256.New()
	_, _ = fmt.Fprint(sum, formatVersion, " ", f.field, " ", *cmp.Or(config.End, new(int32(-1))), " ", config.MaxLength, " ") // a hash cannot fail
	printFiles(sum, t.Files())
	if bytes.Contains(t.Files()["tokenizer.json"], []byte(`"Regex"`)) {
		_, _ = fmt.Fprintln(sum, "as Oniguruma reads it") // version 1 read some patterns otherwise, under the plain key
	}
	if len(f.columns) > 0 {
		_, _ = fmt.Fprintln(sum, f.columns)
	}
	err := f.each(ctx, "", func(file records.File) error {
		// Tokens in the cache do not excuse a file that is not what its name says.
		file.Note = func(string, ...any) {}
		if err := file.Records(f.textLayouts(), func(records.Record) error { return errFirstRecord }); err != nil && !errors.Is(err, errFirstRecord) {
			return err
		}
		size, err := io.Copy(sum, io.NewSectionReader(file, 0, file.Size()))
		ending, compression := records.Endings(file.Path)
		// Version 1 of the readers gave other tokens for these endings, under the plain key.
		if f.format != "" || slices.Contains([]string{".json", ".csv", ".tsv"}, ending) {
			ending += " read as " + string(f.format)
		}
		_, _ = fmt.Fprintln(sum, size, ending, compression != "")
		return err
	})
	root, _ := os.UserCacheDir() // there may be no home
	return filepath.Join(cmp.Or(root, os.TempDir()), "scree", "tokens", fmt.Sprintf("%x.tokens", sum.Sum(nil))), err
}

// cached returns the corpus at path, which it first writes if that is absent or damaged.
// If the cache cannot be written, the corpus goes to a temporary file.
func cached(ctx context.Context, path string, write func(io.Writer) error) (*Corpus, error) {
	corpus, err := openCorpus(path)
	if err == nil {
		return corpus, nil
	}
	if errors.Is(err, errDamagedCorpus) {
		progress.Notef(ctx, "%v; making it again", err)
	}
	var inputErr error
	err = writeCache(ctx, path, func(w io.Writer) error {
		err := write(w)
		if fault, ok := errors.AsType[*fs.PathError](err); !ok || fault.Op != "write" {
			inputErr = err
		}
		return err
	})
	if err == nil {
		return openCorpus(path)
	}
	if err := cmp.Or(inputErr, ctx.Err()); err != nil {
		return nil, err
	}
	progress.Notef(ctx, "the tokens will not be cached: %v", err)
	file, err := writeTemporary(func(w io.Writer) error {
		buffered := bufio.NewWriter(w)
		return errors.Join(write(buffered), buffered.Flush())
	})
	if err != nil {
		return nil, err
	}
	return mapCorpus(file)
}

// writeCache also clears what killed writers left, if no live one shares the folder's lock.
func writeCache(ctx context.Context, path string, write func(io.Writer) error) error {
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	if release, err := lockfile.Try(folder + ".lock"); err == nil {
		atomicfile.RemoveLeftovers(folder)
		release()
	}
	release, err := lockfile.Share(ctx, folder+".lock")
	if err != nil {
		return err
	}
	defer release()
	return atomicfile.Write(path, write)
}

func openCorpus(path string) (*Corpus, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return mapCorpus(file)
}

// A mapping is a file in memory, and what the file was when it was checked.
type mapping struct {
	mmap.MMap
	file    *os.File
	checked fs.FileInfo
}

// mapCorpus takes over the file.
func mapCorpus(file *os.File) (corpus *Corpus, err error) {
	m := &mapping{file: file}
	m.checked, err = file.Stat()
	if err == nil {
		err = checkCorpus(file, m.checked.Size())
	}
	if err == nil {
		m.MMap, err = mmap.Map(file, mmap.RDONLY, 0)
	}
	if err == nil {
		corpus, err = parseCorpus(m.MMap)
	}
	if err != nil {
		_ = m.close() // the first error is the one that matters
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	corpus.mapping = m
	return corpus, nil
}

func (m *mapping) close() (err error) {
	if m.MMap != nil {
		err = m.Unmap()
	}
	if closeErr := m.file.Close(); !errors.Is(closeErr, fs.ErrClosed) {
		err = errors.Join(err, closeErr)
	}
	return err
}

// A guarded dataset copies each example out of a mapping, and fails if the file has changed.
type guarded struct {
	Dataset[Sequence]
	*mapping
}

func (g guarded) At(i int) (s Sequence, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // memory past the end of a file faults
	defer func() {
		fault := recover()
		if now, statErr := g.file.Stat(); statErr != nil || now.Size() != g.checked.Size() || !now.ModTime().Equal(g.checked.ModTime()) {
			s, err = Sequence{}, fmt.Errorf("the token cache %s changed while it was in use; resume, and it is made again", g.file.Name())
		} else if fault != nil {
			panic(fault)
		}
	}()
	s, err = g.Dataset.At(i)
	return Sequence{slices.Clone(s.Inputs), slices.Clone(s.Targets)}, err
}

// printFiles writes to a hash what fmt.Fprintln would, as format 1 has it, without holding all that text.
func printFiles(sum hash.Hash, files map[string][]byte) {
	text := []byte("map[")
	for i, name := range slices.Sorted(maps.Keys(files)) {
		if i > 0 {
			text = append(text, ' ')
		}
		text = append(text, name+":["...)
		for j, b := range files[name] {
			if j > 0 {
				text = append(text, ' ')
			}
			if text = strconv.AppendUint(text, uint64(b), 10); len(text) > 1<<16 {
				sum.Write(text)
				text = text[:0]
			}
		}
		text = append(text, ']')
	}
	sum.Write(append(text, "]\n"...))
}
