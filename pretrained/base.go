package pretrained

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/scree-ml/scree/internal/host/atomicfile"
	"github.com/scree-ml/scree/internal/host/hub"
	"github.com/scree-ml/scree/internal/host/progress"
	"github.com/scree-ml/scree/internal/host/textfile"
)

// checksumsFile is ours. It lets an adapter or a checkpoint know its own weights, and its base's.
const checksumsFile = "checksums.json"

type checksums struct {
	Files map[string]uint32 `json:"crc32c,omitempty"`
	Base  *baseRecord       `json:"base,omitempty"`
}

type baseRecord struct {
	Relative string `json:"relative_path,omitempty"` // from the folder that has the record
	Bytes    int64  `json:"bytes"`
	Checksum uint32 `json:"crc32c"`
	Stamp    string `json:"stamp"` // while it is the same, the files are not read to be checked
}

// A base is the files that a model's weights came from. They are held open, so it does not matter if they move.
type base struct {
	name, revision string
	isFolder       bool
	files          []*os.File
	bytes          int64
	stamp          string
	checksum       func() (uint32, error)
}

func newBase(repo hub.Repo, paths []string) (b *base, err error) {
	b = &base{isFolder: repo.IsFolder()}
	if b.name, b.revision, err = repo.Portable(); err != nil {
		return nil, err
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		b.files = append(b.files, file)
	}
	b.stamp, b.bytes = b.stat()
	b.checksum = sync.OnceValues(func() (uint32, error) {
		sum, err := checksumOf(b.files...)
		if stamp, _ := b.stat(); stamp != b.stamp {
			return 0, b.overwritten()
		}
		return sum, err
	})
	return b, nil
}

func (b *base) stat() (stamp string, bytes int64) {
	for _, file := range b.files {
		if info, err := file.Stat(); err == nil {
			stamp, bytes = fmt.Sprintln(stamp, info.Size(), info.ModTime().UnixNano()), bytes+info.Size()
		}
	}
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(stamp))), bytes
}

func (b *base) overwritten() error {
	return fmt.Errorf("the weights in %s have been overwritten or cut short since they were opened; put them back, and resume", b.name)
}

func checksumOf(files ...*os.File) (uint32, error) {
	sum, buffer := crc32.New(crc32.MakeTable(crc32.Castagnoli)), make([]byte, 1<<20)
	for _, file := range files {
		if _, err := io.CopyBuffer(sum, io.NewSectionReader(file, 0, 1<<62), buffer); err != nil {
			return 0, err
		}
	}
	return sum.Sum32(), nil
}

func checksumFile(path string) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	sum, err := checksumOf(file)
	return sum, errors.Join(err, file.Close())
}

// Base returns the commit of a model on the hub, and a checksum of the files that its weights
// came from. An adapter's are its base's. Both are empty for a new model.
func (m *Model) Base() (revision, checksum string, err error) {
	if m.base == nil {
		return "", "", nil
	}
	sum, err := m.base.checksum()
	return m.base.revision, fmt.Sprintf("%08x", sum), err
}

// CheckBase fails if the files that the weights came from have been written to. Frozen weights are read from the files again.
func (m *Model) CheckBase() error {
	if m.base == nil {
		return nil
	}
	if stamp, _ := m.base.stat(); stamp == m.base.stamp {
		return nil
	}
	before, beforeErr := m.base.checksum()
	if now, err := checksumOf(m.base.files...); cmp.Or(beforeErr, err) != nil || now != before {
		return m.base.overwritten()
	}
	return nil
}

// recordChecksums describes the model's base, and some files of a folder.
func (m *Model) recordChecksums(folder string, files ...string) (err error) {
	c := checksums{Files: make(map[string]uint32)}
	for _, name := range files {
		if c.Files[name], err = checksumFile(filepath.Join(folder, name)); err != nil {
			return err
		}
	}
	if b := m.base; b != nil {
		c.Base = &baseRecord{Bytes: b.bytes, Stamp: b.stamp}
		if c.Base.Checksum, err = b.checksum(); err != nil {
			return err
		}
		if whole, err := filepath.Abs(folder); err == nil && b.isFolder {
			c.Base.Relative, _ = filepath.Rel(whole, b.name) // there is none between drives
		}
	}
	return atomicfile.WriteJSON(filepath.Join(folder, checksumsFile), c)
}

