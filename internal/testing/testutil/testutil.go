// Package testutil holds what the tests of several packages need.
package testutil

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scree-ml/scree/internal/compiler/plan"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/tensor"
)

// Values returns the elements of x, or ends the test.
func Values[T tensor.Element](t testing.TB, x *tensor.Tensor) []T {
	t.Helper()
	values, err := tensor.ToSlice[T](x)
	Must(t, err)
	return values
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails checks that err is not nil and mentions each of the parts.
func Fails(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range append(parts, "") {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
			return
		}
	}
}

// Close checks that got has the shape of want, the same NaNs and infinities, and
// otherwise differs by at most tolerance times the sum of the wanted element's
// size and the mean size.
func Close(t testing.TB, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape(), want.Shape()) {
		t.Errorf("%s has shape %v, want %v", what, got.Shape(), want.Shape())
		return
	}
	wanted, typical := Values[float64](t, want), 0.0
	for _, w := range wanted {
		if math.Abs(w) < math.Inf(1) {
			typical += math.Abs(w) / float64(len(wanted))
		}
	}
	for i, g := range Values[float64](t, got) {
		w := wanted[i]
		if g != w && (!math.IsNaN(g) || !math.IsNaN(w)) && (math.IsInf(w, 0) || !(math.Abs(g-w) <= tolerance*(math.Abs(w)+typical))) {
			t.Errorf("%s: element %d of %v is %v, want %v", what, i, got.Shape(), g, w)
			return
		}
	}
}

// WriteFile writes a file into a folder, and returns its path.
func WriteFile(t testing.TB, folder, name, content string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	Must(t, os.WriteFile(path, []byte(content), 0o666))
	return path
}

// Steps returns the names of the steps that f runs, in order.
func Steps(f func()) (names []string) {
	defer eval.Observe(func(p *plan.Plan, step int, _ time.Duration) { names = append(names, p.Steps[step].Name()) })()
	f()
	return names
}

// HeapInUse returns the bytes that are reachable on Go's heap.
func HeapInUse() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
