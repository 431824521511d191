package tests

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/scree-ml/scree/generate"
	"github.com/scree-ml/scree/internal/compiler/plan"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/textgen"
	"github.com/scree-ml/scree/train/cli"
)

// contents returns every file below a folder.
func contents(t *testing.T, folder string) map[string]string {
	t.Helper()
	files := make(map[string]string)
	testutil.Must(t, fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = string(readFile(t, folder, path))
		}
		return err
	}))
	return files
}

func TestAModelWithNoUsableCheckpointIsLeftAlone(t *testing.T) {
	for _, removed := range [][]string{{"checkpoints"}, {"checkpoints/step-2/state.json"}, {"checkpoints", "metrics.jsonl"}, {"checkpoints/step-2/optimizer.safetensors", "model"}} {
		output := train(t, "train.steps=2")
		for _, name := range removed {
			testutil.Must(t, os.RemoveAll(filepath.Join(output, name)))
		}
		before := contents(t, output)
		_, err := attempt(t, append(trainArgs(parityConfig, output, "model={type: gpt2, config: {n_layer: 1, n_embd: 8, n_head: 1}}"), "-resume")...)
		testutil.Fails(t, err, "no usable checkpoint")
		if !maps.Equal(contents(t, output), before) {
			t.Errorf("without %v, the folder changed", removed)
		}
	}
}

func TestADivergedModelIsNeverSaved(t *testing.T) {
	for _, steps := range []string{"train.steps=3", "train.steps=5"} { // the last step, and an earlier one
		output := train(t, "train.steps=2")
		model, checkpoints := contents(t, filepath.Join(output, "model")), contents(t, filepath.Join(output, "checkpoints"))
		_, err := attempt(t, append(trainArgs(parityConfig, output, steps, "optimizer.lr=1e30"), "-resume")...)
		testutil.Fails(t, err, "not finite")
		if !maps.Equal(contents(t, filepath.Join(output, "model")), model) || !maps.Equal(contents(t, filepath.Join(output, "checkpoints")), checkpoints) {
			t.Errorf("with %s, the good model or checkpoint is gone", steps)
		}
	}
}

func TestGenerateReportsLogitsThatAreNotFinite(t *testing.T) {
	folder := variant(t, func(w weights, _ models.Config) { w[embedding] = w[embedding].SetSlice(0, 7, 8, 1, math.NaN()) })
	_, err := attempt(t, "generate", "-model", folder, "-tokenizer", "bytes", "-prompt", "a", "-temperature", "0")
	testutil.Fails(t, err, "logits that are not finite")
}

func TestAHangUpOrAClosedPipeLeavesACheckpoint(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it has neither signal")
	}
	for _, hangUp := range []bool{true, false} {
		output := t.TempDir()
		child := asProcess(t, trainArgs(parityConfig, output, "train.steps=1000000", "data.val="+parityText, "train.eval_every=2")...)
		stdout, err := child.StdoutPipe()
		testutil.Must(t, err)
		testutil.Must(t, child.Start())
		for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.Contains(lines.Text(), "after step"); {
		}
		if hangUp {
			testutil.Must(t, child.Process.Signal(syscall.SIGHUP))
		} else {
			testutil.Must(t, stdout.Close())
		}
		err = child.Wait()
		if saved, _ := filepath.Glob(filepath.Join(output, "checkpoints", "step-*")); child.ProcessState.ExitCode() != 130 || len(saved) != 1 {
			t.Errorf("hang-up %v gave %v and %v", hangUp, err, saved)
		}
	}
}

func TestAnInterruptedValidationStopsAtOnceAndIsMadeOnResuming(t *testing.T) {
	for _, steps := range []string{"train.steps=2", "train.steps=3"} {
		overrides := []string{steps, "data.val=" + parityText, "train.eval_every=2"}
		whole, output := train(t, overrides...), t.TempDir()
		ctx, cancel := context.WithCancel(t.Context())
		// The losses are 8 of the first validation, 2 of training, and then those of the second.
		losses := 0
		stop := eval.Observe(func(p *plan.Plan, step int, _ time.Duration) {
			if p.Steps[step].Name() == "linear-cross-entropy" {
				if losses++; losses == 12 {
					cancel()
				}
			}
		})
		status := cli.Run(ctx, trainArgs(parityConfig, output, overrides...), io.Discard, io.Discard)
		stop()
		if got := metrics(t, output); status != 130 || losses != 13 || len(got["step"]) != 2 || got["val_loss"] != nil { // one more checks the model
			t.Fatalf("status %d after %d losses, with %v", status, losses, got)
		}
		command(t, append(trainArgs(parityConfig, output, overrides...), "-resume")...)
		sameRun(t, output, whole)
		if last := "checkpoints/step-" + steps[len(steps)-1:]; !maps.Equal(contents(t, filepath.Join(output, last)), contents(t, filepath.Join(whole, last))) {
			t.Error("the checkpoints differ")
		}
	}
}

func TestResumingStartsANewEventFileAndClearsLeftovers(t *testing.T) {
	output := train(t, "train.steps=2")
	first := readFile(t, output, "events.out.tfevents.scree")
	for _, folder := range []string{".", "samples", "checkpoints"} {
		testutil.WriteFile(t, output, folder+"/.partial-12345678-a/b", "")
	}
	command(t, append(trainArgs(parityConfig, output, "train.steps=3"), "-resume")...)
	if second := readFile(t, output, "events.out.tfevents.scree.000002"); !bytes.Equal(first, readFile(t, output, "events.out.tfevents.scree")) || bytes.Count(second, []byte("grad_norm")) != 1 {
		t.Error("the first file changed, or the second does not hold just the new step")
	}
	for name := range contents(t, output) {
		if strings.Contains(name, ".partial-") {
			t.Errorf("%s was left", name)
		}
	}
}

