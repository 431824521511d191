package tests

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

const formatTwo = "testdata/checkpoint-v2/"

func TestFrozenWeightsTrainAsRoundedOnesDoInTransformers(t *testing.T) {
	var goldens map[tensor.Format][]float64
	testutil.Must(t, json.Unmarshal(readFile(t, "testdata/frozen.json"), &goldens))
	for _, format := range []tensor.Format{tensor.BF16, tensor.Q8, tensor.Q4} {
		model, err := pretrained.Open(t.Context(), formatTwo+"base", pretrained.Options{Frozen: format, Trainable: true, Tokenizer: tokenizer.Bytes()})
		testutil.Must(t, err)
		checkSeries(t, string(format), adaptedLosses(t, model), goldens[format], 2e-5)
	}
}

func TestAnAdapterMergesIntoTheWeightsAsTheyWere(t *testing.T) {
	output, prompt := t.TempDir(), parityTokens(t)[:20]
	command(t, trainArgs(formatTwo+"run.yaml", output)...)
	testutil.Close(t, "logits", logitsOf(loadModel(t, output, nil), prompt), logitsOf(loadModel(t, filepath.Join(output, "adapter"), nil), prompt), 2e-5)
	held, _, err := tensor.Load(filepath.Join(output, "checkpoints", "step-6", "model.safetensors"))
	testutil.Must(t, err)
	if len(held) != 8 {
		t.Errorf("the checkpoint has %d tensors, and the adapters 8", len(held))
	}
}

func TestWhatIsSavedCanBeChosen(t *testing.T) {
	narrow, bare := t.TempDir(), t.TempDir()
	command(t, trainArgs(formatTwo+"run.yaml", narrow, "model.save_dtype=bf16")...)
	saved, _, err := tensor.Load(filepath.Join(narrow, "model", "model.safetensors"))
	testutil.Must(t, err)
	if got := saved["model.layers.0.mlp.down_proj.weight"].DType(); got != tensor.BFloat16 {
		t.Errorf("the weights are %v", got)
	}
	command(t, trainArgs(formatTwo+"run.yaml", bare, "model.save_merged=false")...)
	if _, err := os.Stat(filepath.Join(bare, "model")); err == nil {
		t.Error("it wrote model/")
	}
	command(t, "generate", "-model", bare, "-frozen", "q8", "-prompt", "a", "-max-tokens", "2")
}

func TestShardsHoldTheWholeModel(t *testing.T) {
	model, folder := loadModel(t, formatTwo+"base", nil), t.TempDir()
	testutil.Must(t, model.Save(folder, pretrained.SaveOptions{}))
	testutil.Must(t, model.Save(folder, pretrained.SaveOptions{ShardBytes: 40_000}))
	if files, _ := filepath.Glob(filepath.Join(folder, "*.safetensors")); len(files) != 3 {
		t.Errorf("it wrote %v", files)
	}
	want := nn.State(model)
	for name, got := range nn.State(loadModel(t, folder, nil)) {
		testutil.Close(t, name, got, want[name], 0)
	}
}

func TestARunThatWillNotFitSaysWhatWould(t *testing.T) {
	const model = "model={type: llama, config: {hidden_size: 512, num_attention_heads: 8, num_hidden_layers: 4, intermediate_size: 2048}, lora: {targets: all-linear}}"
	attempt := func(flags ...string) (string, error) {
		run := exec.CommandContext(t.Context(), os.Args[0], append(trainArgs(parityConfig, t.TempDir(), model, "train={steps: 2, batch_size: 16}", "data.seq_len=400"), flags...)...)
		run.Env = append(os.Environ(), asCommand+"=1", "SCREE_MEMORY_LIMIT=80MiB")
		output, err := run.CombinedOutput()
		return string(output), err
	}
	refusal, err := attempt()
	_, advice, ok := strings.Cut(refusal, "; with ")
	if err == nil || !ok {
		t.Fatalf("got %v and %q", err, refusal)
	}
	settings, _, _ := strings.Cut(advice, " it would take")
	if output, err := attempt(strings.Fields(settings)...); err != nil {
		t.Errorf("with %s it gives %s", settings, output)
	}
}
