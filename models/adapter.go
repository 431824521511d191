package models

import (
	"errors"
	"fmt"
	"path/filepath"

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

	// These change the maths in ways that we refuse.
	RankStabilized bool           `json:"use_rslora,omitempty"`
	AlphaPattern   map[string]any `json:"alpha_pattern,omitempty"`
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
	var c adapterConfig
	path := filepath.Join(folder, adapterConfigFile)
	if err := textfile.ReadJSON(path, &c); err != nil {
		return err
	}
	err := errors.New("only plain LoRA is supported, without use_rslora or alpha_pattern")
	if c.Kind == "LORA" && !c.RankStabilized && len(c.AlphaPattern) == 0 {
		err = nn.AddLoRA(model, nn.LoRAConfig{Rank: c.Rank, Alpha: c.Alpha, Dropout: c.Dropout, Targets: c.Targets})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	nn.SetTraining(model, false)
	return nn.Load(asInPeft(model), filepath.Join(folder, adapterWeightsFile))
}
