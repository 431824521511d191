package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/scree-ml/scree/internal/textfile"
	"github.com/scree-ml/scree/nn"
)

const (
	adapterConfigFile  = "adapter_config.json"
	adapterWeightsFile = "adapter_model.safetensors"
)

type adapterConfig struct {
	Kind       string   `json:"peft_type"`
	Task       string   `json:"task_type"`
	Base       string   `json:"base_model_name_or_path"`
	Rank       int      `json:"r"`
	Alpha      float64  `json:"lora_alpha"`
	Dropout    float64  `json:"lora_dropout"`
	Targets    []string `json:"target_modules"`
	Transposed bool     `json:"fan_in_fan_out"`
}

// harmless are the other fields that change no result, or only matter beside one that is refused.
var harmless = []string{
	"auto_mapping", "peft_version", "revision", "inference_mode", "megatron_core", "qalora_group_size", "eva_config", "runtime_config",
}

// plainStarts are the values of init_lora_weights that leave the base weights as they are.
var plainStarts = []any{nil, true, false, "gaussian", "eva", "orthogonal"}

// checkPlainLoRA refuses every field that is set and that we do not know, since peft gains variants often.
func checkPlainLoRA(fields Config) error {
	if kind := fields["peft_type"]; kind != "LORA" {
		return &FieldError{"peft_type", fmt.Sprintf("%v is not supported; only plain LoRA is", kind)}
	}
	honoured := Config{}.With(adapterConfig{})
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		value := fields[field]
		encoded, _ := json.Marshal(value) // it was decoded from JSON
		_, plain := honoured[field]
		switch field {
		case "init_lora_weights":
			plain = slices.Contains(plainStarts, value)
		case "bias":
			plain = value == nil || value == "none"
		case "target_modules": // a string is a regular expression
			_, plain = value.([]any)
		default:
			plain = plain || slices.Contains(harmless, field) || slices.Contains([]string{"null", "false", "{}", "[]", `""`}, string(encoded))
		}
		if !plain {
			return &FieldError{field, fmt.Sprintf("%.60s is not supported; only plain LoRA is", encoded)}
		}
	}
	return nil
}

// asInPeft gives the adapters peft's names.
func asInPeft(model Model) nn.Module {
	return map[string]nn.Module{"base_model.model": nn.Adapters(model)}
}

// SaveAdapter writes the adapters that [nn.AddLoRA] gave the model with that
// config, as a folder that Python's peft loads. The base is the model's name.
func SaveAdapter(model Model, folder string, lora nn.LoRAConfig, base string) error {
	config := adapterConfig{Kind: "LORA", Task: "CAUSAL_LM", Base: base, Rank: lora.Rank, Alpha: lora.Alpha, Dropout: lora.Dropout, Targets: lora.Targets}
	for _, layer := range nn.Find[nn.Linear](model) {
		config.Transposed = config.Transposed || layer.Transposed
	}
	return saveFolder(folder, adapterConfigFile, config, adapterWeightsFile, nn.State(asInPeft(model)))
}

// LoadAdapter gives the model the plain LoRA adapters in a folder, and puts it in
// evaluation mode.
func LoadAdapter(model Model, folder string) error {
	var fields Config
	path := filepath.Join(folder, adapterConfigFile)
	if err := textfile.ReadJSON(path, &fields); err != nil {
		return err
	}
	c := adapterConfig{Rank: 8, Alpha: 8} // peft's defaults
	err := cmp.Or(checkPlainLoRA(fields), fields.Decode(&c))
	if err == nil {
		err = nn.AddLoRA(model, nn.LoRAConfig{Rank: c.Rank, Alpha: c.Alpha, Dropout: c.Dropout, Targets: c.Targets})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	nn.SetTraining(model, false)
	return nn.Load(asInPeft(model), filepath.Join(folder, adapterWeightsFile))
}
