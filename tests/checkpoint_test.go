package tests

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/tensor"
)

type weights = map[string]*tensor.Tensor

const (
	embedding = "transformer.wte.weight"
	head      = "lm_head.weight"
)

// variant writes the parity model after a change to its tensors or its config.
func variant(t *testing.T, change func(w weights, config models.Config)) string {
	t.Helper()
	w, _, err := tensor.Load(filepath.Join(parityModel, "model.safetensors"))
	testutil.Must(t, err)
	var config models.Config
	testutil.Must(t, json.Unmarshal(readFile(t, parityModel, "config.json"), &config))
	change(w, config)
	folder := t.TempDir()
	writeJSON(t, folder, "config.json", config)
	if len(w) > 0 {
		testutil.Must(t, tensor.Save(w, filepath.Join(folder, "model.safetensors"), nil))
	}
	return folder
}

func writeJSON(t *testing.T, folder, name string, v any) {
	t.Helper()
	encoded, err := json.Marshal(v)
	testutil.Must(t, err)
	testutil.WriteFile(t, folder, name, string(encoded))
}

func TestCheckpointsInTheWild(t *testing.T) {
	prompt := loadParity(t).Prompt
	want := logitsOf(loadModel(t, parityModel, nil), prompt).Clone()
	cast := func(d tensor.DType) func(weights, models.Config) {
		return func(w weights, _ models.Config) {
			for name, x := range w {
				w[name] = x.Cast(d)
			}
		}
	}
	for name, c := range map[string]struct {
		change            func(weights, models.Config)
		factor, tolerance float64
	}{
		"F32":  {cast(tensor.Float32), 1, 0},
		"BF16": {cast(tensor.BFloat16), 1, 0.05},
		"no prefix, with masks": {func(w weights, _ models.Config) {
			for name, x := range maps.Clone(w) {
				delete(w, name)
				w[strings.TrimPrefix(name, "transformer.")] = x
			}
			w["h.0.attn.bias"], w["h.0.attn.masked_bias"] = tensor.TrilMask(40, 40, 0), tensor.Scalar(-1e4)
		}, 1, 0},
		"head stored too":   {func(w weights, _ models.Config) { w[head] = w[embedding] }, 1, 0},
		"only head stored":  {func(w weights, _ models.Config) { w[head] = w[embedding]; delete(w, embedding) }, 1, 0},
		"head that differs": {func(w weights, _ models.Config) { w[head] = w[embedding].Mul(2) }, 2, 0},
		"separate head": {func(w weights, c models.Config) {
			w[head], c["tie_word_embeddings"] = w[embedding].Mul(-1), false
		}, -1, 0},
	} {
		model := loadModel(t, variant(t, c.change), nil)
		testutil.Close(t, name, logitsOf(model, prompt), want.Mul(c.factor), c.tolerance)
		saved := t.TempDir()
		testutil.Must(t, model.Save(saved, pretrained.SaveOptions{}))
		testutil.Close(t, name+", saved again", logitsOf(loadModel(t, saved, nil), prompt), want.Mul(c.factor), c.tolerance)
	}

	var all weights
	folder := variant(t, func(w weights, _ models.Config) { all = maps.Clone(w); clear(w) })
	shards, index := map[string]weights{"a.safetensors": {}, "b.safetensors": {}}, make(map[string]string)
	for i, name := range slices.Sorted(maps.Keys(all)) {
		index[name] = []string{"a.safetensors", "b.safetensors"}[i%2]
		shards[index[name]][name] = all[name]
	}
	for file, shard := range shards {
		testutil.Must(t, tensor.Save(shard, filepath.Join(folder, file), nil))
	}
	writeJSON(t, folder, "model.safetensors.index.json", map[string]any{"weight_map": index})
	testutil.Close(t, "sharded", logitsOf(loadModel(t, folder, nil), prompt), want, 0)

	index[embedding] = "../elsewhere.safetensors"
	writeJSON(t, folder, "model.safetensors.index.json", map[string]any{"weight_map": index})
	_, err := open(t, folder, nil)
	testutil.Fails(t, err, "outside the model's folder")
}

func TestBadCheckpointsAreNamed(t *testing.T) {
	const bias = "transformer.h.1.mlp.c_fc.bias"
	for want, change := range map[string]func(weights, models.Config){
		"missing tensors: " + bias:     func(w weights, _ models.Config) { delete(w, bias) },
		bias + " is [3], not [70]":     func(w weights, _ models.Config) { w[bias] = tensor.Zeros(3) },
		"unexpected tensors: transfor": func(w weights, _ models.Config) { w["score.weight"] = tensor.Zeros(3) },
		"missing tensors: " + head:     func(_ weights, c models.Config) { c["tie_word_embeddings"] = false },
		"is [70], not [240]":           func(_ weights, c models.Config) { c["n_inner"] = nil },
		"activation_function: mish":    func(_ weights, c models.Config) { c["activation_function"] = "mish" },
		"add_cross_attention":          func(_ weights, c models.Config) { c["add_cross_attention"] = true },
		"pruned_heads":                 func(_ weights, c models.Config) { c["pruned_heads"] = map[string]any{"0": []int{1}} },
		"quantization_config":          func(_ weights, c models.Config) { c["quantization_config"] = map[string]any{} },
		"n_head: 7 is not a divisor":   func(_ weights, c models.Config) { c["n_head"] = 7 },
		"n_layer: two is not":          func(_ weights, c models.Config) { c["n_layer"] = "two" },
		`model type "bert"`:            func(_ weights, c models.Config) { c["model_type"] = "bert" },
		"pytorch_model.bin, convert":   func(w weights, _ models.Config) { clear(w) },
	} {
		_, err := open(t, variant(t, change), nil)
		testutil.Fails(t, err, want)
	}
}
