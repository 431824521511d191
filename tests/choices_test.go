package tests

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

// twoFlags returns a command that names only a model and its data, and the output folder.
func twoFlags(t *testing.T, model, data string, more ...string) (args []string, output string) {
	output = t.TempDir()
	return append([]string{"-model", model, "-data", data, "-out", output}, more...), output
}

// numberedRows fills a format with each number below a count, and with that number's parity.
func numberedRows(count int, format string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.NewReplacer("$I", fmt.Sprint(i), "$WORD", []string{"snow", "scree"}[i%2], "$OTHER", []string{"scree", "snow"}[i%2],
			"$LETTER", string(rune('a'+i/2%26))).Replace(format))
	}
	return text.String()
}

func chatModel(t *testing.T) string { return filepath.Join(trainChat(t, "optimizer.lr=1e-6"), "model") }

func TestTwoFlagsFindTheTaskAndLowerTheLoss(t *testing.T) {
	encoder, writer := smallModel(t, "bert-embed").folder, chatModel(t)
	for _, c := range []struct{ task, model, file, row string }{
		{"causal-lm", writer, "a.jsonl", `{"question": "Q$I", "answer": "snow"}`},
		{"preference", writer, "a.jsonl", `{"prompt": "Q$I", "chosen": "snow", "rejected": "Go"}`},
		{"classify", encoder, "a.jsonl", `{"review": "$WORD $LETTER", "sentiment": "$OTHER"}`},
		{"classify", encoder, "a.jsonl", `{"text": "$WORD $LETTER", "labels": ["$WORD", "high"]}`},
		{"tag", encoder, "a.conll", "$WORD B-$WORD\n$LETTER O\n"},
		{"embed", encoder, "a.jsonl", `{"query": "$WORD $LETTER", "pos": ["the $WORD"], "neg": ["the $OTHER"]}`},
		{"rerank", encoder, "a.jsonl", `{"query": "$LETTER $I", "passage": "snow", "label": 1} {"query": "$LETTER $I", "passage": "scree", "label": 0}`},
	} {
		// The small random models need a higher rate than pretrained ones.
		args, output := twoFlags(t, c.model, testutil.WriteFile(t, t.TempDir(), c.file, numberedRows(30, c.row+"\n")), "-set", "optimizer.lr=0.01")
		told := command(t, args...)
		var summary struct {
			Before, After struct{ Measures map[string]float64 }
		}
		testutil.Must(t, json.Unmarshal(readFile(t, output, "summary.json"), &summary))
		before, after := summary.Before.Measures["loss"], summary.After.Measures["loss"]
		if !strings.HasPrefix(string(readFile(t, output, "resolved.yaml")), "task: "+c.task) || !(after < 0.9*before) {
			t.Errorf("%s went from %v to %v with:\n%s", c.row, before, after, readFile(t, output, "resolved.yaml"))
		}
		if !strings.Contains(strings.Join(strings.Fields(told), " "), fmt.Sprintf("loss %.4f %.4f", before, after)) || !strings.Contains(told, "next:") {
			t.Errorf("%s ends with:\n%s", c.task, told)
		}
		again := t.TempDir()
		command(t, filepath.Join(output, "resolved.yaml"), "-out", again)
		sameRun(t, again, output)
	}
}

func TestRowsThatCouldMeanTwoThingsNameTheKey(t *testing.T) {
	encoder := smallModel(t, "bert-embed").folder
	for row, want := range map[string]string{
		`{"review": "a", "comment": "b", "label": "$WORD"}`:                 "the text could be in review or comment",
		`{"text": "a", "label": "$WORD", "anchor": "b", "positive": "c$I"}`: "choose with -set task=",
		`{"a": "b", "c": "d"}`: "say which is which",
	} {
		args, _ := twoFlags(t, encoder, rowsFile(t, numberedRows(12, row)))
		_, err := attempt(t, args...)
		testutil.Fails(t, err, want)
	}
	args, _ := twoFlags(t, encoder, testutil.WriteFile(t, t.TempDir(), "a.csv", "text,label\n"))
	_, err := attempt(t, args...)
	testutil.Fails(t, err, "train: -data: ", "there are no rows")
	args, _ = twoFlags(t, smallModel(t, "vit").folder, rowsFile(t, `{"photo": "a.png", "kind": "b"}`))
	_, err = attempt(t, args...)
	testutil.Fails(t, err, "takes image + label for classify")
}

