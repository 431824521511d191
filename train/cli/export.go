package cli

import (
	"context"
	"flag"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/gguf"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
)

func exportCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	var name, tokenizerName, path string
	var options gguf.Options
	pathFlag(flags, &name, "model", modelUsage)
	pathFlag(flags, &tokenizerName, "tokenizer", tokenizerUsage)
	pathFlag(flags, &path, "out", "the GGUF `file` to write")
	flags.StringVar(&options.Type, "type", "f16", "the `format` of the matrices: f32, f16, bf16, q8 or q4")
	flags.BoolVar(&options.Adapter, "adapter", false, "write only the adapter, for llama.cpp's --lora or Ollama's ADAPTER")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "out"); err != nil || !p.leads() {
			return err
		}
		if options.Type = strings.ToLower(options.Type); !slices.Contains([]string{"f32", "f16", "bf16", "q8", "q4"}, options.Type) {
			return usageErrorf("-type is f32, f16, bf16, q8 or q4, not %q", options.Type)
		}
		if !strings.EqualFold(filepath.Ext(path), ".gguf") { // so that a slip overwrites nothing else
			return usageErrorf("-out %s does not end in .gguf", path)
		}
		if adapter := filepath.Join(name, adapterFolder); options.Adapter && output(name).trained() != "" {
			name = adapter
		}
		// A frozen model is read only as it is written, and gives the weights of its files.
		model, err := models.LoadWith(ctx, name, models.LoadOptions{Frozen: tensor.BF16})
		if err != nil {
			return err
		}
		tokenizer, err := train.Setup{From: name, Tokenizer: tokenizerName}.LoadTokenizer(ctx)
		if err != nil {
			return err
		}
		if err := gguf.Write(ctx, path, model, tokenizer.Tokenizer, options); err != nil {
			return err
		}
		p.logf("wrote %s", path)
		return nil
	}
}
