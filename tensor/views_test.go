package tensor_test

import (
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/tensor"
)

// TestMain seeds the property tests. Pass -rapid.seed=0 to explore.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// A naive array lists its elements in row-major order.
type naive struct{ shape, values []int }

// remap returns the array whose element at each index is a's at source(index).
func (a naive) remap(shape []int, source func(index []int) []int) naive {
	size := 1
	for _, n := range shape {
		size *= n
	}
	out := naive{shape: shape}
	for flat := range size {
		index := make([]int, len(shape))
		for axis, n := range slices.Backward(shape) {
			index[axis], flat = flat%n, flat/n
		}
		at := 0
		for axis, i := range source(index) {
			at = at*a.shape[axis] + i
		}
		out.values = append(out.values, a.values[at])
	}
	return out
}

func (a naive) pick(axis int, positions []int) naive {
	shape := slices.Clone(a.shape)
	shape[axis] = len(positions)
	return a.remap(shape, func(index []int) []int {
		index[axis] = positions[index[axis]]
		return index
	})
}

// pythonRange lists start:stop:step by trying each position in turn.
func pythonRange(n, start, stop, step int) (positions []int) {
	if start < 0 {
		start += n
	}
	if stop < 0 {
		stop += n
	}
	if start = min(start, n-1+min(max(step, 0), 1)); step > 0 {
		start = max(start, 0)
	}
	for i := start; i >= 0 && i < n && (stop-i)*step > 0; i += step {
		positions = append(positions, i)
	}
	return positions
}

// randomView applies one view to both, and reports whether it may have to copy.
func randomView(t *rapid.T, x *tensor.Tensor, a naive) (*tensor.Tensor, naive, bool) {
	rank := len(a.shape)
	axis := rapid.IntRange(0, rank-1).Draw(t, "axis")
	switch rapid.IntRange(0, 5).Draw(t, "view") {
	case 0:
		start, stop := rapid.IntRange(-7, 7).Draw(t, "start"), rapid.IntRange(-7, 7).Draw(t, "stop")
		step := rapid.SampledFrom([]int{1, 1, 2, 3, -1, -2, 9}).Draw(t, "step")
		return x.Slice(axis-rank, start, stop, step), a.pick(axis, pythonRange(a.shape[axis], start, stop, step)), false
	case 1:
		return x.Flip(axis), a.pick(axis, pythonRange(a.shape[axis], -1, -1000, -1)), false
	case 2:
		order := rapid.Permutation([]int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}[:rank]).Draw(t, "order")
		shape := make([]int, rank)
		for i, from := range order {
			shape[i] = a.shape[from]
		}
		return x.Permute(order...), a.remap(shape, func(index []int) []int {
			source := make([]int, rank)
			for i, from := range order {
				source[from] = index[i]
			}
			return source
		}), false
	case 3:
		shape := slices.Insert(slices.Clone(a.shape), axis, rapid.IntRange(1, 3).Draw(t, "repeats"))
		return x.Unsqueeze(axis).Broadcast(shape...), a.remap(shape, func(index []int) []int { return slices.Delete(index, axis, axis+1) }), false
	case 4:
		if n := a.shape[axis]; n%2 == 0 {
			shape := slices.Replace(slices.Clone(a.shape), axis, axis+1, 2, n/2)
			return x.Reshape(shape...), naive{shape, a.values}, false
		}
	}
	if axis == 0 {
		return x, a, false
	}
	shape := slices.Replace(slices.Clone(a.shape), axis-1, axis+1, a.shape[axis-1]*a.shape[axis])
	return x.Flatten(axis-1, axis), naive{shape, a.values}, a.shape[axis-1] != 1 && a.shape[axis] != 1
}

func TestChainsOfViewsMatchANaiveModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SliceOfN(rapid.IntRange(1, 6), 1, 3).Draw(t, "shape")
		source := tensor.Arange(tensor.Zeros(shape...).Size()).Reshape(shape...)
		if rapid.Bool().Draw(t, "evaluated") {
			source.Clone()
		}
		x, a, mayCopy := source, naive{shape, pythonRange(source.Size(), 0, 1000, 1)}, false
		for range rapid.IntRange(1, 6).Draw(t, "views") {
			var copies bool
			x, a, copies = randomView(t, x, a)
			mayCopy = mayCopy || copies
		}
		if err := tensor.Eval(source, x); err != nil {
			t.Fatal(err)
		}
		got, err := tensor.ToSlice[int](x)
		if err != nil || !slices.Equal(x.Shape(), a.shape) || !slices.Equal(got, a.values) {
			t.Fatalf("got %v %v, %v; want %v", x.Shape(), got, err, a)
		}
		if !mayCopy && (*graph.Node)(x).Value().Storage != (*graph.Node)(source).Value().Storage {
			t.Fatal("a view copied its elements")
		}
	})
}
