package cuda_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/backend/cuda"
	"github.com/scree-ml/scree/internal/host/textfile"
	"github.com/scree-ml/scree/internal/testing/conformance"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/gpt2"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train/cli"
)

func ExampleOpen() {
	device, err := cuda.Open(cuda.Config{})
	if err != nil {
		device = cpu.Default()
	}
	fmt.Println(tensor.Arange(4).To(device).Square())
	// Output: [0 1 4 9]
}

// open fails the test if the device passes over an attention kernel, which would hide its faults.
func open(t *testing.T, config cuda.Config) backend.Device {
	t.Helper()
	device, logged := openLogged(t, config)
	t.Cleanup(func() {
		if strings.Contains(logged.String(), "failed its check") {
			t.Error(logged)
		}
	})
	return device
}

// openLogged also returns what package log is given until the test ends.
func openLogged(t *testing.T, config cuda.Config) (backend.Device, *strings.Builder) {
	t.Helper()
	device, err := cuda.Open(config)
	if errors.Is(err, cuda.ErrNoGPU) && os.Getenv("SCREE_TEST_GPU") == "" {
		t.Skip(err)
	}
	testutil.Must(t, err)
	logged, before := new(strings.Builder), log.Writer()
	log.SetOutput(io.MultiWriter(logged, t.Output()))
	t.Cleanup(func() { log.SetOutput(before) })
	return device, logged
}

func TestConformance(t *testing.T) { conformance.Run(t, open(t, cuda.Config{})) }

func TestMixedPrecision(t *testing.T) { conformance.RunMixed(t, open(t, cuda.Config{BFloat16: true})) }

func smallGPT2(t *testing.T, device backend.Device, dropout float64) *gpt2.Model {
	t.Helper()
	tensor.Seed(1)
	config := gpt2.DefaultConfig()
	config.Vocabulary, config.Positions, config.Width, config.Heads, config.Layers, config.InitRange = 259, 70, 36, 3, 2, 0.1
	config.AttentionDropout, config.EmbeddingDropout, config.ResidualDropout = dropout, dropout, dropout
	model, err := gpt2.New(config)
	testutil.Must(t, err)
	nn.ToDevice(model, device)
	return model
}

// trainSmall returns the losses and gradient norms of 20 steps of a small GPT-2.
func trainSmall(t *testing.T, device backend.Device, dropout float64, afterStep func(step int)) *tensor.Tensor {
	t.Helper()
	model := smallGPT2(t, device, dropout)
	optimizer := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 1e-3, WeightDecay: 0.1})
	optimizer.ClipNorm = 1
	var series []float32
	for step := range 20 {
		text := tensor.SharedRNG().Integers(0, 20, 2, 68).Square().Clamp(nil, 258).Clone()
		loss := nn.CrossEntropy(model.Head().Forward(model.Forward(models.Inputs{IDs: text.Narrow(1, 0, 67)}).Hidden), text.Narrow(1, 1, 67))
		testutil.Must(t, optimizer.Minimize(loss))
		series = append(series, testutil.Values[float32](t, loss)[0], testutil.Values[float32](t, optimizer.GradNorm())[0])
		if afterStep != nil {
			afterStep(step)
		}
	}
	return tensor.FromSlice(series, 20, 2)
}

func TestTrainingMatchesTheCPU(t *testing.T) {
	gpu := open(t, cuda.Config{})
	for _, dropout := range []float64{0, 0.1} {
		testutil.Close(t, "losses and norms", trainSmall(t, gpu, dropout, nil), trainSmall(t, cpu.Default(), dropout, nil), 1e-5)
	}
}

func TestBFloat16StaysNearFloat32(t *testing.T) {
	got, want := trainSmall(t, open(t, cuda.Config{BFloat16: true}), 0.1, nil), trainSmall(t, cpu.Default(), 0.1, nil)
	if testutil.Close(t, "losses and norms", got, want, 1.0/256); testutil.Values[float64](t, got.Sub(want).Abs().Max())[0] < 1e-4 {
		t.Error("nothing was rounded")
	}
}

func TestAttentionOfEveryWidth(t *testing.T) {
	for _, low := range []bool{false, true} {
		gpu := open(t, cuda.Config{BFloat16: low})
		for _, width := range []int{16, 48, 80, 96, 112, 128, 130} {
			q := tensor.NewRNG(1).Normal(1, 1, 9, width).Clone()
			attend := func(q *tensor.Tensor) *tensor.Tensor {
				return tensor.Attention(q, q.Flip(2), q, tensor.AttentionConfig{})
			}
			testutil.Close(t, fmt.Sprint("width ", width), attend(q.To(gpu)), attend(q), map[bool]float64{false: 1e-5, true: 0.02}[low])
		}
	}
}

