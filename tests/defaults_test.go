package tests

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/pretrained"
)

func TestTheDefaultRateSuitsWhatTrains(t *testing.T) {
	const long = "train={steps: 40, batch_size: 2}"
	encoder := smallModel(t, "distilbert-classify")
	for _, c := range []struct {
		output string
		peak   float64
	}{
		{train(t, long, "optimizer=null", "schedule=null"), 2e-5},
		{train(t, long, "optimizer=null", "schedule=null", "model.lora.targets=all-linear"), 2e-4},
		{train(t, long, "optimizer=null", "schedule=null", "model={type: gpt2, config: {n_layer: 1, n_embd: 8, n_head: 1}}"), 6e-4},
		{encoder.train(t, long, "optimizer=null", "schedule=null", "data.train="+labelledRows(t, "wet", "dry")), 1e-3},
	} {
		rates := metrics(t, c.output)["lr"]
		checkSeries(t, "the warm-up and the peak", rates[:3], []float64{c.peak / 2, c.peak, c.peak}, 1e-9)
		if rates[39] > c.peak/100 {
			t.Errorf("the rate ends at %v", rates[39])
		}
		again := t.TempDir()
		command(t, trainArgs(filepath.Join(c.output, "resolved.yaml"), again)...)
		checkSeries(t, "the resolved config's loss", metrics(t, again)["loss"], metrics(t, c.output)["loss"], 0)
	}
	checkSeries(t, "a given rate", metrics(t, train(t, "train.steps=2", "optimizer={lr: 0.01}", "schedule=null"))["lr"], []float64{0.01, 0.01}, 0)
}

// The fixture is a run with no optimizer.lr and with val_fraction, stopped after step 2. It must never be made again.
func TestARunKeepsTheDefaultsThatItBeganWith(t *testing.T) {
	const fixture = "testdata/checkpoint-v2-defaults/"
	output := t.TempDir()
	testutil.Must(t, os.CopyFS(output, os.DirFS(fixture+"stopped")))
	for _, steps := range []string{"train.steps=4", "train.steps=6"} {
		command(t, append(trainArgs(fixture+"run.yaml", output, steps), "-resume")...)
	}
	for _, key := range []string{"loss", "lr", "val_loss"} {
		checkSeries(t, key, metrics(t, output)[key], metrics(t, fixture+"unbroken")[key], 1e-5)
	}
}

func TestValidationRowsAreDrawnByTheSeed(t *testing.T) {
	var rows []string
	for i := range 20 {
		rows = append(rows, fmt.Sprintf(`{"prompt": "%c", "completion": "x"}`, 'a'+i))
	}
	firsts := make(map[string]bool)
	for _, seed := range []string{"1", "2", "3", "1"} {
		got, err := dryRun(t, strings.Join(rows, "\n"), "data.val_fraction=0.5", "train.seed="+seed)
		testutil.Must(t, err)
		shown, _, _ := strings.Cut(got, "memory")
		firsts[shown] = true
	}
	if len(firsts) != 3 {
		t.Errorf("three seeds gave %q", slices.Collect(maps.Keys(firsts)))
	}
}

func TestACheckpointFollowsTheClock(t *testing.T) {
	for minutes, want := range map[string]int{"1e-9": 4, "null": 1} {
		output := train(t, "train.steps=4", "train.keep_checkpoints=9", "train.save_minutes="+minutes)
		if saved, _ := filepath.Glob(filepath.Join(output, "checkpoints", "*")); len(saved) != want {
			t.Errorf("save_minutes %s gave %v", minutes, saved)
		}
	}
}

func TestMicroBatchesGiveTheSameRun(t *testing.T) {
	model := "model={type: llama, config: {hidden_size: 128, num_attention_heads: 4, num_hidden_layers: 4, intermediate_size: 512}}"
	var rows []string
	for i := range 16 { // the long ones come late
		long := strings.Repeat("rock ", 1+i*i/3)
		rows = append(rows, fmt.Sprintf(`{"prompt": "%s", "completion": "%d", "chosen": "a", "rejected": "b%[2]d"}`, long, i))
	}
	for _, task := range []string{"task=causal-lm", "task=preference"} {
		overrides := []string{task, model, "data={seq_len: 400, shuffle: false, train: '" + rowsFile(t, rows...) + "'}", "train={steps: 2, batch_size: 8}"}
		output := t.TempDir()
		limited := asProcess(t, trainArgs(parityConfig, output, overrides...)...)
		limited.Env = append(limited.Env, "SCREE_MEMORY_LIMIT=70MiB", "GOMAXPROCS=2")
		if log, err := limited.CombinedOutput(); err != nil || !strings.Contains(string(log), "micro-batches") {
			t.Fatalf("%v\n%s", err, log)
		}
		whole := metrics(t, train(t, overrides...))
		checkSeries(t, "loss", metrics(t, output)["loss"], whole["loss"], 1e-4)
		checkSeries(t, "grad_norm", metrics(t, output)["grad_norm"], whole["grad_norm"], 1e-4)
	}
}

