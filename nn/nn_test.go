package nn_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func ExampleVariables() {
	type Tagger struct {
		WordTable *nn.Embedding
		Layers    []*nn.Linear `nn:"h"`
		Out       *nn.Linear
		Seen      *tensor.Variable `nn:",buffer"`
	}
	model := &Tagger{WordTable: nn.NewEmbedding(10, 4), Layers: []*nn.Linear{nn.NewLinear(4, 4)}, Seen: tensor.NewState(tensor.Scalar(0))}
	model.Out = &nn.Linear{Weight: model.WordTable.Weight} // tied, so it counts once
	for _, v := range nn.Variables(model) {
		fmt.Println(v.Name, v.Variable.Value().Shape(), v.Buffer)
	}
	// Output:
	// word_table.weight [10 4] false
	// h.0.weight [4 4] false
	// h.0.bias [4] false
	// seen [] true
}

type inner struct{ Gain *tensor.Variable }

type tangle struct {
	inner
	FC1     nn.LayerNorm
	MLPNorm any
	ByName  map[string]*inner
	hidden  *inner
	dropout nn.Dropout
	Self    *tangle
	Skipped *inner `nn:"-"`
	Absent  *nn.Linear
	Numbers []float32
}

func TestWalkingFindsEverything(t *testing.T) {
	fresh := func() *inner { return &inner{tensor.NewVariable(tensor.Ones())} }
	m := &tangle{
		inner: *fresh(), FC1: *nn.NewLayerNorm(2), MLPNorm: fresh(), ByName: map[string]*inner{"b": fresh(), "a": fresh()},
		hidden: fresh(), Skipped: fresh(), Numbers: []float32{1},
	}
	m.Self = m
	var names []string
	for _, p := range nn.Params(m) {
		names = append(names, p.Name())
	}
	want := []string{"gain", "fc1.weight", "fc1.bias", "mlp_norm.gain", "by_name.a.gain", "by_name.b.gain", "hidden.gain"}
	if !reflect.DeepEqual(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
	if nn.SetTraining(m, false); m.dropout.Training() {
		t.Error("an unexported layer is still training")
	}
}

func TestLoadingReportsWhatDiffers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.safetensors")
	saved := map[string]any{"same": nn.NewEmbedding(2, 2), "wider": nn.NewEmbedding(2, 3), "extra": nn.NewEmbedding(1, 1)}
	loaded := map[string]any{"same": nn.NewEmbedding(2, 2), "wider": nn.NewEmbedding(2, 2), "new": nn.NewEmbedding(1, 1)}
	testutil.Must(t, nn.Save(saved, path))
	got, _ := errors.AsType[*nn.MismatchError](nn.Load(loaded, path))
	want := &nn.MismatchError{
		Missing: []string{"new.weight"}, Unexpected: []string{"extra.weight"},
		Misshapen: []nn.Misshapen{{Name: "wider.weight", Got: []int{2, 3}, Want: []int{2, 2}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	testutil.Close(t, "the tensor that fits", nn.State(loaded)["same.weight"], nn.State(saved)["same.weight"], 0)
}
