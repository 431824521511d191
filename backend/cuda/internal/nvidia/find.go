package nvidia

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/scree-ml/scree/internal/dynlib"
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
	name := libraryName("libcuda.so.1", "nvcuda.dll")
	d := new(Driver)
	if err := load(d, name, filepath.SplitList(os.Getenv(pathVariable)), []string{"/usr/lib/wsl/lib"}); err != nil {
		return nil, fmt.Errorf("%w (%w); if this machine has an NVIDIA GPU, install its driver, version 525 or later", ErrNoDriver, err)
	}
	return d, nil
}

// LoadNVRTC loads the newest NVRTC whose major version is at most newest.
func LoadNVRTC(newest int) (*NVRTC, error) {
	n := new(NVRTC)
	return n, loadToolkit(n, newest, "NVRTC", "libnvrtc.so.%d", "nvrtc64_%d0_0.dll", "nvidia-cuda-nvrtc", "cuda-nvrtc")
}

// LoadBLAS loads the newest cuBLASLt whose major version is at most newest.
func LoadBLAS(newest int) (*BLAS, error) {
	b := new(BLAS)
	return b, loadToolkit(b, newest, "cuBLASLt", "libcublasLt.so.%d", "cublasLt64_%d.dll", "nvidia-cublas", "libcublas")
}

// LoadNCCL loads NCCL.
func LoadNCCL() (*NCCL, error) {
	n := new(NCCL)
	if err := load(n, "libnccl.so.2", chosenFolders(), toolkitFolders()); err != nil {
		return nil, fmt.Errorf("several GPUs need NCCL 2.23 or later (%w); install it with `pip install nvidia-nccl-cu12` or `conda install -c conda-forge nccl`", err)
	}
	return n, nil
}

// chosenFolders are those that the user has named.
func chosenFolders() []string {
	return slices.Concat(filepath.SplitList(os.Getenv(pathVariable)), within(os.Getenv("CUDA_HOME")), within(os.Getenv("CUDA_PATH")))
}

func loadToolkit(api any, newest int, title, unixName, windowsName, wheel, conda string) error {
	const oldest, latest = 12, 13
	format := libraryName(unixName, windowsName)
	newest = min(newest, latest)
	first, others := chosenFolders(), toolkitFolders()
	var failures []error
	for major := newest; major >= oldest; major-- {
		err := load(api, fmt.Sprintf(format, major), first, others)
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	if newest == oldest {
		wheel += "-cu12"
	}
	return fmt.Errorf("%s was not found (%w); install it with `pip install %s` or `conda install -c conda-forge %s cuda-version=%d`, "+
		"or set CUDA_HOME to a CUDA toolkit", title, errors.Join(failures...), wheel, conda, newest)
}

// within returns the folders below a toolkit, a conda environment or a Python
// installation that may hold NVIDIA's libraries.
func within(root string) (folders []string) {
	if root == "" {
		return nil
	}
	for _, pattern := range []string{
		"lib64", "lib", "targets/*/lib", "bin", "bin/x64", "Library/bin",
		"lib/python3*/*-packages/nvidia/*/lib", "Lib/site-packages/nvidia/*/bin", "Lib/site-packages/nvidia/*/bin/x86_64",
	} {
		matches, _ := filepath.Glob(filepath.Join(root, filepath.FromSlash(pattern))) // an odd root just matches nothing
		folders = append(folders, matches...)
	}
	return folders
}

func toolkitFolders() (folders []string) {
	roots := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	for _, name := range []string{"python3", "python"} {
		if path, err := exec.LookPath(name); err == nil {
			roots = append(roots, filepath.Dir(path), filepath.Dir(filepath.Dir(path)))
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		roots = append(roots, filepath.Join(home, ".local"))
	}
	versioned, _ := filepath.Glob("/usr/local/cuda-*")
	for _, root := range slices.Concat(roots, []string{"/usr/local/cuda", "/opt/cuda", "/usr/local"}, versioned) {
		folders = append(folders, within(root)...)
	}
	return folders
}

// load binds api's fields to the first copy of a library that opens: in the
// first folders, on the system's own paths, or in the other folders.
func load(api any, name string, first, others []string) (err error) {
	for _, folder := range slices.Concat(first, []string{""}, others) {
		path := filepath.Join(folder, name)
		if _, statErr := os.Stat(path); folder != "" && statErr != nil {
			continue
		}
		if _, isCompiler := api.(*NVRTC); isCompiler && folder != "" {
			// NVRTC asks the system for this by name, and would not find it here.
			builtins, _ := filepath.Glob(filepath.Join(folder, "*nvrtc-builtins*"))
			for _, path := range builtins {
				_, _ = dynlib.Open(path, false) // if it is needed and missing, NVRTC says so
			}
		}
		var library *dynlib.Library
		if library, err = dynlib.Open(path, false); err == nil {
			return library.Bind(api)
		}
	}
	return err
}