func TestTF32RoundsProducts(t *testing.T) {
	x := tensor.NewRNG(1).Normal(256, 256).Clone()
	want := x.MatMul(x)
	got := x.To(open(t, cuda.Config{TF32: true})).MatMul(x).To(cpu.Default())
	if off := testutil.Values[float64](t, got.Sub(want).Square().Sum().Div(want.Square().Sum()).Sqrt())[0]; off < 1e-5 || off > 1.0/(1<<10) {
		t.Errorf("the product is off by %v of its norm", off)
	}
}

func TestInputsNeedNoAlignment(t *testing.T) {
	data := tensor.NewRNG(1).Normal(2000).Clone()
	onGPU := data.To(open(t, cuda.Config{})).Clone()
	for start := 1; start < 7; start++ { // the later ones are replayed
		f := func(data *tensor.Tensor) *tensor.Tensor {
			x, bias := data.Narrow(0, start, 1024).Add(data.Sin().Narrow(0, 3, 1024)).Reshape(32, 32), data.Narrow(0, 1100+start, 32)
			within := bias.Exp().Pad(0, 1, 0, 0).Narrow(0, 1, 32) // the plan itself puts this one off
			return x.LayerNorm(bias, within, 1e-5).Mul(x).MatMul(x).Add(bias).Tanh().MatMul(x).Add(within).Softmax(-1)
		}
		testutil.Close(t, fmt.Sprint("from ", start), f(onGPU), f(data), 1e-4)
	}
}

func TestProductsSeeEveryChangeOfAVariable(t *testing.T) {
	gpu := open(t, cuda.Config{BFloat16: true})
	w, ones := tensor.NewState(tensor.Ones(4, 3).To(gpu)), tensor.Ones(1, 4)
	want := 1.0
	for i := range 12 { // whole numbers that bfloat16 holds exactly
		switch i % 3 {
		case 0: // by a plan that does not multiply it
			testutil.Must(t, w.Set(w.Value().Add(1)))
			want++
		case 1: // by one that does, and rounds the new value as it stores it
			testutil.Must(t, w.Set(w.Value().Add(ones.MatMul(w.Value()).Sign())))
			want++
		case 2: // by one that fails
			if err := w.Set(w.Value().Add(ones.MatMul(w.Value()).IndexSelect(0, tensor.FromSlice([]int{1})))); err == nil {
				t.Fatal("a bad index passed")
			}
		}
		testutil.Close(t, fmt.Sprint("after change ", i), ones.MatMul(w.Value()), tensor.Full(tensor.Float32, 4*want, 1, 3), 0)
	}
}

func TestABadTokenLeavesTheCacheAlone(t *testing.T) {
	logits := func(device backend.Device) (last *tensor.Tensor) {
		model, cache := smallGPT2(t, device, 0), nn.NewCache(8)
		for _, token := range []int{1, 2, 3, 4, 999, 5} {
			last = model.Head().Forward(model.Forward(models.Inputs{IDs: tensor.FromSlice([]int{token}, 1, 1), Cache: cache}).Hidden)
			if err := cache.Commit(last); (err != nil) != (token == 999) {
				t.Fatalf("token %d gave %v", token, err)
			}
		}
		return last
	}
	testutil.Close(t, "logits", logits(open(t, cuda.Config{})), logits(cpu.Default()), 1e-5)
}

func TestABadIndexLeavesVariablesAlone(t *testing.T) {
	v := tensor.NewState(tensor.Arange(3).To(open(t, cuda.Config{})))
	for _, index := range []int{0, 1, 2, 3, 1} { // the later runs are replays
		before := testutil.Values[int](t, v.Value().Add(0))
		err := v.Set(v.Value().IndexSelect(0, tensor.FromSlice([]int{index})).Sum().Add(v.Value().CumSum(0).CumSum(0)))
		_, failed := errors.AsType[*backend.IndexError](err)
		if unchanged := fmt.Sprint(before) == fmt.Sprint(testutil.Values[int](t, v.Value().Add(0))); failed != (index == 3) || unchanged != failed {
			t.Errorf("index %d gave %v, and the variable went from %v to %v", index, err, before, v)
		}
	}
}

func TestAStepThatIsNotFiniteLeavesTheWeightsAlone(t *testing.T) {
	w := tensor.NewVariable(tensor.Ones(3).To(open(t, cuda.Config{})))
	optimizer := optim.NewSGD([]*tensor.Variable{w}, optim.SGDConfig{LR: 1})
	for range 3 { // the later ones are replayed
		if err := optimizer.Minimize(w.Value().Sub(1).Sqrt().Sum()); !errors.Is(err, optim.ErrNotFinite) {
			t.Errorf("an infinite slope gave %v", err)
		}
	}
	testutil.Close(t, "the weights", w.Value(), tensor.Ones(3), 0)
}

