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

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/host/atomicfile"
)

// A compiler turns kernels into loaded functions, each once.
type compiler struct {
	device    *device
	nvrtc     *nvidia.NVRTC
	options   []string
	salt      string // what else a binary depends on
	modules   onceMap[string]
	functions onceMap[kernels.Kernel]
}

// A onceMap makes the handle for each key once.
type onceMap[K comparable] struct{ made sync.Map }

func (m *onceMap[K]) get(key K, create func(K) (nvidia.Handle, error)) (nvidia.Handle, error) {
	once, _ := m.made.LoadOrStore(key, sync.OnceValues(func() (nvidia.Handle, error) { return create(key) }))
	return once.(func() (nvidia.Handle, error))()
}

func newCompiler(d *device, nvrtc *nvidia.NVRTC) *compiler {
	var major, minor int32
	nvrtc.Version(&major, &minor)
	options := nvidia.Options(d.architecture)
	return &compiler{device: d, nvrtc: nvrtc, options: options, salt: fmt.Sprintln(major, minor, options)}
}

// load compiles on all cores, and sets the value of each key.
func (c *compiler) load(functions map[kernels.Kernel]*nvidia.Handle) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for kernel, handle := range functions {
		group.Go(func() (err error) {
			*handle, err = c.functions.get(kernel, c.function)
			return err
		})
	}
	return group.Wait()
}

func (c *compiler) function(k kernels.Kernel) (function nvidia.Handle, err error) {
	module, err := c.modules.get(k.Source(), c.module)
	if err != nil {
		return 0, err
	}
	err = c.device.use(func() error {
		driver := c.device.driver
		result := driver.GetFunction(&function, module, k.Name)
		if result == 0 && k.Shared > 0 {
			result = driver.SetFunctionAttribute(function, nvidia.FunctionSharedMemory, int32(k.Shared))
		}
		return driver.Check("loading kernel "+k.Name, result)
	})
	return function, err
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