// withTokenizer gives a model's folder the byte tokenizer, with id 256 as its end token.
func withTokenizer(t *testing.T, folder string) string {
	var spec map[string]any
	testutil.Must(t, json.Unmarshal(readFile(t, train(t, "train.steps=1"), "model", "tokenizer.json"), &spec))
	spec["added_tokens"] = []any{map[string]any{"id": 256, "content": "<end>"}}
	writeJSON(t, folder, "tokenizer.json", spec)
	writeJSON(t, folder, "tokenizer_config.json", map[string]any{"eos_token": "<end>"})
	return folder
}

func TestAPairEndsWithTheTokenizersToken(t *testing.T) {
	pairs := testutil.WriteFile(t, t.TempDir(), "a.jsonl", `{"prompt": "2+2=", "completion": 4}`)
	folder := withTokenizer(t, variant(t, func(_ weights, c models.Config) { c["eos_token_id"] = []int{0, 4} }))
	if got := command(t, "tokenize", "-tokenizer", folder, pairs); got != "50 43 50 61 52 256\n" {
		t.Errorf("the tokens are %q", got)
	}
	output := train(t, "model.from='"+folder+"'", "tokenizer=null", "data.train='"+pairs+"'", "optimizer.lr=0.01")
	if got := tokensAfter(t, loadModel(t, output, nil), []int32{50, 43, 50, 61}, generate.Sampling{MaxTokens: 2}); len(got) != 2 || got[1] != 256 {
		t.Errorf("the model learnt %v", got)
	}
	if got := command(t, "generate", "-model", output, "-prompt", "2+2=", "-temperature", "0"); got != "2+2=4\n" {
		t.Errorf("it wrote %q", got)
	}
}

func TestTheTemplateAndTheGenerationConfigAreKept(t *testing.T) {
	golden, folder := loadParity(t), withTokenizer(t, variant(t, func(weights, models.Config) {}))
	testutil.WriteFile(t, folder, "chat_template.jinja", "{{ messages }}\r\n")
	writeJSON(t, folder, "generation_config.json", map[string]any{"eos_token_id": []int32{258, golden.Greedy[0]}, "top_k": 7})
	output := train(t, "model.from='"+folder+"'", "tokenizer=null", "train.steps=1", "optimizer.lr=0")
	saved := contents(t, filepath.Join(output, "model"))
	if saved["chat_template.jinja"] != "{{ messages }}\r\n" || !strings.Contains(saved["generation_config.json"], `"top_k": 7`) || strings.Contains(saved["config.json"], "top_k") {
		t.Errorf("they are %q and %q", saved["chat_template.jinja"], saved["generation_config.json"])
	}
	for want, overrides := range map[bool]models.Config{false: nil, true: {"eos_token_id": nil}} {
		generator := textgen.New(loadModel(t, output, overrides))
		texts, err := generator.All(t.Context(), []textgen.Prompt{{IDs: golden.Prompt}}, textgen.Options{Sampling: generate.Sampling{MaxTokens: 1}})
		if err != nil || texts[0] != "" != want {
			t.Errorf("with the overrides %v it gave %q, %v", overrides, texts, err)
		}
	}
}

func TestRopeParametersWinInAFileButNotOverAnOverride(t *testing.T) {
	folder := t.TempDir()
	testutil.Must(t, os.CopyFS(folder, os.DirFS(llamaModel)))
	var config models.Config
	testutil.Must(t, json.Unmarshal(readFile(t, folder, "config.json"), &config))
	config["rope_theta"], config["rope_parameters"] = 99, map[string]any{"rope_type": "default", "rope_theta": 7}
	writeJSON(t, folder, "config.json", config)
	for want, overrides := range map[float64]models.Config{7: nil, 5: {"rope_theta": 5}} {
		if got := loadModel(t, folder, overrides).Info().Config["rope_theta"]; got != want {
			t.Errorf("rope_theta is %v, want %v", got, want)
		}
	}
}

func TestAdapterFieldsThatChangeTheMathsAreRefusedByName(t *testing.T) {
	for _, fields := range []string{
		`{"init_lora_weights": "pissa_niter_4"}`, `{"init_lora_weights": "olora"}`, `{"alora_invocation_tokens": [5]}`,
		`{"bias": "all"}`, `{"lora_bias": true}`, `{"exclude_modules": ["v_proj"]}`, `{"peft_type": "IA3"}`, `{"yet_to_come": 1}`,
	} {
		folder := t.TempDir()
		testutil.Must(t, os.CopyFS(folder, os.DirFS(llamaData+"adapter")))
		var config models.Config
		testutil.Must(t, json.Unmarshal(readFile(t, folder, "adapter_config.json"), &config))
		testutil.Must(t, json.Unmarshal([]byte(fields), &config))
		writeJSON(t, folder, "adapter_config.json", config)
		testutil.Fails(t, loadModel(t, llamaModel, nil).LoadAdapter(t.Context(), folder), strings.Split(fields, `"`)[1]+": ", "not supported")
	}
}

func TestHelpNeedsNoMPIAndFlagsAreDecimal(t *testing.T) {
	generated := func(count string) string {
		return command(t, "generate", "-model", llamaModel, "-tokenizer", "bytes", "-prompt", "a", "-seed", "1", "-max-tokens", count)
	}
	if got := generated("010"); got != generated("10") || got == generated("8") {
		t.Errorf("010 tokens are %q", got)
	}
	t.Setenv("SLURM_STEP_NUM_TASKS", "4")
	t.Setenv("SCREE_MPI_LIBRARY", "absent")
	command(t, "-h")
}
