package cli

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/userpath"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/config"
	"github.com/scree-ml/scree/train/internal/job"
	"github.com/scree-ml/scree/train/internal/language"
	"github.com/scree-ml/scree/train/internal/reading"
)

const (
	modelUsage     = "a Hugging Face `folder`, a hub name, a run's output folder, an adapter or a checkpoint"
	tokenizerUsage = "`name` of a tokenizer to use in place of the model's own"
)

// modelFlags are those of the commands that use a trained model.
type modelFlags struct{ model, tokenizer, device, frozen string }

func defineModelFlags(flags *flag.FlagSet) *modelFlags {
	f := new(modelFlags)
	pathFlag(flags, &f.model, "model", modelUsage)
	pathFlag(flags, &f.tokenizer, "tokenizer", tokenizerUsage)
	flags.StringVar(&f.device, "device", "auto", "`name`: auto, cpu or cuda")
	flags.StringVar(&f.frozen, "frozen", "f32", "the `format` that the weights are held in: f32, bf16, q8 or q4")
	return f
}

// open checks the flags, and returns the device.
func (f *modelFlags) open(ctx context.Context, p *process) (backend.Device, error) {
	if f.frozen = strings.ToLower(f.frozen); !slices.Contains(config.FrozenFormats, f.frozen) {
		return nil, usageErrorf("-frozen is f32, bf16, q8 or q4, not %q", f.frozen)
	}
	device, err := job.OpenDevice(ctx, strings.ToLower(f.device), "f32", p.group)
	if err != nil {
		return nil, fmt.Errorf("-device: %w", err)
	}
	return device, nil
}

// forInference merges any adapter, freezes the model and moves it.
func forInference(model nn.Module, device backend.Device) error {
	if err := nn.Merge(model); err != nil {
		return err
	}
	nn.Inference(model)
	nn.ToDevice(model, device)
	return nil
}

// load returns a language model for inference.
func (f *modelFlags) load(ctx context.Context, p *process) (*language.Model, error) {
	device, err := f.open(ctx, p)
	if err != nil {
		return nil, err
	}
	m := new(language.Model)
	if m.Model, err = models.LoadWith(ctx, f.model, models.LoadOptions{Frozen: job.FrozenFormat(f.frozen)}); err != nil {
		return nil, err
	}
	if err := forInference(m.Model, device); err != nil {
		return nil, err
	}
	if m.Settings, err = reading.Load(ctx, f.model); err != nil {
		return nil, err
	}
	m.Tokenizer, err = train.Setup{From: f.model, Tokenizer: f.tokenizer}.LoadTokenizer(ctx)
	return m, err
}

// rowFlags say how the rows of -data are read, where that is not as the model was trained.
type rowFlags struct {
	*data.FileConfig
	path      string
	columns   map[string]string
	asChat    *bool
	task      string
	batchSize decimal
}

func defineRowFlags(flags *flag.FlagSet, usage string) *rowFlags {
	f := &rowFlags{FileConfig: defineFileFlags(flags)}
	pathFlag(flags, &f.path, "data", usage)
	flags.Func("columns", "as data.columns, a `mapping` such as '{prompt: question}'", func(value string) error {
		return yaml.Unmarshal([]byte("{"+strings.Trim(strings.ReplaceAll(value, "=", ": "), "{} ")+"}"), &f.columns)
	})
	flags.StringVar(&f.task, "task", "", "its `name`, if it is not that of the model's head")
	flags.Var(&f.batchSize, "batch-size", "the `number` of rows that go through the model together; by default 16 for a language model, and otherwise 32")
	flags.BoolFunc("as-chat", "as data.as_chat; by default, as the model was trained", func(value string) error {
		on, err := strconv.ParseBool(value)
		f.asChat = &on
		return err
	})
	return f
}

func (f *rowFlags) find(ctx context.Context) (*data.Files, error) {
	if f.batchSize < 0 || f.batchSize > 1<<16 {
		return nil, usageErrorf("-batch-size is between 1 and 65536")
	}
	files, err := f.Find(ctx, f.path)
	if err != nil {
		return nil, err
	}
	return files.Renamed(f.columns), nil
}

// apply reads a language model's rows as it was trained, unless the flags say otherwise.
func (f *rowFlags) apply(ctx context.Context, m *language.Model, files *data.Files, layouts [][]string) (*data.Files, error) {
	if m.AsChat = *cmp.Or(f.asChat, &m.AsChat); f.columns == nil {
		return m.AsTrained(ctx, files, layouts), nil
	}
	if err := language.CheckColumns(f.columns); err != nil {
		return nil, usageErrorf("-columns: %w", err)
	}
	return files, nil
}

func defineFileFlags(flags *flag.FlagSet) *data.FileConfig {
	c := new(data.FileConfig)
	flags.StringVar(&c.Field, "field", "", "the `column` of a table (default text)")
	flags.StringVar(&c.Format, "format", "", "`name` that overrides the files' endings: text, json, csv, tsv, plain-tsv, parquet, xlsx or bin")
	return c
}

// pathFlag defines a flag that expands ~, which a shell leaves alone after =.
func pathFlag(flags *flag.FlagSet, path *string, name, usage string) {
	flags.Func(name, usage, func(value string) error {
		*path = userpath.Expand(value)
		return nil
	})
}

// A decimal is an integer flag for which 010 is ten. Package flag would read it as octal.
type decimal int

func (d *decimal) String() string { return strconv.Itoa(int(*d)) }

func (d *decimal) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 0)
	if err != nil {
		n, err = strconv.ParseInt(text, 0, 0)
	}
	*d = decimal(n)
	return err
}

// requireFlags checks that the named flags were given, and that many arguments follow.
func requireFlags(flags *flag.FlagSet, arguments int, names ...string) error {
	if flags.NArg() > arguments {
		return usageErrorf("unexpected argument %q", flags.Arg(arguments))
	}
	flags.Visit(func(f *flag.Flag) { names = slices.DeleteFunc(names, func(name string) bool { return name == f.Name }) })
	switch {
	case len(names) > 0:
		return usageErrorf("-%s is required", names[0])
	case flags.NArg() < arguments:
		return usageErrorf("a file is required")
	}
	return nil
}