func TestGoroutinesShareTheDevice(t *testing.T) {
	w := tensor.NewRNG(1).Normal(8, 8).Clone()
	onGPU := w.To(open(t, cuda.Config{})).Clone()
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			f := func(w *tensor.Tensor) *tensor.Tensor { return w.Add(i).MatMul(w).Softmax(-1) }
			for range 10 {
				testutil.Close(t, "result", f(onGPU), f(w), 1e-4)
			}
		})
	}
	group.Wait()
}

func command(t *testing.T, args ...string) (stdout, stderr string, status int) {
	var out, log bytes.Buffer
	status = cli.Run(t.Context(), args, &out, &log)
	return out.String(), log.String(), status
}

const parity = "../../tests/testdata/parity/"

func parityArgs(t *testing.T, overrides ...string) []string {
	args := []string{"-config", parity + "run.yaml"}
	for _, override := range append([]string{"model.from=" + parity + "model", "data.train=" + parity + "text.txt", "train.precision=f32", "output=" + t.TempDir()}, overrides...) {
		args = append(args, "-set", override)
	}
	return args
}

type goldenRun map[string]json.RawMessage

func checkAgainstPyTorch(t *testing.T, output string) {
	var golden struct{ Runs map[string]goldenRun }
	testutil.Must(t, textfile.ReadJSON(parity+"golden.json", &golden))
	checkRun(t, output, golden.Runs["plain"])
}

func TestUnevenPairsMatchTransformers(t *testing.T) {
	open(t, cuda.Config{})
	t.Chdir("../../tests")
	var runs map[string]goldenRun
	testutil.Must(t, textfile.ReadJSON("testdata/parity/uneven.json", &runs))
	for _, run := range runs {
		var overrides []string
		testutil.Must(t, json.Unmarshal(run["set"], &overrides))
		checkRun(t, trainInFloat32(t, "testdata/parity/run.yaml", overrides), run)
	}
}

// trainInFloat32 runs a config on the GPU, and returns its output folder.
func trainInFloat32(t *testing.T, config string, overrides []string) string {
	output, args := t.TempDir(), []string{"-config", config}
	for _, override := range append(overrides, "train.device=cuda", "train.precision=f32", "output="+output) {
		args = append(args, "-set", override)
	}
	if _, log, status := command(t, args...); status != 0 {
		t.Fatal(log)
	}
	return output
}

func checkRun(t *testing.T, output string, golden goldenRun) {
	records, err := os.ReadFile(filepath.Join(output, "metrics.jsonl"))
	testutil.Must(t, err)
	for _, key := range []string{"loss", "grad_norm"} {
		var got, want []float64
		testutil.Must(t, json.Unmarshal(golden[key], &want))
		for line := range bytes.Lines(records) {
			var record map[string]float64
			testutil.Must(t, json.Unmarshal(line, &record))
			got = append(got, record[key])
		}
		testutil.Close(t, key, tensor.FromSlice(got), tensor.FromSlice(want), 1e-5)
	}
}

func TestAutoPrecisionIsBFloat16OnAGPUThatHasIt(t *testing.T) {
	open(t, cuda.Config{BFloat16: true})
	losses := func(precision string) (all []string) {
		output := t.TempDir()
		if _, log, status := command(t, parityArgs(t, "output="+output, "train.steps=3", "train.precision="+precision)...); status != 0 {
			t.Fatal(log)
		}
		records, err := os.ReadFile(filepath.Join(output, "metrics.jsonl"))
		testutil.Must(t, err)
		return regexp.MustCompile(`"loss":[^,]*`).FindAllString(string(records), -1)
	}
	if auto := losses("auto"); !slices.Equal(auto, losses("bf16")) || slices.Equal(auto, losses("f32")) {
		t.Errorf("auto gave %v", auto)
	}
}

func TestTheCommandMatchesPyTorchAndItsModelMoves(t *testing.T) {
	open(t, cuda.Config{})
	output := t.TempDir()
	if _, log, status := command(t, parityArgs(t, "output="+output)...); status != 0 || !strings.Contains(log, "using cuda:0") {
		t.Fatalf("got status %d and %q", status, log)
	}
	checkAgainstPyTorch(t, output)
	generate := func(device string) string {
		text, log, _ := command(t, "generate", "-model", output, "-prompt", "Stones", "-temperature", "0", "-max-tokens", "12", "-device", device)
		return text + log
	}
	if onGPU, onCPU := generate("cuda"), generate("cpu"); onGPU != onCPU {
		t.Errorf("the GPU wrote %q, and the CPU %q", onGPU, onCPU)
	}
}
