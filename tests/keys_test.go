package tests

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/tensor"
)

// The optimizers' own tests check what each setting does. This checks that it reaches them.
func TestEveryKeyOfTheOptimizerChangesTheRun(t *testing.T) {
	for base, changes := range map[string][]string{
		"optimizer.name=adamw":                 {"optimizer.eps=0.01", "optimizer.betas=[0.5, 0.6]", "optimizer.weight_decay=9", "optimizer.name=adam", "train.clip_norm=0"},
		"optimizer={name: sgd, momentum: 0.9}": {"optimizer.nesterov=true", "optimizer.momentum=0.1", "optimizer.weight_decay=9"},
		"optimizer.name=rmsprop":               {"optimizer.alpha=0.5", "optimizer.eps=0.01", "optimizer.momentum=0.5", "optimizer.weight_decay=9"},
		"optimizer.name=lion":                  {"optimizer.betas=[0.1, 0.2]", "optimizer.weight_decay=9"},
		"optimizer.name=muon":                  {"optimizer.momentum=0.1", "optimizer.weight_decay=9"},
		"optimizer.name=adafactor":             {"optimizer.weight_decay=9"},
		"schedule={name: constant}":            {"schedule.warmup_steps=3"},
		"schedule={name: linear}":              {"schedule.warmup_steps=3", "schedule.min_lr=0.0005"},
		"data.shuffle=true":                    {"train.seed=1"},
	} {
		losses := func(change ...string) []float64 {
			return metrics(t, train(t, append([]string{"train.steps=3", "train.batch_size=1", base}, change...)...))["loss"]
		}
		unchanged := losses()
		for _, change := range changes {
			if slices.Equal(losses(change), unchanged) {
				t.Errorf("with %s, %s changes nothing", base, change)
			}
		}
	}
}

func TestMuonTakesOnlyTheHiddenMatrices(t *testing.T) {
	output := train(t, "model.from="+llamaModel, "optimizer.name=muon", "train.steps=1")
	state, _, err := tensor.Load(filepath.Join(output, "checkpoints", "step-1", "optimizer.safetensors"))
	testutil.Must(t, err)
	count := 0
	for key := range state {
		if filepath.Ext(key) == ".momentum" {
			count++
		}
	}
	if count != 2*7 {
		t.Errorf("it took %d parameters of two layers with seven matrices each", count)
	}
}

func TestTheKeysOfValidationAndCheckpointsAreHonoured(t *testing.T) {
	rows := testutil.WriteFile(t, t.TempDir(), "rows.dat", `{"body": "`+string(slices.Repeat([]byte("rock "), 40))+`"}`)
	start := testutil.WriteFile(t, t.TempDir(), "start.txt", string(slices.Repeat([]byte("rock "), 40)[:2*37+1]))
	output := train(t, "data={train: '"+rows+"', val: '"+rows+"', format: json, field: body, seq_len: 37}",
		"train={steps: 5, batch_size: 1, eval_batches: 2, save_every: 1, keep_checkpoints: 3}")
	var result struct{ Loss float64 }
	testutil.Must(t, json.Unmarshal([]byte(command(t, "eval", "-model", output, "-data", start, "-seq-len", "37", "-json")), &result))
	checkSeries(t, "val_loss", metrics(t, output)["val_loss"], []float64{result.Loss}, 1e-6)
	if kept, _ := filepath.Glob(filepath.Join(output, "checkpoints", "*")); len(kept) != 3 {
		t.Errorf("the checkpoints are %v", kept)
	}
}
