package cuda_test

import (
	"testing"

	"github.com/scree-ml/scree/backend/cuda"
	"github.com/scree-ml/scree/internal/host/textfile"
	"github.com/scree-ml/scree/internal/testing/testutil"
)

func TestEncodersThatFeedDecodersMatchTransformers(t *testing.T) {
	open(t, cuda.Config{})
	t.Chdir("../../tests")
	const seq2seq, vision = "testdata/seq2seq/", "testdata/vision/"
	var sequences map[string]struct{ Full goldenRun }
	var images struct {
		Models map[string]struct{ Text, Tower goldenRun }
	}
	testutil.Must(t, textfile.ReadJSON(seq2seq+"golden.json", &sequences))
	testutil.Must(t, textfile.ReadJSON(vision+"golden.json", &images))
	withSource := []string{"tokenizer=" + seq2seq + "tokenizer", "train.batch_size=3"}
	withImages := []string{"task=causal-lm", "tokenizer=null", "data.seq_len=200", "train.batch_size=4"}
	for name, c := range map[string]struct {
		model, rows string
		set         []string
		want        goldenRun
	}{
		"T5":           {seq2seq + "flan", seq2seq + "pairs.jsonl", append(withSource, "task=seq2seq"), sequences["flan"].Full},
		"BART":         {seq2seq + "bart", seq2seq + "pairs.jsonl", append(withSource, "task=seq2seq"), sequences["bart"].Full},
		"Whisper":      {seq2seq + "whisper", seq2seq + "metadata.csv", append(withSource, "task=transcribe"), sequences["whisper"].Full},
		"frozen tower": {vision + "idefics3", vision + "chats.jsonl", withImages, images.Models["idefics3"].Text},
		"Qwen's tower": {vision + "qwen3_vl", vision + "chats.jsonl", append(withImages, "model.train_tower=true"), images.Models["qwen3_vl"].Tower},
		"Gemma":        {vision + "gemma3", vision + "chats.jsonl", withImages, images.Models["gemma3"].Text},
	} {
		t.Run(name, func(t *testing.T) {
			own := []string{"model={from: " + c.model + "}", "data={train: " + c.rows + ", shuffle: false}"}
			output := trainInFloat32(t, "testdata/feedback/run.yaml", append(own, c.set...))
			checkRun(t, output, c.want)
			predict := func(device string) string {
				text, log, status := command(t, "predict", output, "-data", c.rows, "-max-tokens", "4", "-device", device)
				if status != 0 {
					t.Fatal(log)
				}
				return text
			}
			if onGPU, onCPU := predict("cuda"), predict("cpu"); onGPU != onCPU {
				t.Errorf("the GPU wrote %s, and the CPU %s", onGPU, onCPU)
			}
		})
	}
}