func TestTablesAsPeopleSaveThemGiveTheSameModel(t *testing.T) {
	encoder, clean := smallModel(t, "bert-embed").folder, "review,sentiment\n"+numberedRows(20, "$WORD $LETTER,$OTHER\n")
	modelOf := func(name, content string) string {
		args, output := twoFlags(t, encoder, testutil.WriteFile(t, t.TempDir(), name, content), "-set", "train.epochs=2")
		command(t, args...)
		return output
	}
	want := modelOf("a.csv", clean)
	for _, variant := range []string{
		"\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, ",", ";"), strings.ReplaceAll(clean, "\n", "\n,\n\n"),
		strings.Replace(clean, "review,sentiment", "Review,SENTIMENT", 1), "Reviews of May\n\n" + clean,
	} {
		sameRun(t, modelOf("a.CSV", variant), want)
	}
	clean = numberedRows(20, "$WORD NN B-$WORD\n$LETTER NN O\n\n")
	want = modelOf("a.conll", clean)
	for _, variant := range []string{
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, " ", "\t"), strings.ReplaceAll(clean, "\n\n", "\n\t\n\n"),
		"-DOCSTART- -X- O\n\n" + clean, "Word POS Tag\n" + clean, "# source = notes\n" + strings.TrimSpace(clean),
	} {
		sameRun(t, modelOf("a.txt", variant), want)
	}
}

func TestAResumedRunKeepsItsChoices(t *testing.T) {
	encoder, rows := smallModel(t, "bert-embed").folder, rowsFile(t, numberedRows(30, `{"text": "$WORD $LETTER", "label": "$OTHER"}`))
	args, whole := twoFlags(t, encoder, rows, "-set", "train.keep_checkpoints=99", "-set", "train.save_every=7")
	command(t, args...)
	output := t.TempDir()
	testutil.Must(t, os.CopyFS(output, os.DirFS(whole)))
	later, _ := filepath.Glob(filepath.Join(output, "checkpoints", "step-[1-9][0-9]"))
	for _, folder := range append(later, filepath.Join(output, "model")) {
		testutil.Must(t, os.RemoveAll(folder))
	}
	command(t, append(args, "-out", output, "-resume")...)
	sameRun(t, output, whole)
	command(t, append(args, "-resume", "-set", "train.epochs=20")...)
	if got := len(metrics(t, whole)["val_loss"]); got != 12 {
		t.Errorf("twice as many epochs have %d validations", got)
	}
}

func TestAModelThatDoesNotFitGetsLoRA(t *testing.T) {
	c := supervisedCases(t)["bert-embed"]
	c.Config["hidden_size"], c.Config["intermediate_size"], c.Files = 512, 2048, nil
	rows := rowsFile(t, numberedRows(12, `{"text": "$WORD $LETTER", "label": "$OTHER"}`))
	args, _ := twoFlags(t, c.write(t, t.TempDir()).folder, rows, "-dry-run")
	for limit, adapted := range map[string]bool{"70MiB": true, "1GiB": false} {
		limited := asProcess(t, args...)
		limited.Env = append(limited.Env, "SCREE_MEMORY_LIMIT="+limit)
		if log, err := limited.CombinedOutput(); err != nil || strings.Contains(string(log), "model.lora:") != adapted {
			t.Errorf("in %s: %v\n%s", limit, err, log)
		}
	}
}

func TestANewMultiLabelHeadStartsAtOneLabelForARow(t *testing.T) {
	rows := rowsFile(t, numberedRows(52, `{"text": "$WORD", "labels": ["$LETTER"]}`))
	args, output := twoFlags(t, smallModel(t, "bert-embed").folder, rows, "-set", "train.steps=1")
	command(t, args...)
	const p = 1.0 / 27
	checkSeries(t, "the first loss", metrics(t, output)["loss"], []float64{-(math.Log(p) + 25*math.Log(1-p)) / 26}, 0.03)
}

func TestCompareShowsWhatDiffers(t *testing.T) {
	slow, fast := train(t, "train.steps=3", "optimizer.lr=0.001"), train(t, "train.steps=3", "optimizer.lr=0.002")
	picture := filepath.Join(t.TempDir(), "a.png")
	table := strings.Join(strings.Fields(command(t, "compare", slow, fast, "-out", picture)), " ")
	losses := fmt.Sprintf("loss %.4f %.4f", metrics(t, slow)["loss"][2], metrics(t, fast)["loss"][2])
	if !strings.Contains(table, "optimizer.lr 0.001 0.002 "+losses) || strings.Contains(table, "batch_size") || string(readFile(t, picture)[1:4]) != "PNG" {
		t.Errorf("the table is %s", table)
	}
	_, err := attempt(t, "compare", slow, t.TempDir(), "-out", picture)
	testutil.Fails(t, err, "is not a run's output folder")
}

func TestTheSpeedCountsTheTokensThatWereRead(t *testing.T) {
	got := metrics(t, trainChat(t, "train={steps: 1, batch_size: 1}", "data.train="+rowsFile(t, `{"prompt": "`+strings.Repeat("z", 40)+`", "completion": "z"}`)))
	if tokens := got["tokens_per_sec"][0] * got["step_ms"][0] / 1e3; tokens < 40 || tokens > 43 {
		t.Errorf("a row of 42 tokens counts as %v", tokens)
	}
}
