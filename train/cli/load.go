package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
)

// modelFlags are those of the commands that use a trained model.
type modelFlags struct{ model, tokenizer, device string }

func defineModelFlags(flags *flag.FlagSet) *modelFlags {
	f := new(modelFlags)
	flags.StringVar(&f.model, "model", "", "a Hugging Face `folder`, a hub name, or a run's output folder")
	flags.StringVar(&f.tokenizer, "tokenizer", "", "`name` of a tokenizer to use in place of the model's own")
	flags.StringVar(&f.device, "device", "auto", "`name`: auto, cpu or cuda")
	return f
}

func fieldFlag(flags *flag.FlagSet) *string {
	return flags.String("field", "", "the `column` of a JSON Lines, CSV or Parquet file (default text)")
}

// loadTokenizer resolves a name. The files are the alphabet of "chars".
func loadTokenizer(ctx context.Context, name string, files ...*data.Files) (*data.Tokenizer, error) {
	switch strings.ToLower(name) {
	case "bytes":
		return data.ByteTokenizer(), nil
	case "chars":
		if files == nil {
			return nil, errors.New("the ids of chars depend on the training text; use the tokenizer that was saved with the model")
		}
		return data.CharTokenizer(ctx, files...)
	}
	return data.LoadTokenizer(ctx, name)
}

func (f *modelFlags) load(ctx context.Context, c *console) (models.Model, *data.Tokenizer, error) {
	device, err := c.openDevice(strings.ToLower(f.device), "f32")
	if err != nil {
		return nil, nil, fmt.Errorf("-device: %w", err)
	}
	model, err := models.Load(ctx, f.model, nil)
	if err != nil {
		return nil, nil, err
	}
	nn.ToDevice(model, device)
	tokenizer, err := loadTokenizer(ctx, cmp.Or(f.tokenizer, f.model))
	return model, tokenizer, err
}

func checkLength(length int, model models.Model) error {
	if positions := model.Info().Positions; length < 1 || length > positions {
		return fmt.Errorf("%d is not between 1 and the model's %d positions", length, positions)
	}
	return nil
}

// corpusFor returns at least one example, of tokens that the model has.
func corpusFor(ctx context.Context, files *data.Files, tokenizer *data.Tokenizer, model models.Model, length int) (*data.Corpus, error) {
	info, pairs := model.Info(), data.PairConfig{MaxLength: length}
	if ends := info.Config.Tokens("eos_token_id"); len(ends) > 0 && ends[0] >= 0 {
		pairs.End = &ends[0]
	}
	corpus, err := files.Tokenize(ctx, tokenizer, pairs)
	switch {
	case err != nil:
		return nil, err
	case corpus.Examples(length).Len() == 0:
		err = fmt.Errorf("%v: %d tokens are too few for one window, which takes %d; add text or shorten the sequence", files, len(corpus.Tokens), length+1)
	case int(corpus.MaxID) >= info.Vocabulary:
		err = fmt.Errorf("%v: token id %d is past the model's vocab_size of %d; use the model's own tokenizer", files, corpus.MaxID, info.Vocabulary)
	default:
		return corpus, nil
	}
	return nil, errors.Join(err, corpus.Close())
}
