package tests

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/gpt2"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
	loop "github.com/scree-ml/scree/train"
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

// plain hides all but the methods of models.Model.
type plain struct {
	models.Model `nn:",inline"`
}

// doubled gets a Parts method by embedding, which does not describe it.
type doubled struct {
	*gpt2.Model `nn:",inline"`
}

func (d doubled) Logits(hidden *tensor.Tensor) *tensor.Tensor { return d.Model.Logits(hidden).Mul(2) }

func randomPair(rng *rand.Rand, length int) data.Sequence {
	s := data.Sequence{Inputs: make([]int32, length), Targets: slices.Repeat([]int32{nn.Ignore}, length)}
	for i := range length {
		s.Inputs[i] = rng.Int32N(256)
		if i >= length*4/5 {
			s.Targets[i] = rng.Int32N(256)
		}
	}
	return s
}

func TestAModelWithoutPartsIsPadded(t *testing.T) {
	rng, inner := rand.New(rand.NewPCG(1, 2)), loadModel(t, parityModel, nil)
	batch := []data.Sequence{randomPair(rng, 7), randomPair(rng, 40), randomPair(rng, 21)}
	for _, model := range []models.Model{inner, plain{inner}, doubled{inner.(*gpt2.Model)}} {
		sum, scored := tensor.Scalar(0.0), 0
		for _, s := range batch {
			sum = sum.Add(logitsOf(model, s.Inputs).CrossEntropy(tensor.FromSlice(s.Targets), nn.Ignore).Sum())
			scored += len(s.Targets) - len(s.Targets)*4/5
		}
		loss, count := loop.NextTokenLoss(model)(batch)
		testutil.Close(t, fmt.Sprintf("%T", model), loss.Mul(count), sum.Mul(1), 1e-5)
		if count != scored {
			t.Errorf("%T scored %d targets, want %d", model, count, scored)
		}
	}
}

func TestRandomLengthsNeedFewPlansAndLittlePadding(t *testing.T) {
	for name, length := range map[string]func(*rand.Rand) int{
		"log-normal": func(rng *rand.Rand) int { return min(max(int(math.Exp(4.9+0.54*rng.NormFloat64())), 45), 440) },
		"uniform":    func(rng *rand.Rand) int { return 5 + rng.IntN(500) },
	} {
		model, err := models.New("gpt2", models.Config{"n_layer": 0, "n_embd": len(name), "n_head": 1, "vocab_size": 256}) // each width has its own plans
		testutil.Must(t, err)
		optimizer, rng := optim.NewSGD(nn.Params(model), optim.SGDConfig{LR: 0.01}), rand.New(rand.NewPCG(1, 2))
		before, tokens, computed := 0, 0, 0
		for step := range 1000 {
			var batch []data.Sequence
			for range 8 {
				batch = append(batch, randomPair(rng, length(rng)))
				tokens += len(batch[len(batch)-1].Inputs)
			}
			loss, _ := loop.NextTokenLoss(model)(batch)
			testutil.Must(t, optimizer.Minimize(loss))
			computed += data.Pack(batch).IDs.Size()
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
	for _, batch := range [][]data.Sequence{{randomPair(rng, 9), randomPair(rng, 5)}, {{Inputs: []int32{1, 2}, Targets: []int32{2, 3}}}} {
		loss, _ := loop.NextTokenLoss(model)(batch)
		steps := strings.Join(testutil.Steps(func() { testutil.Must(t, tensor.Eval(loss)) }), " ")
		if strings.Count(steps, "+cos") != 1 || strings.Count(steps, "cumsum") > 1 {
			t.Errorf("the steps are %s", steps)
		}
	}
}
