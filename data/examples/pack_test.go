package examples

import (
	"fmt"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

func TestPackLaysSequencesEndToEnd(t *testing.T) {
	b := Pack([]Part{{IDs: []int32{1, 2, 3}, Scored: []bool{false, false, true}}, {IDs: []int32{4, 5, 6, 7}, Scored: []bool{false, true, false, true}}})
	got := fmt.Sprint(b.Scored, testutil.Values[int](t, b.IDs), testutil.Values[int](t, b.Targets), testutil.Values[int](t, b.Positions), testutil.Values[int](t, b.Segments))
	if want := "3 [1 2 4 5 6 0 0 0] [-100 3 5 -100 7 -100 -100 -100] [0 1 0 1 2 0 1 2] [0 0 1 1 1 2 2 2]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	window := Part{IDs: []int32{1, 2, 3, 4}, Scored: []bool{true, true, true, true}}
	if b := Pack([]Part{window, window}); b.Segments != nil || fmt.Sprint(b.IDs.Shape()) != "[2 3]" {
		t.Errorf("windows became %+v", b)
	}
}
