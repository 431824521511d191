// Package gguf writes a model as one file for llama.cpp and Ollama.
package gguf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/internal/compiler/quant"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/pretrained"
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
func Write(ctx context.Context, path string, model *pretrained.Model, options Options) error {
	options.Type = cmp.Or(options.Type, "f16")
	fileType, ok := fileTypes[options.Type]
	if !ok {
		return fmt.Errorf("the type %q is not one of %v", options.Type, slices.Sorted(maps.Keys(fileTypes)))
	}
	family, err := models.FamilyOf(model.Info().Config)
	if err != nil || family.GGUF == nil || model.Kind != models.LanguageModel {
		return fmt.Errorf("the model type %v cannot be exported", model.Info().Config["model_type"])
	}
	a, err := family.GGUF(ctx, model.Model)
	if err != nil {
		return err
	}
	lacks := func(token string) bool {
		_, ok := model.Tokenizer.ID(token)
		return !ok
	}
	f := &file{values: map[string]any{"general.architecture": a.Architecture}, tensors: make(map[string]tensor.Stream)}
	if options.Adapter {
		err = f.addAdapters(model, a)
	} else {
		f.values["general.file_type"], f.values["general.quantization_version"] = fileType, uint32(2)
		for key, value := range a.Values {
			f.values[a.Architecture+"."+key] = value
		}
		if a.Name != "" && !slices.ContainsFunc(a.NamedTokens, lacks) {
			f.values["general.name"] = a.Name
		}
		err = errors.Join(f.addTokenizer(ctx, model), f.addWeights(model, a, options.Type))
	}
	if err != nil {
		return err
	}
	return f.save(ctx, path)
}

// Modelfile returns what Ollama needs beside a file of that name. Ollama swaps the chat template
// for the nearest of its own, which would lose the template's default system message.
func Modelfile(name string, model *pretrained.Model) string {
	text := fmt.Sprintf("FROM \"./%s\"\n", name)
	template, err := chat.New(model.Tokenizer)
	if err != nil || template.DefaultSystem() == "" {
		return text
	}
	system := strings.ReplaceAll(template.DefaultSystem(), `"`, `'`) // the format has no way to write a quote safely
	return text + `SYSTEM """` + system + `"""` + "\n"
}

// rename returns llama.cpp's name for a variable.
func rename(a *models.GGUF, name string) (string, error) {
	parts := regexp.MustCompile(`^(?:` + regexp.QuoteMeta(a.Blocks) + `\.(\d+)\.)?(.*)\.(\w+)$`).FindStringSubmatch(name)
	switch {
	case parts == nil || a.Modules[parts[2]] == "":
		return "", fmt.Errorf("llama.cpp has no place for the tensor %s", name)
	case parts[1] == "":
		return a.Modules[parts[2]] + "." + parts[3], nil
	}
	return fmt.Sprintf("blk.%s.%s.%s", parts[1], a.Modules[parts[2]], parts[3]), nil
}

func adjust(a *models.GGUF, name string, s tensor.Stream) tensor.Stream {
	for _, change := range a.Adjustments {
		s = change(name, s)
	}
	return s
}

func (f *file) addWeights(model models.Model, a *models.GGUF, kind string) error {
	maps.Copy(f.tensors, a.Extra)
	layers := maps.Collect(nn.Find[nn.Linear](model))
	for name, s := range nn.MergedStreams(model) {
		renamed, err := rename(a, name)
		if err != nil {
			return err
		}
		if l := layers[strings.TrimSuffix(name, ".weight")]; l != nil && l.Transposed {
			s = s.T()
		}
		s = adjust(a, renamed, s.Cast(tensor.Float32))
		switch {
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

func (f *file) addAdapters(model models.Model, a *models.GGUF) error {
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
		renamed, err := rename(a, name+".weight")
		if err != nil {
			return err
		}
		f.tensors[renamed+".lora_a"], f.tensors[renamed+".lora_b"] = tensor.StreamOf(down), adjust(a, renamed, tensor.StreamOf(up))
	}
	return nil
}
