package main

import (
	"math/rand/v2"
	"slices"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/train/tasks/causal"
)

// A workload is a model, and the lengths of the sequences in a batch.
type workload struct {
	family  string
	config  models.Config
	lora    *nn.LoRAConfig
	lengths []int
}

// workloads have the shapes of the GPU rows of bench/compare.py.
var workloads = map[string]workload{
	"gpt2": {
		family:  "gpt2",
		config:  models.Config{"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0},
		lengths: slices.Repeat([]int{1024}, 16),
	},
	"lora": {
		family: "llama",
		config: models.Config{
			"num_hidden_layers": 16, "hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8,
			"vocab_size": 128256, "tie_word_embeddings": true,
		},
		lora:    &nn.LoRAConfig{Rank: 16, Alpha: 32, Targets: []string{"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}},
		lengths: []int{59, 83, 103, 123, 146, 175, 217, 330},
	},
}

// prepare returns a function that makes one update.
func (w workload) prepare(device backend.Device) (step func() error, err error) {
	model, err := models.New(w.family, w.config, models.LanguageModel)
	if err != nil {
		return nil, err
	}
	nn.ToDevice(model, device)
	if w.lora != nil {
		if err := nn.AddLoRA(model, *w.lora); err != nil {
			return nil, err
		}
	}
	optimizer := optim.NewAdamW(nn.Params(model), optim.AdamWConfig{LR: 1e-4})
	optimizer.ClipNorm = 1
	random, batch := rand.New(rand.NewPCG(1, 2)), []examples.Part(nil)
	for _, length := range w.lengths {
		tokens := make([]int32, length+1)
		for i := range tokens {
			tokens[i] = random.Int32N(int32(model.Info().Vocabulary))
		}
		batch = append(batch, examples.Part{IDs: tokens, Scored: slices.Repeat([]bool{true}, len(tokens))})
	}
	return func() error { return optimizer.Minimize(causal.Score(model, examples.Pack(batch)).Loss) }, nil
}
