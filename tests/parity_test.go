package tests

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/generate"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
	loop "github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/tasks/causal"
)

type parityGolden struct {
	Runs map[string]struct {
		Set      []string
		Loss, LR []float64
		GradNorm []float64 `json:"grad_norm"`
	}
	Prompt, Greedy []int32
	Variants       []struct {
		Config models.Config
		Logits []float64
	}
}

func loadParity(t *testing.T) (golden parityGolden) {
	t.Helper()
	testutil.Must(t, json.Unmarshal(readFile(t, "testdata/parity/golden.json"), &golden))
	return golden
}

// open gives a model the byte tokenizer, since most of the small ones have none.
func open(t *testing.T, folder string, overrides models.Config) (*pretrained.Model, error) {
	return pretrained.Open(t.Context(), folder, pretrained.Options{Kind: models.LanguageModel, Config: overrides, Tokenizer: tokenizer.Bytes(), Trainable: true})
}

func loadModel(t *testing.T, folder string, overrides models.Config) *pretrained.Model {
	t.Helper()
	model, err := open(t, folder, overrides)
	testutil.Must(t, err)
	return model
}

// window returns a part of which every token is scored.
func window(tokens []int32) examples.Part {
	return examples.Part{IDs: tokens, Scored: slices.Repeat([]bool{true}, len(tokens))}
}

func nextTokenScore(model models.Model, batch []examples.Part) loop.Score {
	return causal.Score(model, examples.Pack(batch))
}

func logitsOf(model models.Model, tokens []int32) *tensor.Tensor {
	return model.Head().Forward(model.Forward(models.Inputs{IDs: tensor.FromSlice(tokens, 1, len(tokens))}).Hidden).Index(0, 0)
}

func checkSeries(t *testing.T, name string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s has %d values, want %d", name, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(got[i]-want[i]) <= tolerance*math.Abs(want[i])) {
			t.Errorf("%s at step %d is %v, want %v", name, i+1, got[i], want[i])
		}
	}
}

func TestTrainingMatchesPyTorch(t *testing.T) {
	for name, want := range loadParity(t).Runs {
		t.Run(name, func(t *testing.T) {
			got := metrics(t, train(t, want.Set...))
			checkSeries(t, "loss", got["loss"], want.Loss, 2e-5)
			checkSeries(t, "grad_norm", got["grad_norm"], want.GradNorm, 2e-5)
			checkSeries(t, "lr", got["lr"], want.LR, 1e-12)
		})
	}
}

// trainOn is the plain parity run, through the library.
func trainOn(t *testing.T, config cpu.Config, overrides models.Config) (losses, norms []float64) {
	t.Helper()
	device, err := cpu.New(config)
	testutil.Must(t, err)
	tensor.Seed(0)
	model := loadModel(t, parityModel, overrides)
	nn.ToDevice(model, device)
	var groups []optim.ParamGroup
	for _, p := range nn.Params(model) {
		rule := optim.AdamWConfig{LR: 1e-3, WeightDecay: 0.1 * float64(p.Value().Rank()-1)}
		groups = append(groups, optim.ParamGroup{Params: []*tensor.Variable{p}, Rule: rule})
	}
	optimizer := optim.New(groups...)
	optimizer.ClipNorm, optimizer.Schedule = 1, optim.Cosine(3, 20, 1e-4)
	var windows data.Slice[examples.Part]
	for tokens := parityTokens(t); len(tokens) > 37; tokens = tokens[37:] {
		windows = append(windows, window(tokens[:38]))
	}
	loader := data.Loader[examples.Part]{Dataset: windows, BatchSize: 3}
	l := loop.Loop[[]examples.Part]{
		Model: model, Optimizer: optimizer, Batches: loader.Forever(), Steps: 20,
		Score: func(batch []examples.Part) loop.Score { return nextTokenScore(model, batch) },
		OnStep: func(m loop.Metrics) error {
			losses, norms = append(losses, m.Loss), append(norms, m.GradNorm)
			return nil
		},
	}
	testutil.Must(t, l.Run(t.Context()))
	return losses, norms
}

func TestEveryLevelMatchesPyTorch(t *testing.T) {
	want := loadParity(t).Runs["plain"]
	for _, level := range cpu.Levels() {
		losses, norms := trainOn(t, cpu.Config{Level: level}, nil)
		checkSeries(t, level+" loss", losses, want.Loss, 2e-5)
		checkSeries(t, level+" grad_norm", norms, want.GradNorm, 2e-5)
	}
}

