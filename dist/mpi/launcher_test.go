package mpi

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatTheEnvironmentSaysOfTheLauncher(t *testing.T) {
	defer func(old func() bool) { hasTerminal = old }(hasTerminal)
	for _, c := range []struct {
		variables string
		terminal  bool
		want      string // the first and the last library's version, or none
	}{
		{"PMI_SIZE=2", false, "12 40"},
		{"OMPI_COMM_WORLD_SIZE=2", false, "40 40"},
		{"SLURM_STEP_NUM_TASKS=4 PMI_SIZE=4 SLURM_PTY_PORT=1", true, "none"},
		{"SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1", false, "40 12"},
		{"OMPI_COMM_WORLD_SIZE=2 SLURM_PTY_PORT=1", true, "40 40"},
		{"PMI_SIZE=2 MPI_LOCALNRANKS=2 SLURM_PTY_PORT=1", true, "12 40"},
	} {
		t.Run(c.variables, func(t *testing.T) {
			hasTerminal = func() bool { return c.terminal }
			for variable := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			got, version := "none", func(name string) string { return strings.Trim(name, "abcdefghijklmnopqrstuvwxyz.") }
			if l := findLauncher(); l != nil {
				got = fmt.Sprint(version(l.libraries[0]), " ", version(l.libraries[len(l.libraries)-1]))
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}