func readChecksums(ctx context.Context, repo hub.Repo, file string) (c checksums, err error) {
	if !repo.IsFolder() { // a download is checked as it comes
		return c, nil
	}
	path, err := repo.Optional(ctx, file)
	if path == "" || err != nil {
		return c, err
	}
	err = textfile.ReadJSON(path, &c)
	return c, err
}

// verify checks a file of an adapter or a checkpoint against the checksum that was stored with it, if any.
func verify(ctx context.Context, repo hub.Repo, path string) error {
	for _, file := range []string{checksumsFile, "state.json"} {
		c, _ := readChecksums(ctx, repo, file) // another program's state.json may hold anything
		if want, ok := c.Files[filepath.Base(path)]; ok {
			if sum, err := checksumFile(path); err != nil || sum != want {
				return cmp.Or(err, fmt.Errorf("%s does not match its checksum in %s, so it is damaged", path, file))
			}
		}
	}
	return nil
}

// findBase returns the named base of an adapter or a checkpoint. If that has recorded its base's
// checksum, the base must match, and is also sought beside where it was.
func findBase(ctx context.Context, owner hub.Repo, name string) (hub.Repo, error) {
	c, err := readChecksums(ctx, owner, checksumsFile)
	if err != nil {
		return hub.Repo{}, err
	}
	repo, err := hub.Open(name)
	if err == nil {
		_, err = repo.File(ctx, configFile)
	}
	if err == nil && (c.Base == nil || c.Base.matches(ctx, repo)) {
		return repo, nil
	}
	if c.Base != nil && c.Base.Relative != "" {
		for _, folder := range nearby(name, filepath.Join(owner.Folder(), c.Base.Relative)) {
			if moved, err := hub.Open(folder); err == nil && moved.IsFolder() && c.Base.matches(ctx, moved) {
				progress.Notef(ctx, "the base of %s has moved from %s to %s", owner.Name, name, moved.Folder())
				return moved, nil
			}
		}
	}
	if err != nil {
		return repo, fmt.Errorf("the base model of %s: %w; base_model_name_or_path in its config says where that is", owner.Name, err)
	}
	return repo, fmt.Errorf("%s was trained on other weights than its base, %s, has now; restore the base's weights, or use its merged model", owner.Name, name)
}

// nearby returns some folders, the folders beside each of them and beside its parent, and the folders of the working directory.
func nearby(places ...string) []string {
	folders, parents := slices.Clone(places), []string{"."}
	for _, place := range places {
		parents = append(parents, filepath.Dir(place), filepath.Dir(filepath.Dir(place)))
	}
	for _, parent := range parents {
		entries, _ := os.ReadDir(parent) // it may be gone too
		for _, entry := range entries[:min(len(entries), 1000)] {
			folders = append(folders, filepath.Join(parent, entry.Name())+string(filepath.Separator))
		}
	}
	return folders
}

func (r *baseRecord) matches(ctx context.Context, repo hub.Repo) bool {
	_, paths, err := weightPaths(ctx, repo)
	if err != nil {
		return false
	}
	b, err := newBase(repo, paths)
	if err != nil {
		return false
	}
	defer func() {
		for _, file := range b.files {
			_ = file.Close() // it was only read
		}
	}()
	if b.bytes != r.Bytes || b.stamp == r.Stamp {
		return b.bytes == r.Bytes
	}
	sum, err := b.checksum()
	return err == nil && sum == r.Checksum
}

// checkRun is given the error of looking for a folder's config. If the folder is that of a run
// that was cut short, it names the latest checkpoint.
func checkRun(ctx context.Context, name string, repo hub.Repo, err error) error {
	paths, _ := filepath.Glob(filepath.Join(name, "checkpoints", "step-*")) // a name that is no pattern has none
	if len(paths) == 0 || !repo.IsFolder() {
		return err
	}
	step := func(path string) int {
		n, _ := strconv.Atoi(strings.TrimPrefix(filepath.Base(path), "step-")) // or 0
		return n
	}
	latest := slices.MaxFunc(paths, func(a, b string) int { return step(a) - step(b) })
	if err != nil {
		return fmt.Errorf("%s is a run that has not written its model; finish it with -resume, or use its checkpoint %s", name, latest)
	}
	saved, savedErr := os.Stat(repo.Folder())
	if checkpoint, err := os.Stat(latest); cmp.Or(savedErr, err) == nil && checkpoint.ModTime().After(saved.ModTime()) {
		progress.Notef(ctx, "using %s, which is older than the checkpoint %s; -resume brings it up to date", repo.Folder(), latest)
	}
	return nil
}
