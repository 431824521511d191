package testutil

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// EachLauncher runs a subtest for each mpirun that SCREE_TEST_MPIRUN lists, or
// else for the one on the path.
func EachLauncher(t *testing.T, test func(t *testing.T, mpirun string)) {
	t.Helper()
	launchers := filepath.SplitList(os.Getenv("SCREE_TEST_MPIRUN"))
	if len(launchers) == 0 {
		mpirun, err := exec.LookPath("mpirun")
		if err != nil {
			t.Skip("there is no mpirun")
		}
		launchers = []string{mpirun}
	}
	for _, mpirun := range launchers {
		t.Run(filepath.Base(filepath.Dir(filepath.Dir(mpirun))), func(t *testing.T) { test(t, mpirun) })
	}
}

// Launch returns the command that starts this test binary that many times, with
// one more environment variable.
func Launch(t *testing.T, mpirun string, processes int, variable string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	t.Cleanup(cancel)
	launch := exec.CommandContext(ctx, mpirun, append([]string{"-n", fmt.Sprint(processes), os.Args[0]}, args...)...)
	launch.Cancel = func() error { return launch.Process.Signal(os.Interrupt) } // so that it ends its processes
	launch.Env = append(os.Environ(), variable,
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
		"PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe", "OMPI_MCA_rmaps_base_oversubscribe=1")
	return launch
}
