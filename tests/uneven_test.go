package tests

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

const parityPairs = "testdata/parity/pairs.jsonl"

type unevenRun struct {
	Set      []string
	Loss     []float64
	GradNorm []float64 `json:"grad_norm"`
}

func loadUneven(t *testing.T) (runs map[string]unevenRun) {
	t.Helper()
	testutil.Must(t, json.Unmarshal(readFile(t, "testdata/parity/uneven.json"), &runs))
	return runs
}

func TestUnevenPairsMatchTransformersTakingEachAlone(t *testing.T) {
	for name, want := range loadUneven(t) {
		for _, recompute := range []string{"train.recompute=false", "train.recompute=true"} {
			got := metrics(t, train(t, append(want.Set, recompute)...))
			checkSeries(t, name+" loss", got["loss"], want.Loss, 2e-5)
			checkSeries(t, name+" grad_norm", got["grad_norm"], want.GradNorm, 2e-5)
		}
	}
}

// With a rate of 0 the model stays as it is, and the first update takes every pair.
func TestTrainingValidationAndEvalScorePairsAlike(t *testing.T) {
	output := train(t, "data.train="+parityPairs, "data.val="+parityPairs, "data.seq_len=40", "train.steps=1", "train.batch_size=11", "optimizer.lr=0", "schedule=null")
	var result struct{ Loss float64 }
	testutil.Must(t, json.Unmarshal([]byte(command(t, "eval", "-model", output, "-data", parityPairs, "-json")), &result))
	got := metrics(t, output)
	checkSeries(t, "validation and eval", []float64{got["val_loss"][0], result.Loss}, slices.Repeat(got["loss"], 2), 1e-6)
}

func randomPair(rng *rand.Rand, length int) examples.Part {
	p := examples.Part{IDs: make([]int32, length+1), Scored: make([]bool, length+1)}
	for i := range p.IDs {
		p.IDs[i], p.Scored[i] = rng.Int32N(256), i > length*4/5
	}
	return p
}

func TestRandomLengthsNeedFewPlansAndLittlePadding(t *testing.T) {
	for name, length := range map[string]func(*rand.Rand) int{
		"log-normal": func(rng *rand.Rand) int { return min(max(int(math.Exp(4.9+0.54*rng.NormFloat64())), 45), 440) },
		"uniform":    func(rng *rand.Rand) int { return 5 + rng.IntN(500) },
	} {
		model, err := models.New("gpt2", models.Config{"n_layer": 0, "n_embd": len(name), "n_head": 1, "vocab_size": 256}, models.LanguageModel) // each width has its own plans
		testutil.Must(t, err)
		optimizer, rng := optim.NewSGD(nn.Params(model), optim.SGDConfig{LR: 0.01}), rand.New(rand.NewPCG(1, 2))
		before, tokens, computed := 0, 0, 0
		for step := range 1000 {
			var batch []examples.Part
			for range 8 {
				batch = append(batch, randomPair(rng, length(rng)))
				tokens += batch[len(batch)-1].Len()
			}
			loss := nextTokenScore(model, batch).Loss
			testutil.Must(t, optimizer.Minimize(loss))
			computed += examples.Pack(batch).IDs.Size()
			if step == 0 { // which also initializes the weights
				before = eval.PlansBuilt() - 1
			}
		}
		plans, waste := eval.PlansBuilt()-before, float64(computed)/float64(tokens)-1
		t.Logf("%s: %d plans, %.1f%% more tokens", name, plans, 100*waste)
		if plans > 40 || waste > 0.05 {
			t.Fail()
		}
	}
}

// arenaOf returns the working memory of a run's largest plan.
func arenaOf(t *testing.T, overrides ...string) int {
	return tensor.Profile(func() { train(t, append([]string{"train.steps=1"}, overrides...)...) }).ArenaBytes
}

func TestALongerLimitCostsNothing(t *testing.T) {
	pairs := []string{"model={type: llama, config: {num_hidden_layers: 1, hidden_size: 8, intermediate_size: 8, num_attention_heads: 1, max_position_embeddings: 4096}}", "data.train=" + parityPairs}
	if short, long := arenaOf(t, append(pairs, "data.seq_len=40")...), arenaOf(t, append(pairs, "data.seq_len=4096")...); short != long {
		t.Errorf("the arena grew from %d to %d bytes", short, long)
	}
}

func TestRecomputingSavesMemory(t *testing.T) {
	const deep = "model={type: gpt2, config: {n_layer: 8, n_embd: 16, n_head: 2}}"
	if kept, recomputed := arenaOf(t, deep, "train.batch_size=20"), arenaOf(t, deep, "train.batch_size=20", "train.recompute=true"); recomputed > kept/2 {
		t.Errorf("recomputing takes %d bytes, against %d", recomputed, kept)
	}
}

func TestBFloat16RoundsAndStaysNear(t *testing.T) {
	exact, rounded := metrics(t, train(t, "train.steps=2"))["loss"], metrics(t, train(t, "train.steps=2", "train.precision=bf16"))["loss"]
	if gap := math.Abs(exact[0] - rounded[0]); gap < 1e-5 || gap > 1e-2 {
		t.Errorf("the loss is %v, and %v in float32", rounded, exact)
	}
}

func TestTheRotaryTableIsMadeOnce(t *testing.T) {
	model, rng := loadModel(t, llamaModel, nil), rand.New(rand.NewPCG(1, 2))
	for _, batch := range [][]examples.Part{{randomPair(rng, 9), randomPair(rng, 5)}, {window([]int32{1, 2, 3})}} {
		loss := nextTokenScore(model, batch).Loss
		steps := strings.Join(testutil.Steps(func() { testutil.Must(t, tensor.Eval(loss)) }), " ")
		if strings.Count(steps, "+cos") != 1 || strings.Count(steps, "cumsum") > 1 {
			t.Errorf("the steps are %s", steps)
		}
	}
}
