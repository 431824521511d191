package layout

import (
	"math"
	"slices"
	"testing"
)

func TestSizeSaturates(t *testing.T) {
	for want, shape := range map[int][]int{1: nil, 24: {2, 3, 4}, 0: {math.MaxInt, 5, 0}, math.MaxInt: {1 << 30, 1 << 30, 1 << 30}} {
		if got := Size(shape); got != want {
			t.Errorf("Size(%v) = %d, want %d", shape, got, want)
		}
	}
}

func TestReshapeKeepsStridesWherePossible(t *testing.T) {
	cube := Dense([]int{4, 6, 8})
	for _, c := range []struct {
		from    Layout
		shape   []int
		strides []int // nil if it needs a copy
	}{
		{cube.Slice(2, 0, 2, 4), []int{96}, []int{2}},
		{cube.Slice(2, 0, 1, 4), []int{24, 1, 2, 2}, []int{8, 0, 2, 1}},
		{cube.Slice(2, 0, 1, 4), []int{96}, nil},
		{cube.Slice(0, 3, -1, 4), []int{2, 2, 48}, []int{-96, -48, 1}},
		{cube.Slice(1, 2, 1, 1).Permute([]int{0, 2, 1}), []int{4, 8}, []int{48, 1}},
		{cube.Permute([]int{1, 0, 2}), []int{24, 8}, nil},
		{Dense([]int{3}).Broadcast([]int{2, 5, 3}), []int{10, 3}, []int{0, 1}},
	} {
		if got, _ := c.from.Reshape(c.shape); !slices.Equal(got.Strides, c.strides) {
			t.Errorf("%v as %v has strides %v, want %v", c.from, c.shape, got.Strides, c.strides)
		}
	}
}
