// Package conformance checks a device against one table of operations: values
// and gradients against PyTorch's, and derivatives against finite differences.
package conformance

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/tensor"
)

// The goldens are embedded so that a test binary can be carried to a device.
//
//go:embed testdata/goldens.safetensors
var goldenFile []byte

// A golden is one case of an op.
type golden struct {
	name string
	op   op
	// inputs of a float type are stored as Float16, which holds them exactly.
	inputs         []T
	out, cotangent T
	grads          []T // nil for an input that has none
}

func loadGoldens(t *testing.T) []golden {
	t.Helper()
	path := filepath.Join(t.TempDir(), "goldens.safetensors")
	if err := os.WriteFile(path, goldenFile, 0o600); err != nil {
		t.Fatal(err)
	}
	stored, _, err := tensor.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	var goldens []golden
	unused := maps.Clone(table)
	for _, key := range slices.Sorted(maps.Keys(stored)) {
		name, ok := strings.CutSuffix(key, ":out")
		if !ok {
			continue
		}
		row, _, _ := strings.Cut(name, "/")
		g := golden{name: name, op: table[row], out: stored[key], cotangent: stored[name+":cotangent"]}
		for i := 0; stored[fmt.Sprint(name, ":in", i)] != nil; i++ {
			g.inputs = append(g.inputs, stored[fmt.Sprint(name, ":in", i)])
			g.grads = append(g.grads, stored[fmt.Sprint(name, ":grad", i)])
		}
		if g.op == nil {
			t.Fatalf("golden %s has no row in the table", name)
		}
		goldens = append(goldens, g)
		delete(unused, row)
	}
	for row := range unused {
		t.Errorf("row %s has no golden", row)
	}
	return goldens
}

// A form is one way to present a golden's inputs.
type form struct {
	dtype   tensor.DType
	strided bool
}

// present returns the inputs on the device, and the inputs that have gradients.
func (g golden) present(t *testing.T, device backend.Device, f form) (inputs, wrt []T) {
	t.Helper()
	for i, x := range g.inputs {
		if x.DType().IsFloat() {
			x = x.Cast(f.dtype)
		}
		x = x.To(device)
		if f.strided {
			x = scatter(x)
		}
		if err := tensor.Eval(x); err != nil {
			t.Fatal(err)
		}
		if g.grads[i] != nil {
			x = x.RequireGrad()
			wrt = append(wrt, x)
		}
		inputs = append(inputs, x)
	}
	return inputs, wrt
}

// scatter returns the same values with gaps between them, every axis running
// backwards, and the axes in reverse order in memory.
func scatter(x T) T {
	order := make([]int, x.Rank())
	for i := range order {
		order[i] = x.Rank() - 1 - i
	}
	reversed := x.Flip().Permute(order...)
	return tensor.Stack(-1, tensor.OnesLike(reversed), reversed).Index(-1, 1).Permute(order...).Flip()
}
