package data

import (
	"fmt"
	"testing"

	"github.com/scree-ml/scree/internal/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func TestPackLaysSequencesEndToEnd(t *testing.T) {
	const no = nn.Ignore
	b := Pack([]Sequence{{[]int32{1, 2}, []int32{no, 3}}, {[]int32{4, 5, 6, 7}, []int32{5, no, 7, no}}})
	got := fmt.Sprint(b.Scored, testutil.Values[int](t, b.IDs), testutil.Values[int](t, b.Targets), testutil.Values[int](t, b.Positions), testutil.Values[int](t, b.Segments))
	if want := "3 [1 2 4 5 6 0 0 0] [-100 3 5 -100 7 -100 -100 -100] [0 1 0 1 2 0 1 2] [0 0 1 1 1 2 2 2]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	window := Sequence{[]int32{1, 2, 3}, []int32{2, 3, 4}}
	if b := Pack([]Sequence{window, window}); b.Segments != nil || fmt.Sprint(b.IDs.Shape()) != "[2 3]" {
		t.Errorf("windows became %+v", b)
	}
}

func TestStackingRefusesUnevenSequences(t *testing.T) {
	of := func(n int) Sequence { return Sequence{make([]int32, n), make([]int32, n)} }
	testutil.Fails(t, tensor.Catch(func() { StackSequences([]Sequence{of(2), of(4), of(3)}) }), "the lengths differ")
}
