// Package tests drives the train command as a user does.
package tests

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/train/cli"
)

const (
	parityConfig = "testdata/parity/run.yaml"
	parityModel  = "testdata/parity/model"
	parityText   = "testdata/parity/text.txt"
)

// attempt returns the command's standard output, or its standard error as an error.
func attempt(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if cli.Run(t.Context(), args, &stdout, &stderr) != 0 {
		return stdout.String(), errors.New(stderr.String())
	}
	return stdout.String(), nil
}

func command(t *testing.T, args ...string) string {
	t.Helper()
	stdout, err := attempt(t, args...)
	testutil.Must(t, err)
	return stdout
}

// trainArgs asks for float32, which the goldens are in, unless an override names a precision.
func trainArgs(config, output string, overrides ...string) []string {
	if !strings.Contains(strings.Join(overrides, " "), "precision") {
		overrides = append(slices.Clip(overrides), "train.precision=f32")
	}
	args := []string{"-config", config, "-set", "output='" + output + "'"}
	for _, override := range overrides {
		args = append(args, "-set", override)
	}
	return args
}

// train returns the output folder of a new parity run.
func train(t *testing.T, overrides ...string) string {
	t.Helper()
	output := t.TempDir()
	command(t, trainArgs(parityConfig, output, overrides...)...)
	return output
}

func readFile(t *testing.T, parts ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(parts...))
	testutil.Must(t, err)
	return content
}

// metrics returns the values that each key of a run's metrics takes.
func metrics(t *testing.T, output string) map[string][]float64 {
	t.Helper()
	columns := make(map[string][]float64)
	for decoder := json.NewDecoder(bytes.NewReader(readFile(t, output, "metrics.jsonl"))); ; {
		var record map[string]float64
		err := decoder.Decode(&record)
		if errors.Is(err, io.EOF) {
			return columns
		}
		testutil.Must(t, err)
		for key, value := range record {
			columns[key] = append(columns[key], value)
		}
	}
}
