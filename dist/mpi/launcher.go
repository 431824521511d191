package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/scree-ml/scree/internal/dynlib"
)

// libraryVariable names the library to use in place of searching.
const libraryVariable = "SCREE_MPI_LIBRARY"

// A launcher is what the environment says of whatever started this process.
type launcher struct {
	variable  string   // that gave it away
	size      int      // at least
	libraries []string // that can talk to it
}

// findLauncher returns nil unless there may be other processes.
func findLauncher() *launcher {
	openMPI, mpich := []string{"libmpi.so.40"}, []string{"libmpi.so.12", "libmpich.so.12"}
	if runtime.GOOS == "darwin" {
		openMPI, mpich = []string{"libmpi.40.dylib"}, []string{"libmpi.12.dylib"}
	}
	for _, l := range []launcher{
		{variable: "OMPI_COMM_WORLD_SIZE", libraries: openMPI},
		{variable: "PMI_SIZE", libraries: mpich}, // Hydra, and srun --mpi=pmi2
		{variable: "SLURM_STEP_NUM_TASKS", libraries: append(openMPI, mpich...)},
	} {
		if size, err := strconv.Atoi(os.Getenv(l.variable)); err == nil {
			if l.size = size; size <= 1 {
				return nil
			}
			return &l
		}
	}
	for _, variable := range []string{"PMIX_RANK", "PMI_RANK", "PMI_ID"} {
		if rank, err := strconv.Atoi(os.Getenv(variable)); err == nil {
			return &launcher{variable: variable, size: rank + 1, libraries: append(openMPI, mpich...)}
		}
	}
	return nil
}

// open prefers the library that was installed with the launcher, since another
// may not speak its protocol.
func (l *launcher) open() (*dynlib.Library, error) {
	if path := os.Getenv(libraryVariable); path != "" {
		library, err := dynlib.Open(path, true)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be loaded: %w", libraryVariable, err)
		}
		return library, nil
	}
	parent, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", os.Getppid())) // only Linux has it
	mpirun, _ := exec.LookPath("mpirun")                                // srun needs none
	var failures []error
	for _, folder := range append(librariesBeside(parent, mpirun), "") {
		for _, name := range l.libraries {
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); folder != "" && err != nil {
				continue
			}
			library, err := dynlib.Open(path, true) // Open MPI's plug-ins need its symbols
			if err == nil {
				return library, nil
			}
			failures = append(failures, err)
		}
	}
	return nil, fmt.Errorf("no MPI library was found (%w); install Open MPI or MPICH, or set %s to the path of its libmpi",
		errors.Join(failures...), libraryVariable)
}

func librariesBeside(programs ...string) (folders []string) {
	for _, program := range programs {
		if program != "" {
			target, _ := filepath.EvalSymlinks(program)
			root := filepath.Dir(filepath.Dir(cmp.Or(target, program)))
			folders = append(folders, filepath.Join(root, "lib"), filepath.Join(root, "lib64"))
		}
	}
	return folders
}
