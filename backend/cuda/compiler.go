package cuda

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/atomicfile"
)

// A function is a kernel in a source. Its handle is set by load.
type function struct {
	source, name string
	shared       int // bytes of dynamic shared memory
	handle       nvidia.Handle
}

// A compiler turns sources into loaded modules, each once.
type compiler struct {
	device  *device
	nvrtc   *nvidia.NVRTC
	options []string
	salt    string   // what else a binary depends on
	modules sync.Map // by source: func() (nvidia.Handle, error)
}

func newCompiler(d *device, nvrtc *nvidia.NVRTC, architecture int) *compiler {
	var major, minor int32
	nvrtc.Version(&major, &minor)
	options := nvidia.Options(architecture)
	return &compiler{device: d, nvrtc: nvrtc, options: options, salt: fmt.Sprintln(major, minor, options)}
}

// load compiles on all cores.
func (c *compiler) load(functions []*function) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, f := range functions {
		group.Go(func() error {
			once, _ := c.modules.LoadOrStore(f.source, sync.OnceValues(func() (nvidia.Handle, error) { return c.module(f.source) }))
			module, err := once.(func() (nvidia.Handle, error))()
			if err != nil {
				return err
			}
			return c.device.use(func() error {
				driver := c.device.driver
				result := driver.GetFunction(&f.handle, module, f.name)
				if result == 0 && f.shared > 0 {
					result = driver.SetFunctionAttribute(f.handle, nvidia.FunctionSharedMemory, int32(f.shared))
				}
				return driver.Check("loading kernel "+f.name, result)
			})
		})
	}
	return group.Wait()
}

func (c *compiler) module(source string) (module nvidia.Handle, err error) {
	binary, err := c.binary(source)
	if err != nil {
		return 0, err
	}
	err = c.device.use(func() error {
		return c.device.driver.Check("loading a kernel", c.device.driver.LoadModule(&module, &binary[0]))
	})
	return module, err
}

// binary goes through the disk cache, whose files end with their own checksum.
// Without a usable cache it only takes longer.
func (c *compiler) binary(source string) ([]byte, error) {
	root, rootErr := os.UserCacheDir()
	path := filepath.Join(root, "scree", "cuda", fmt.Sprintf("%x.cubin", sha256.Sum256([]byte(c.salt+source))))
	if cached, err := os.ReadFile(path); cmp.Or(rootErr, err) == nil && len(cached) > sha256.Size {
		binary := cached[:len(cached)-sha256.Size]
		if sum := sha256.Sum256(binary); bytes.HasSuffix(cached, sum[:]) {
			return binary, nil
		}
	}
	binary, err := c.nvrtc.Compile(source, c.options)
	if sum := sha256.Sum256(binary); cmp.Or(rootErr, err) == nil && os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = atomicfile.WriteBytes(path, append(bytes.Clone(binary), sum[:]...))
	}
	return binary, err
}