func TestThreadsChangeNoBits(t *testing.T) {
	dropout := models.Config{"attn_pdrop": 0.1, "resid_pdrop": 0.1, "embd_pdrop": 0.1}
	losses, norms := trainOn(t, cpu.Config{Threads: 1}, dropout)
	for _, threads := range []int{3, 7} {
		if l, n := trainOn(t, cpu.Config{Threads: threads}, dropout); !slices.Equal(l, losses) || !slices.Equal(n, norms) {
			t.Errorf("%d threads gave losses %v, and one gave %v", threads, l, losses)
		}
	}
}

func TestEachDropoutActsOnlyInTraining(t *testing.T) {
	prompt := loadParity(t).Prompt
	plain := testutil.Values[float32](t, logitsOf(loadModel(t, parityModel, nil), prompt))
	for _, field := range []string{"attn_pdrop", "resid_pdrop", "embd_pdrop"} {
		model := loadModel(t, parityModel, models.Config{field: 0.5})
		for _, training := range []bool{false, true} {
			nn.SetTraining(model, training)
			if same := slices.Equal(testutil.Values[float32](t, logitsOf(model, prompt)), plain); same == training {
				t.Errorf("%s with training %v: logits unchanged is %v", field, training, same)
			}
		}
	}
}

func TestConfigFieldsMatchTransformers(t *testing.T) {
	golden := loadParity(t)
	for _, v := range golden.Variants {
		got := logitsOf(loadModel(t, parityModel, v.Config), golden.Prompt).Index(0, -1).Narrow(0, 0, len(v.Logits))
		name, _ := json.Marshal(v.Config)
		testutil.Close(t, string(name), got, tensor.FromSlice(v.Logits), 1e-5)
	}
}

func tokensAfter(t *testing.T, model models.Model, prompt []int32, sampling generate.Sampling) (tokens []int32) {
	t.Helper()
	for token, err := range generate.Tokens(t.Context(), model, generate.Request{Prompt: prompt, Sampling: sampling}) {
		testutil.Must(t, err)
		if !token.IsEnd {
			tokens = append(tokens, token.ID)
		}
	}
	return tokens
}

func TestGreedyMatchesTransformers(t *testing.T) {
	golden, model := loadParity(t), loadModel(t, parityModel, models.Config{"eos_token_id": nil})
	for _, sampling := range []generate.Sampling{{}, {Temperature: 1, TopK: 1}, {Temperature: 1, TopP: 1e-6}} {
		sampling.MaxTokens = len(golden.Greedy)
		if got := tokensAfter(t, model, golden.Prompt, sampling); !slices.Equal(got, golden.Greedy) {
			t.Errorf("%+v gave %v, want %v", sampling, got, golden.Greedy)
		}
	}
	const end = 258
	got := tokensAfter(t, loadModel(t, parityModel, nil), golden.Prompt, generate.Sampling{MaxTokens: 20})
	if want := golden.Greedy[:slices.Index(golden.Greedy, end)]; !slices.Equal(got, want) {
		t.Errorf("up to eos_token_id, got %v, want %v", got, want)
	}
}

func TestChunksThroughACacheMatchTheWhole(t *testing.T) {
	model, tokens := loadModel(t, parityModel, nil), testutil.Values[int32](t, tensor.NewRNG(1).Integers(0, 259, 40))
	want := logitsOf(model, tokens).Clone()
	for _, size := range []int{1, 4, 20} {
		cache := nn.NewCache(len(tokens))
		var parts []*tensor.Tensor
		var plans int
		for chunk := range slices.Chunk(tokens, size) {
			if len(parts) == 1 {
				plans = eval.PlansBuilt()
			}
			logits := model.Head().Forward(model.Forward(models.Inputs{IDs: tensor.FromSlice(chunk, 1, size), Cache: cache}).Hidden)
			testutil.Must(t, cache.Commit(logits))
			parts = append(parts, logits)
		}
		if built := eval.PlansBuilt() - plans; built != 0 {
			t.Errorf("chunks of %d built %d plans after the first", size, built)
		}
		testutil.Close(t, "logits", tensor.Cat(1, parts...).Index(0, 0), want, 1e-5)
	}
}
