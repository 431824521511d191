package tensor

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/edsrzf/mmap-go"
	"github.com/nlpodyssey/safetensors"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// Save writes tensors and metadata, which may be nil, to a safetensors file. The
// file appears whole or not at all.
func Save(tensors map[string]*Tensor, path string, metadata map[string]string) error {
	streams := make(map[string]Stream, len(tensors))
	for name, t := range tensors {
		checkOperands("save", t)
		streams[name] = StreamOf(t)
	}
	return SaveStreams(streams, path, metadata)
}

// Load reads every tensor of a safetensors file, and its metadata.
func Load(path string) (tensors map[string]*Tensor, metadata map[string]string, err error) {
	f, err := Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	tensors = make(map[string]*Tensor)
	for _, name := range f.Names() {
		if tensors[name], err = f.Tensor(name); err != nil {
			return nil, nil, err
		}
	}
	return tensors, f.Metadata(), nil
}

// A File is an open safetensors file, from which tensors are read one by one.
type File struct {
	file     *os.File
	start    int64 // of the data
	infos    map[string]*safetensors.TensorInfo
	metadata map[string]string
}

// Open opens a safetensors file and checks its header, which may take up to
// 100 MB, against its size.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	if err := f.readHeader(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return f, nil
}

func (f *File) readHeader() error {
	if info, err := f.file.Stat(); err == nil && (info.IsDir() || info.Size() == 0) {
		return errors.New("not a safetensors file: it is empty or a folder")
	}
	content, err := mmap.Map(f.file, mmap.RDONLY, 0) // only the header's pages are touched
	if err != nil {
		return err
	}
	defer func() { _ = content.Unmap() }()
	size, header, err := safetensors.ReadMetadata(content)
	switch {
	case err == nil:
		f.start, f.infos, f.metadata = int64(size)+8, header.Tensors(), header.Metadata()
		return nil
	case lowBitType.Match(content[:min(len(content), 1<<24)]):
		return fmt.Errorf("it has tensors of the type %s, which is not supported; use the model in BF16 or F32", lowBitType.FindSubmatch(content)[1])
	case bytes.HasPrefix(content, []byte("version https://git-lfs")):
		return errors.New("this is a Git LFS pointer, not the tensors; fetch them with `git lfs pull`")
	case bytes.HasPrefix(content, []byte("PK\x03\x04")) || bytes.HasPrefix(content, []byte("\x80\x02")):
		return errors.New("this is a PyTorch pickle, not safetensors; convert it in Python with safetensors.torch.save_file(torch.load(path), out)")
	}
	return fmt.Errorf("not a whole safetensors file, so it is cut short or damaged: %w", err)
}

// lowBitType matches the format's floats of 8 bits and fewer, in a header.
var lowBitType = regexp.MustCompile(`"dtype"\s*:\s*"(F[468](?:_\w+)?)"`)

// Names returns the names of the tensors, sorted.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.infos)) }

// Metadata returns the file's metadata, or nil.
func (f *File) Metadata() map[string]string { return maps.Clone(f.metadata) }

// Tensor reads the named tensor.
func (f *File) Tensor(name string) (*Tensor, error) {
	s, err := f.Stream(name)
	if err != nil {
		return nil, err
	}
	t := s.Rows(0, append(slices.Clip(s.Shape), 1)[0])
	if err := Eval(t); err != nil {
		return nil, err
	}
	return t, nil
}

func (f *File) typeOf(name string) (d DType, shape []int, err error) {
	info := f.infos[name]
	if info == nil {
		return d, nil, errors.New("there is none")
	}
	for _, own := range dtype.All() {
		if dtype.SafetensorsName(own) == info.DType.String() {
			d = own
		}
	}
	if d == 0 {
		return d, nil, fmt.Errorf("type %v is not supported", info.DType)
	}
	for _, n := range info.Shape {
		if n > layout.MaxElements {
			return d, nil, fmt.Errorf("shape %v is too large", info.Shape)
		}
		shape = append(shape, int(n))
	}
	return d, shape, nil
}

// Close closes the file. Tensors that were read from it stay valid.
func (f *File) Close() error { return f.file.Close() }
