package tests

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

const ktoData = "testdata/kto/"

func ktoOverrides(more ...string) []string {
	return append([]string{
		"task=kto", "data.train=" + ktoData + "chats.jsonl", "data.chat_template=" + ktoData + "template.jinja",
		"train={epochs: 2, batch_size: 4}", "optimizer.lr=0.002", "schedule=null",
	}, more...)
}

func TestKTOMatchesTRLAndSurvivesAResume(t *testing.T) {
	var golden map[string]map[string][]float64
	testutil.Must(t, json.Unmarshal(readFile(t, ktoData, "golden.json"), &golden))
	for name, overrides := range map[string][]string{
		"full":  nil,
		"lora":  {"model.from=" + chatData + "patterns", "kto.beta=0.5"},
		"texts": {"data.train=" + ktoData + "texts.jsonl", "kto.undesirable_weight=2", "train.grad_accum=2", "train.epochs=6"},
	} {
		output := trainChat(t, ktoOverrides(slices.Concat(overrides, []string{"train.epochs=1"})...)...)
		command(t, append(chatArgs(t, output, ktoOverrides(overrides...)...), "-resume")...)
		got := metrics(t, output)
		for metric, want := range golden[name] {
			for step := range want {
				if !(math.Abs(got[metric][step]-want[step]) <= 1e-4*max(math.Abs(want[step]), 1)) {
					t.Fatalf("%s: %s is %v, want %v", name, metric, got[metric], want)
				}
			}
		}
	}
}

func TestKTOValidatesAndItsModelPredicts(t *testing.T) {
	output := trainChat(t, ktoOverrides("data.val="+ktoData+"chats.jsonl", "train.epochs=4")...)
	if losses := metrics(t, output)["val_loss"]; losses[3] >= losses[0] || losses[0] >= 0.5 {
		t.Errorf("the validation losses are %v", losses)
	}
	if lines := jsonLines(t, command(t, "predict", "-model", output, "-data", ktoData+"chats.jsonl", "-max-tokens", "2")); len(lines) != 10 {
		t.Errorf("it predicted %v", lines)
	}
	_, err := attempt(t, "eval", "-model", output, "-task", "kto", "-data", ktoData+"chats.jsonl")
	testutil.Fails(t, err, "only training can validate it")
	_, err = attempt(t, chatArgs(t, t.TempDir(), "data.train="+ktoData+"chats.jsonl")...)
	testutil.Fails(t, err, "set task to kto")
}
