package cli

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/userpath"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/job"
	"github.com/scree-ml/scree/train/internal/language"
)

// modelFlags are those of the commands that use a trained model.
type modelFlags struct{ model, tokenizer, device string }

func defineModelFlags(flags *flag.FlagSet) *modelFlags {
	f := new(modelFlags)
	pathFlag(flags, &f.model, "model", "a Hugging Face `folder`, a hub name, or a run's output folder")
	pathFlag(flags, &f.tokenizer, "tokenizer", "`name` of a tokenizer to use in place of the model's own")
	flags.StringVar(&f.device, "device", "auto", "`name`: auto, cpu or cuda")
	return f
}

func (f *modelFlags) load(ctx context.Context, p *process) (m language.Model, err error) {
	device, err := job.OpenDevice(ctx, strings.ToLower(f.device), "f32", p.group)
	if err != nil {
		return m, fmt.Errorf("-device: %w", err)
	}
	m.Model, err = models.Load(ctx, f.model, nil)
	if err != nil {
		return m, err
	}
	nn.ToDevice(m.Model, device)
	m.Tokenizer, err = train.Setup{From: f.model, Tokenizer: f.tokenizer}.LoadTokenizer(ctx)
	return m, err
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
