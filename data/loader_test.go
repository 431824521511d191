package data

import (
	"errors"
	"iter"
	"reflect"
	"slices"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

func take(t *testing.T, batches iter.Seq2[[]int, error], count int) (taken [][]int) {
	t.Helper()
	for batch, err := range batches {
		testutil.Must(t, err)
		if taken = append(taken, batch); len(taken) == count {
			break
		}
	}
	return taken
}

func TestBatchesInOrder(t *testing.T) {
	l := Loader[int]{Dataset: Slice[int]{0, 1, 2, 3, 4}, BatchSize: 2}
	if got := take(t, l.Epoch(), -1); !reflect.DeepEqual(got, [][]int{{0, 1}, {2, 3}, {4}}) {
		t.Errorf("an epoch is %v", got)
	}
	if got := take(t, l.Forever(), 4); !reflect.DeepEqual(got, [][]int{{0, 1}, {2, 3}, {4, 0}, {1, 2}}) {
		t.Errorf("wrapping gives %v", got)
	}
}

func TestShufflingResumesFromAPosition(t *testing.T) {
	examples := Slice[int]{0, 1, 2, 3, 4, 5, 6, 7, 8}
	l := Loader[int]{Dataset: examples, BatchSize: 3, Shuffle: true, Seed: 7}
	resumed := l
	whole := take(t, l.Forever(), 6)
	first, second := slices.Concat(whole[:3]...), slices.Concat(whole[3:]...)
	if slices.Equal(first, second) || !slices.Equal(slices.Sorted(slices.Values(second)), examples) {
		t.Errorf("the epochs are %v and %v", first, second)
	}
	resumed.Position = 6
	if got := take(t, resumed.Forever(), 4); !reflect.DeepEqual(got, whole[2:]) {
		t.Errorf("resuming gave %v, want %v", got, whole[2:])
	}
}

func TestEveryOrderIsAboutEquallyLikely(t *testing.T) {
	const epochs = 6000
	l, counts := Loader[int]{Dataset: Slice[int]{0, 1, 2}, BatchSize: 3, Shuffle: true}, make(map[[3]int]int)
	for _, order := range take(t, l.Forever(), epochs) {
		counts[[3]int(order)]++
	}
	for order, count := range counts {
		if len(counts) != 6 || count < 880 || count > 1120 {
			t.Errorf("%v came %d times in %d, among %d orders", order, count, epochs, len(counts))
		}
	}
}

type failing struct{ Slice[int] }

func (failing) At(int) (int, error) { return 0, errors.New("unreadable") }

func TestAFaultEndsTheBatches(t *testing.T) {
	var faults []error
	for _, err := range (&Loader[int]{Dataset: failing{Slice[int]{1}}, BatchSize: 1}).Forever() {
		faults = append(faults, err)
	}
	if len(faults) != 1 || faults[0] == nil {
		t.Errorf("got %v", faults)
	}
}

func TestEpochsTakeEveryExampleOnceInWholeUpdates(t *testing.T) {
	loader, sizes, seen := &Loader[int]{Dataset: Slice[int]{0, 1, 2, 3, 4, 5, 6}, BatchSize: 2, Shuffle: true}, []int(nil), []int(nil)
	for batch, err := range loader.Epochs(3) {
		if sizes, seen = append(sizes, len(batch)), append(seen, batch...); err != nil || len(sizes) == 12 {
			break
		}
	}
	slices.Sort(seen[:7])
	slices.Sort(seen[7:])
	if !slices.Equal(sizes, slices.Repeat([]int{2, 2, 2, 1, 0, 0}, 2)) || !slices.Equal(seen, slices.Repeat([]int{0, 1, 2, 3, 4, 5, 6}, 2)) {
		t.Errorf("batches of %v took %v", sizes, seen)
	}
}
