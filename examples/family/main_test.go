package main

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/generate"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
	"github.com/scree-ml/scree/models/decoder"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train/cli"
	"github.com/scree-ml/scree/train/tasks/causal"
)

// A runningSum neither honours segments nor caches anything.
type runningSum struct{ Out *nn.Linear }

func (r runningSum) Mix(x *tensor.Tensor, _ models.Inputs) *tensor.Tensor {
	return r.Out.Forward(x.CumSum(1))
}

func init() {
	decoder.Family{
		Type:     "careless",
		Defaults: models.Config{"hidden_act": "silu", "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2},
		Shape: func(c *decoder.Config, _ models.Config) error {
			c.Reshape = func(b *block.Block, layer int) {
				if layer == 1 {
					b.Mixer = runningSum{nn.NewLinear(c.Width, c.Width)}
				}
			}
			return nil
		},
	}.Register()
}

func newModel(t *testing.T, family string) models.Model {
	tensor.Seed(1)
	model, err := models.New(family, models.Config{"vocab_size": 50, "initializer_range": 0.3}, models.LanguageModel)
	testutil.Must(t, err)
	nn.Inference(model)
	return model
}

func TestPackedExamplesScoreAsEachAlone(t *testing.T) {
	model, sum, parts := newModel(t, "shortconv"), tensor.Scalar(0.0), []examples.Part(nil)
	for _, ids := range [][]int32{{1, 2, 3, 4, 5}, {6, 7}, {8, 9, 10, 11}} {
		parts = append(parts, examples.Part{IDs: ids, Scored: slices.Repeat([]bool{true}, len(ids))})
		alone := causal.Score(model, examples.Pack(parts[len(parts)-1:]))
		sum = sum.Add(alone.Loss.Mul(alone.Count))
	}
	packed := causal.Score(model, examples.Pack(parts))
	testutil.Close(t, "the loss", packed.Loss.Mul(packed.Count), sum, 1e-5)
}

func TestGenerationEqualsWholeForwardPasses(t *testing.T) {
	for _, family := range []string{"shortconv", "careless"} {
		model, texts := newModel(t, family), [][]int32{{1}, {2, 3, 4, 5, 6, 7, 8}, {2, 3, 4, 5, 6, 7, 8}, {9, 10, 11}}
		var requests []generate.Request
		for i, prompt := range texts {
			requests = append(requests, generate.Request{Prompt: slices.Clone(prompt), Sampling: generate.Sampling{MaxTokens: 6 + 2*i}})
		}
		for token, err := range generate.Tokens(t.Context(), model, requests...) {
			testutil.Must(t, err)
			text := texts[token.Request]
			logits := model.Head().Forward(model.Forward(models.Inputs{IDs: tensor.FromSlice(text, 1, len(text))}).Hidden)
			if want := testutil.Values[int32](t, logits.Index(1, -1).ArgMax())[0]; token.ID != want {
				t.Fatalf("%s continues %v with %d, want %d", family, text, token.ID, want)
			}
			texts[token.Request] = append(text, token.ID)
		}
		if len(texts[3]) != 3+12 {
			t.Errorf("%s wrote %v", family, texts)
		}
	}
}

func TestTheCommandTrainsOnPairsOnlyIfTheyStayApart(t *testing.T) {
	pairs := testutil.WriteFile(t, t.TempDir(), "a.csv", "prompt,completion\nsand,fine\ngravel,coarse\n")
	run := func(args ...string) string {
		var log bytes.Buffer
		cli.Run(t.Context(), args, &log, &log)
		return log.String()
	}
	train := func(family, output string) string {
		return run("-config", "tiny.yaml", "-set", "model={type: "+family+"}", "-set", "data={seq_len: 20, train: '"+pairs+"'}",
			"-set", "train={steps: 60, batch_size: 2}", "-set", "output='"+output+"'")
	}
	output := t.TempDir()
	log := train("shortconv", output)
	if got := run("generate", "-model", output, "-prompt", "gravel", "-temperature", "0", "-max-tokens", "6"); got != "gravelcoarse\n" {
		t.Errorf("it wrote %q after\n%s", got, log)
	}
	if log := train("careless", t.TempDir()); !strings.Contains(log, "must honour Inputs.Segments") {
		t.Errorf("a model that leaks gave\n%s", log)
	}
}