func TestTheBestModelIsNeverReplacedByAWorseOne(t *testing.T) {
	val := "data.val=" + rowsFile(t, fmt.Sprintf(messagesRow, `"Hi"`, `"Hello, 34 zebras"`))
	overrides := []string{val, "train={epochs: 200, batch_size: 5, patience: 2, keep_checkpoints: 1}", "schedule=null"}
	output := trainChat(t, overrides...)
	resume := func(more ...string) error {
		_, err := attempt(t, append(chatArgs(t, output, append(overrides, more...)...), "-resume")...)
		return err
	}
	testutil.Fails(t, resume("data.val="+chatData+"alpaca.json"), "its data.val was")
	testutil.Fails(t, resume("train.batch_size=4"), "examples in a step was 5")
	losses, before := metrics(t, output)["val_loss"], contents(t, filepath.Join(output, "model"))
	testutil.Must(t, os.RemoveAll(filepath.Join(output, "checkpoints", fmt.Sprint("step-", len(losses)-2))))
	testutil.Fails(t, resume(), "is not there", "left as it was")
	if !maps.Equal(contents(t, filepath.Join(output, "model")), before) {
		t.Error("the model changed")
	}
}

func TestAnAdapterKnowsItsBaseAndItsOwnWeights(t *testing.T) {
	parent := t.TempDir()
	base, moved, output := filepath.Join(parent, "base"), filepath.Join(parent, "moved"), filepath.Join(parent, "run")
	testutil.Must(t, loadModel(t, chatBase, nil).Save(base, pretrained.SaveOptions{}))
	args := func(from string, more ...string) []string {
		return append(chatArgs(t, output, append(more, "model={from: '"+from+"', save_merged: false, lora: {targets: q_proj}}")...), "-resume")
	}
	command(t, args(base)...)
	checkpoint := filepath.Join(output, "checkpoints", "step-4")
	score := func(model string) (string, error) {
		return attempt(t, "eval", "-model", model, "-data", chatData+"alpaca.json")
	}
	want, err := score(output)
	testutil.Must(t, err)

	testutil.Must(t, os.Rename(base, moved))
	for _, model := range []string{output, checkpoint} {
		if got, err := score(model); got != want {
			t.Errorf("with its base moved, %s gives %q, %v", model, got, err)
		}
	}
	command(t, args(moved, "train.epochs=3")...)
	_, err = attempt(t, append(args(moved), "-set", "model.frozen=q8")...)
	testutil.Fails(t, err, "model.frozen was f32")

	damaged := readFile(t, checkpoint, "model.safetensors")
	damaged[len(damaged)-2] ^= 1
	testutil.WriteFile(t, checkpoint, "model.safetensors", string(damaged))
	_, err = score(checkpoint)
	testutil.Fails(t, err, "does not match its checksum")

	testutil.Must(t, loadModel(t, trainChat(t), nil).Save(moved, pretrained.SaveOptions{}))
	_, err = score(output)
	testutil.Fails(t, err, "trained on other weights")
	_, err = attempt(t, chatArgs(t, moved, "model.from="+moved)...)
	testutil.Fails(t, err, "is a model's folder")
}

func TestALongLineDoesNotEndAChat(t *testing.T) {
	talk := asProcess(t, "chat", "-model", chatBase, "-tokenizer", chatData+"tokenizer", "-max-tokens", "12", "-repetition-penalty", "3")
	talk.Stdin = strings.NewReader(strings.Repeat("a", 9999) + "\nHi\n")
	if got, err := talk.Output(); err != nil || string(got) != loadChatGolden(t).Answers[4]+"\n" {
		t.Errorf("it said %q, %v", got, err)
	}
}

func TestARunKeepsThePrecisionThatItBeganWith(t *testing.T) {
	wide := []string{"model={type: gpt2, config: {n_layer: 1, n_embd: 64, n_head: 2}}", "schedule=null"}
	losses := make(map[string][]float64)
	for _, precision := range []string{"f32", "int16"} {
		overrides := append(slices.Clip(wide), "train.precision="+precision)
		whole, output := train(t, append(overrides, "train.steps=4")...), train(t, append(overrides, "train.steps=2")...)
		command(t, append(trainArgs(parityConfig, output, append(overrides, "train.steps=4", "train.precision=null")...), "-resume")...)
		checkSeries(t, precision, metrics(t, output)["loss"], metrics(t, whole)["loss"], 0)
		losses[precision] = metrics(t, whole)["loss"]
	}
	if slices.Equal(losses["f32"], losses["int16"]) {
		t.Error("int16 rounded nothing")
	}
	checkSeries(t, "int16", losses["int16"], losses["f32"], 1e-4)
	byDefault := metrics(t, train(t, append(wide, "train.steps=4", "train.precision=null")...))["loss"]
	checkSeries(t, "auto", byDefault, losses[map[bool]string{true: "int16", false: "f32"}[cpu.HasInt16()]], 0)
}
