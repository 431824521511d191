package cli

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"

	"github.com/scree-ml/scree/internal/host/atomicfile"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/pretrained/gguf"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
)

func exportCommand(flags *flag.FlagSet) func(context.Context, *process) error {
	var name, tokenizerName, path string
	var options gguf.Options
	pathFlag(flags, &name, "model", modelUsage)
	pathFlag(flags, &tokenizerName, "tokenizer", tokenizerUsage)
	pathFlag(flags, &path, "out", "the GGUF `file` to write")
	choiceFlag(flags, &options.Type, "type", "the `format` of the matrices, by default f16", "f32", "f16", "bf16", "q8", "q4")
	flags.BoolVar(&options.Adapter, "adapter", false, "write only the adapter, for llama.cpp's --lora or Ollama's ADAPTER")
	return func(ctx context.Context, p *process) error {
		if err := requireFlags(flags, 0, "model", "out"); err != nil || !p.leads() {
			return err
		}
		if !strings.EqualFold(filepath.Ext(path), ".gguf") { // so that a slip overwrites nothing else
			return usageErrorf("-out %s does not end in .gguf", path)
		}
		if _, err := os.Stat(filepath.Join(name, "adapter")); err == nil && options.Adapter { // a run's folder
			name = filepath.Join(name, "adapter")
		}
		tokenizer, err := train.Setup{Use: train.Predicting, Tokenizer: tokenizerName}.LoadTokenizer(ctx)
		if err != nil {
			return err
		}
		// Such a model is read only as it is written, and gives the weights of its files.
		model, err := pretrained.Open(ctx, name, pretrained.Options{Tokenizer: tokenizer, Trainable: true, Frozen: tensor.BF16})
		if err != nil {
			return err
		}
		if err := gguf.Write(ctx, path, model, options); err != nil {
			return err
		}
		if options.Adapter {
			p.Logf("wrote %s", path)
			return nil
		}
		modelfile := strings.TrimSuffix(path, filepath.Ext(path)) + ".Modelfile"
		if err := atomicfile.WriteBytes(modelfile, []byte(gguf.Modelfile(filepath.Base(path), model))); err != nil {
			return err
		}
		p.Logf("wrote %s, and %s for Ollama", path, modelfile)
		return nil
	}
}
