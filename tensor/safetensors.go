package tensor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/edsrzf/mmap-go"
	"github.com/nlpodyssey/safetensors"

	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
	"github.com/scree-ml/scree/internal/tensorfile"
)

// Save writes tensors and metadata, which may be nil, to a safetensors file. The
// file appears whole or not at all.
func Save(tensors map[string]*Tensor, path string, metadata map[string]string) error {
	if _, ok := tensors["__metadata__"]; ok {
		return fmt.Errorf("%s: safetensors reserves the name __metadata__", path)
	}
	nodes := make(map[string]*graph.Node, len(tensors))
	for name, t := range tensors {
		checkOperands("save", t)
		if t.Size() > layout.MaxElements {
			return fmt.Errorf("%s: tensor %q of shape %v is too large", path, name, t.shape())
		}
		nodes[name] = t.node()
	}
	return atomicfile.Write(path, func(w io.Writer) error { return tensorfile.Write(w, nodes, metadata) })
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
	case bytes.HasPrefix(content, []byte("version https://git-lfs")):
		return errors.New("this is a Git LFS pointer, not the tensors; fetch them with `git lfs pull`")
	case bytes.HasPrefix(content, []byte("PK\x03\x04")) || bytes.HasPrefix(content, []byte("\x80\x02")):
		return errors.New("this is a PyTorch pickle, not safetensors; convert it in Python with safetensors.torch.save_file(torch.load(path), out)")
	}
	return fmt.Errorf("not a whole safetensors file, so it is cut short or damaged: %w", err)
}

// Names returns the names of the tensors, sorted.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.infos)) }

// Metadata returns the file's metadata, or nil.
func (f *File) Metadata() map[string]string { return maps.Clone(f.metadata) }

// Tensor reads the named tensor.
func (f *File) Tensor(name string) (*Tensor, error) {
	t, err := f.read(name)
	if err != nil {
		return nil, fmt.Errorf("%s: tensor %q: %w", f.file.Name(), name, err)
	}
	return t, nil
}

func (f *File) read(name string) (*Tensor, error) {
	info := f.infos[name]
	if info == nil {
		return nil, errors.New("there is none")
	}
	var d DType
	for _, own := range dtype.All() {
		if dtype.SafetensorsName(own) == info.DType.String() {
			d = own
		}
	}
	if d == 0 {
		return nil, fmt.Errorf("type %v is not supported", info.DType)
	}
	shape := make([]int, len(info.Shape))
	for i, n := range info.Shape {
		if n > layout.MaxElements {
			return nil, fmt.Errorf("shape %v is too large", info.Shape)
		}
		shape[i] = int(n)
	}
	n := eval.NewData(d, shape, func(memory []byte) error {
		_, err := f.file.ReadAt(memory, f.start+int64(info.DataOffsets[0]))
		for i := 0; d == Bool && i < len(memory); i++ {
			memory[i] = min(memory[i], 1)
		}
		return err
	})
	return (*Tensor)(n), eval.Eval(n)
}

// Close closes the file. Tensors that were read from it stay valid.
func (f *File) Close() error { return f.file.Close() }
