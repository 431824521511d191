package cpu_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/backend/cpu/internal/heap"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/gpt2"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func ExampleNew() {
	device, err := cpu.New(cpu.Config{Level: "portable", Threads: 1})
	if err != nil {
		panic(err)
	}
	x := tensor.Arange(3).To(device).Mul(2)
	fmt.Println(x, x.Device())
	// Output: [0 2 4] cpu(portable)
}

func TestAWarmStepPlansAndAllocatesNothing(t *testing.T) {
	config := gpt2.DefaultConfig()
	config.Vocabulary, config.Width, config.Heads, config.Layers = 300, 64, 2, 2
	model, err := gpt2.New(config)
	testutil.Must(t, err)
	optimizer := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 1e-3})
	optimizer.ClipNorm, optimizer.Schedule = 1, optim.Cosine(2, 10, 0)
	text := tensor.NewRNG(1).Integers(0, 300, 40, 33).Clone()
	for step := range 10 {
		batch := text.Narrow(0, 4*step, 4)
		plans, bytes := eval.PlansBuilt(), heap.Allocated()
		testutil.Must(t, optimizer.Minimize(nn.CrossEntropy(model.Head().Forward(model.Forward(models.Inputs{IDs: batch.Narrow(1, 0, 32)}).Hidden), batch.Narrow(1, 1, 32))))
		const scalarResults = 12 // the loss, the norm, and the check that they are finite
		if plans, bytes := eval.PlansBuilt()-plans, heap.Allocated()-bytes; step > 0 && (plans > 0 || bytes > scalarResults) {
			t.Errorf("step %d built %d plans and allocated %d bytes", step, plans, bytes)
		}
	}
}

func TestASteadyOperandIsPackedOnce(t *testing.T) {
	const size = 96
	rng := tensor.NewRNG(1)
	for name, multiply := range map[string]func(w, x *tensor.Tensor) *tensor.Tensor{
		"right": func(w, x *tensor.Tensor) *tensor.Tensor { return x.MatMul(w.T()) },
		"left":  func(w, x *tensor.Tensor) *tensor.Tensor { return w.MatMul(x.T()).T() },
	} {
		w, x := tensor.NewState(rng.Normal(size, size)), rng.Normal(2, 12, size).Clone()
		for range 2 { // the second time, after an update
			want := multiply(w.Value().Cast(tensor.Float64), x.Cast(tensor.Float64)).Clone()
			packings := 0
			for chunk := range 40 {
				before, start, length := heap.Allocated(), chunk%9, 1+chunk%3
				got := multiply(w.Value(), x.Narrow(1, start, length)).Clone()
				packings += int(heap.Allocated()-before) / (4 * size * size)
				testutil.Close(t, name, got, want.Narrow(1, start, length), 1e-5)
			}
			if packings != 1 {
				t.Errorf("%s: packed %d times", name, packings)
			}
			testutil.Must(t, w.Set(w.Value().Mul(2)))
		}
	}
}

// The variables are read once, so each case needs a process of its own.
func TestEnvironment(t *testing.T) {
	if os.Getenv("SCREE_TEST_CHILD") != "" {
		ones := tensor.Ones(1 << 22).Contiguous()
		testutil.Must(t, tensor.Eval(ones))
		fmt.Println(ones.Sum())
		for range 40 { // far more than the limit, but it is all garbage
			testutil.Must(t, tensor.Eval(tensor.Ones(1<<21).Contiguous()))
		}
		return
	}
	for setting, want := range map[string]string{
		"SCREE_CPU=Portable":       "4194304.0\n",
		"SCREE_CPU=mmx":            `SCREE_CPU: this CPU has no level "mmx"`,
		"SCREE_MEMORY_LIMIT=48MiB": "4194304.0\nPASS",
		"SCREE_MEMORY_LIMIT=8MiB":  "out of memory: 16 MiB more is needed",
		"SCREE_MEMORY_LIMIT=lots":  "is not a size",
	} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestEnvironment$")
		child.Env = append(os.Environ(), "SCREE_TEST_CHILD=1", setting)
		if output, _ := child.CombinedOutput(); !strings.Contains(string(output), want) {
			t.Errorf("%s gave %q, want %q", setting, output, want)
		}
	}
}

func TestSoftmaxKeepsTheSmallTermsOfALargeVocabulary(t *testing.T) {
	const classes, small = 1 << 17, -17 // e⁻¹⁷ is under half of the last place of 1
	logits := tensor.Full(tensor.Float32, small, 1, classes-64).Pad(1, 64, 0, 0)
	want := math.Log(64 + (classes-64)*math.Exp(small))
	testutil.Close(t, "the loss", nn.CrossEntropy(logits, tensor.FromSlice([]int{0})), tensor.Scalar(want), 1e-6)
}
