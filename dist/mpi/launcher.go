package mpi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"github.com/scree-ml/scree/internal/host/dynlib"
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
	either := slices.Concat(openMPI, mpich)
	if inSlurmShell() {
		return nil
	}
	for _, l := range []launcher{
		{variable: "OMPI_COMM_WORLD_SIZE", libraries: openMPI},
		{variable: "PMI_SIZE", libraries: slices.Concat(mpich, openMPI)}, // Hydra, and srun --mpi=pmi2 for either
		{variable: "SLURM_STEP_NUM_TASKS", libraries: either},
	} {
		size, err := strconv.Atoi(os.Getenv(l.variable))
		if err != nil {
			continue
		}
		if size <= 1 {
			return nil
		}
		l.size = size
		return &l
	}
	for _, variable := range []string{"PMIX_RANK", "PMI_RANK", "PMI_ID"} {
		if rank, err := strconv.Atoi(os.Getenv(variable)); err == nil {
			return &launcher{variable: variable, size: rank + 1, libraries: either}
		}
	}
	return nil
}

// inSlurmShell reports whether this process was typed into the shell of srun --pty, whose
// variables describe tasks that are not running it. What a launcher starts from there
// inherits them too, but has that launcher's variables or no terminal.
func inSlurmShell() bool {
	if os.Getenv("SLURM_PTY_PORT") == "" || os.Getenv("OMPI_COMM_WORLD_SIZE")+os.Getenv("MPI_LOCALNRANKS") != "" {
		return false
	}
	return hasTerminal() && filepath.Base(parentProgram()) != "slurmstepd"
}

var hasTerminal = func() bool {
	terminal, err := os.Open("/dev/tty")
	return err == nil && terminal.Close() == nil
}

func parentProgram() string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", os.Getppid())) // only Linux has it
	return path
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
	mpirun, _ := exec.LookPath("mpirun") // srun needs none
	var failures []error
	for _, folder := range append(librariesBeside(parentProgram(), mpirun), "") {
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
