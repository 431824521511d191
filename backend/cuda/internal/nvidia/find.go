package nvidia

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/scree-ml/scree/internal/host/dynlib"
)

// ErrNoDriver means that the machine has no NVIDIA driver.
var ErrNoDriver = errors.New("no NVIDIA driver was found")

// pathVariable lists folders that are searched before any other.
const pathVariable = "SCREE_CUDA_PATH"

func libraryName(unix, windows string) string {
	if runtime.GOOS == "windows" {
		return windows
	}
	return unix
}

// LoadDriver loads the driver's library.
func LoadDriver() (*Driver, error) {
	d := new(Driver)
	folders := append(filepath.SplitList(os.Getenv(pathVariable)), systemFolders, "/usr/lib/wsl/lib")
	if err := load(libraryName("libcuda.so.1", "nvcuda.dll"), slices.Values(folders), binder(d)); err != nil {
		return nil, fmt.Errorf("%w (%w); if this machine has an NVIDIA GPU, install its driver, version 525 or later", ErrNoDriver, err)
	}
	return d, nil
}

// LoadNVRTC loads the newest NVRTC that compiles for an architecture, and whose major version is at most newest.
func LoadNVRTC(newest, architecture int) (*NVRTC, error) {
	n := new(NVRTC)
	return n, loadToolkit(newest, "NVRTC", "libnvrtc.so.%d", "nvrtc64_%d0_0.dll", "nvidia-cuda-nvrtc", "cuda-nvrtc", func(library *dynlib.Library) error {
		if err := library.Bind(n); err != nil {
			return err
		}
		if !n.supports(architecture) {
			return fmt.Errorf("%s cannot compile for sm_%d", library.Path, architecture)
		}
		if filepath.IsAbs(library.Path) { // NVRTC asks the system for this by name, and would not find it here
			builtins, _ := filepath.Glob(filepath.Join(filepath.Dir(library.Path), "*nvrtc-builtins*"))
			for _, path := range builtins {
				_, _ = dynlib.Open(path, false) // if it is needed and missing, NVRTC says so
			}
		}
		return nil
	})
}

// LoadBLAS loads the newest cuBLASLt whose major version is at most newest.
func LoadBLAS(newest int) (*BLAS, error) {
	b := new(BLAS)
	return b, loadToolkit(newest, "cuBLASLt", "libcublasLt.so.%d", "cublasLt64_%d.dll", "nvidia-cublas", "libcublas", binder(b))
}

// LoadNCCL loads NCCL.
func LoadNCCL() (*NCCL, error) {
	n := new(NCCL)
	if err := load("libnccl.so.2", toolkitFolders, binder(n)); err != nil {
		return nil, fmt.Errorf("several GPUs need NCCL 2.23 or later (%w); install it with `pip install nvidia-nccl-cu12` or `conda install -c conda-forge nccl`", err)
	}
	return n, nil
}

func binder(api any) func(*dynlib.Library) error {
	return func(library *dynlib.Library) error { return library.Bind(api) }
}

func loadToolkit(newest int, title, unixName, windowsName, wheel, conda string, accept func(*dynlib.Library) error) error {
	const oldest, latest = 12, 13
	newest = min(newest, latest)
	var failures []error
	for major := newest; major >= oldest; major-- {
		err := load(fmt.Sprintf(libraryName(unixName, windowsName), major), toolkitFolders, accept)
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	if newest == oldest {
		wheel += "-cu12"
	}
	return fmt.Errorf("no usable %s was found (%w); install it with `pip install -U %s` or `conda install -c conda-forge %s cuda-version=%d`, "+
		"or set CUDA_HOME to a CUDA toolkit", title, errors.Join(failures...), wheel, conda, newest)
}

// load opens each copy of a library in the folders, until one is accepted.
func load(name string, folders iter.Seq[string], accept func(*dynlib.Library) error) error {
	var failures []error
	for folder := range folders {
		path := filepath.Join(folder, name)
		if _, err := os.Stat(path); folder != systemFolders && err != nil {
			continue
		}
		library, err := dynlib.Open(path, false)
		if err == nil {
			if err = accept(library); err == nil {
				return nil
			}
			_ = library.Close() // it only takes up memory if this fails
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
