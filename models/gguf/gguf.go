// Package gguf writes a model as one file for llama.cpp and Ollama.
package gguf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/quant"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Options say what is written.
type Options struct {
	// Type is that of the matrices: f32, f16, bf16, q8 or q4. The last two are as [nn.Freeze] makes them. Empty means f16.
	Type string
	// Adapter writes only the model's LoRA adapters, to be applied to an export of its base.
	Adapter bool
}

// fileTypes are llama.cpp's numbers for them.
var fileTypes = map[string]uint32{"f32": 0, "f16": 1, "bf16": 32, "q8": 7, "q4": 25}

// Write saves the model with its adapters merged, its tokenizer, its chat template and its end tokens,
// a few rows at a time. What llama.cpp would compute otherwise than the model does is refused by name.
func Write(ctx context.Context, path string, model models.Model, t *tokenizer.Tokenizer, options Options) error {
	options.Type = cmp.Or(options.Type, "f16")
	fileType, ok := fileTypes[options.Type]
	if !ok {
		return fmt.Errorf("the type %q is not one of %v", options.Type, slices.Sorted(maps.Keys(fileTypes)))
	}
	a, err := describe(ctx, model)
	if err != nil {
		return err
	}
	f := &file{values: map[string]any{"general.architecture": a.name}, tensors: make(map[string]tensor.Stream)}
	if options.Adapter {
		err = f.addAdapters(model, a)
	} else {
		f.values["general.file_type"], f.values["general.quantization_version"] = fileType, uint32(2)
		for key, value := range a.values {
			f.values[a.name+"."+key] = value
		}
		err = cmp.Or(f.addTokenizer(t, model.Info()), f.addWeights(model, a, options.Type))
	}
	if err != nil {
		return err
	}
	return f.save(ctx, path)
}

func (f *file) addWeights(model models.Model, a *architecture, kind string) error {
	maps.Copy(f.tensors, a.extra)
	layers := maps.Collect(nn.Find[nn.Linear](model))
	for name, s := range nn.MergedStreams(model) {
		renamed, err := a.rename(name)
		if err != nil {
			return err
		}
		if l := layers[strings.TrimSuffix(name, ".weight")]; l != nil && l.Transposed {
			s = s.T()
		}
		switch s = a.adjust(renamed, s.Cast(tensor.Float32)); {
		case len(s.Shape) == 1 || kind == "f32" || renamed == "position_embd.weight":
		case kind == "bf16":
			s = s.Cast(tensor.BFloat16)
		case kind == "f16" || s.Shape[1]%quant.BlockWidth != 0:
			s = s.Cast(tensor.Float16)
		default:
			s = s.Quantize(nn.FormatFor(name, tensor.Format(kind)))
		}
		f.tensors[renamed] = s
	}
	return nil
}

func (f *file) addAdapters(model models.Model, a *architecture) error {
	switch lora, ok := nn.LoRAOf(model); {
	case !ok:
		return errors.New("the model has no adapter; give a run's adapter folder")
	case lora.DoRA || len(lora.Whole) > 0:
		return errors.New("llama.cpp takes only plain LoRA as an adapter, without use_dora or modules_to_save; export it merged")
	}
	// An alpha of 0 means a scale of 1. Each layer's own is in its matrix.
	f.values["general.type"], f.values["adapter.type"], f.values["adapter.lora.alpha"] = "adapter", "lora", float32(0)
	for name, layer := range nn.Find[nn.Linear](model) {
		down, up := layer.LowRank()
		if down == nil {
			continue
		}
		if name == "lm_head" && model.Info().Config["tie_word_embeddings"] == true {
			return errors.New("llama.cpp takes no adapter for a tied head; export it merged")
		}
		renamed, err := a.rename(name + ".weight")
		if err != nil {
			return err
		}
		f.tensors[renamed+".lora_a"], f.tensors[renamed+".lora_b"] = tensor.StreamOf(down), a.adjust(renamed, tensor.StreamOf(up))
	}
	return nil
}
