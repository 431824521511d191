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

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/userpath"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/job"
	"github.com/scree-ml/scree/train/internal/language"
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

// load returns a model for inference, with any adapter merged.
func (f *modelFlags) load(ctx context.Context, p *process) (*language.Model, error) {
	if f.frozen = strings.ToLower(f.frozen); !slices.Contains([]string{"f32", "bf16", "q8", "q4"}, f.frozen) {
		return nil, usageErrorf("-frozen is f32, bf16, q8 or q4, not %q", f.frozen)
	}
	device, err := job.OpenDevice(ctx, strings.ToLower(f.device), "f32", p.group)
	if err != nil {
		return nil, fmt.Errorf("-device: %w", err)
	}
	m := new(language.Model)
	if m.Model, err = models.LoadWith(ctx, f.model, models.LoadOptions{Frozen: job.FrozenFormat(f.frozen)}); err != nil {
		return nil, err
	}
	if err := nn.Merge(m.Model); err != nil {
		return nil, err
	}
	nn.Inference(m.Model)
	nn.ToDevice(m.Model, device)
	if m.Reading, err = language.LoadReading(ctx, f.model); err != nil {
		return nil, err
	}
	m.Tokenizer, err = train.Setup{From: f.model, Tokenizer: f.tokenizer}.LoadTokenizer(ctx)
	return m, err
}

// rowFlags say how the rows of -data are read, where that is not as the model was trained.
type rowFlags struct {
	*data.FileConfig
	path    string
	columns map[string]string
	asChat  *bool
}

func defineRowFlags(flags *flag.FlagSet, usage string) *rowFlags {
	f := &rowFlags{FileConfig: defineFileFlags(flags)}
	pathFlag(flags, &f.path, "data", usage)
	flags.Func("columns", "as data.columns, a `mapping` such as '{prompt: question}'", func(value string) error {
		return cmp.Or(yaml.Unmarshal([]byte("{"+strings.Trim(strings.ReplaceAll(value, "=", ": "), "{} ")+"}"), &f.columns), language.CheckColumns(f.columns))
	})
	flags.BoolFunc("as-chat", "as data.as_chat; by default, as the model was trained", func(value string) error {
		on, err := strconv.ParseBool(value)
		f.asChat = &on
		return err
	})
	return f
}

// apply renames the columns as the flags say or, if the files then fit the layouts, as the model was trained.
func (f *rowFlags) apply(ctx context.Context, m *language.Model, files *data.Files, layouts [][]string) *data.Files {
	m.AsChat = *cmp.Or(f.asChat, &m.AsChat)
	trained := files.Renamed(m.Columns)
	if f.columns == nil && len(m.Columns) > 0 && trained.FirstRows(ctx, layouts, func(int, data.Row) error { return nil }) == nil {
		return trained
	}
	return files.Renamed(f.columns)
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
