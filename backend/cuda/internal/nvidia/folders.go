package nvidia

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// systemFolders stands for the folders that the system searches by itself.
const systemFolders = ""

// toolkitFolders yields the places that may hold NVIDIA's libraries, starting with any that the user named.
func toolkitFolders(yield func(string) bool) {
	versioned, _ := filepath.Glob("/usr/local/cuda-*")
	for _, folders := range []func() []string{
		func() []string { return filepath.SplitList(os.Getenv(pathVariable)) },
		func() []string { return installed(os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH")) },
		func() []string { return []string{systemFolders} },
		func() []string { return installed(os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")) },
		func() []string { return matching(pythonPath(), wheelFolders...) },
		func() []string {
			return installed(slices.Concat([]string{"/usr/local/cuda", "/opt/cuda", "/usr/local"}, versioned)...)
		},
	} {
		for _, folder := range folders() {
			if !yield(folder) {
				return
			}
		}
	}
}

// wheelFolders are where pip puts the libraries, below a folder of packages.
var wheelFolders = []string{"nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/x86_64"}

// installed returns the folders of libraries in toolkits, or in conda or Python environments.
func installed(roots ...string) []string {
	packages := matching(roots, "lib/python3*/*-packages", "lib64/python3*/*-packages", "Lib/site-packages")
	return append(matching(roots, "lib64", "lib", "targets/*/lib", "bin", "bin/x64", "Library/bin"), matching(packages, wheelFolders...)...)
}

func matching(roots []string, patterns ...string) (folders []string) {
	for _, root := range roots {
		for _, pattern := range patterns {
			if root != "" {
				matches, _ := filepath.Glob(filepath.Join(root, filepath.FromSlash(pattern))) // an odd root just matches nothing
				folders = append(folders, matches...)
			}
		}
	}
	return folders
}

// pythonPath asks the Python on PATH where its packages are, which a shim's own place does not tell.
func pythonPath() []string {
	for _, name := range []string{"python3", "python"} {
		if output, err := exec.Command(name, "-c", "import sys; print(*sys.path, sep='\\n')").Output(); err == nil {
			return strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' || r == '\r' })
		}
	}
	return nil
}
