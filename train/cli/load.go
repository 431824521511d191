package cli

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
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

// loadTokenizer resolves a name. The documents are the alphabet of "chars".
func loadTokenizer(ctx context.Context, name string, documents []data.Document) (*data.Tokenizer, error) {
	switch strings.ToLower(name) {
	case "bytes":
		return data.ByteTokenizer(), nil
	case "chars":
		if documents == nil {
			return nil, errors.New("the ids of chars depend on the training text; use the tokenizer that was saved with the model")
		}
		return data.CharTokenizer(documents), nil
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
	tokenizer, err := loadTokenizer(ctx, cmp.Or(f.tokenizer, f.model), nil)
	return model, tokenizer, err
}

func checkLength(length int, model models.Model) error {
	if positions := model.Info().Positions; length < 1 || length > positions {
		return fmt.Errorf("%d is not between 1 and the model's %d positions", length, positions)
	}
	return nil
}

// tokenWindows returns at least one window, of tokens that the model has.
func tokenWindows(ctx context.Context, documents []data.Document, tokenizer *data.Tokenizer, model models.Model, length int) (data.Windows, error) {
	tokens, err := data.Tokenize(ctx, tokenizer, documents)
	windows, name := data.Windows{Tokens: tokens, Length: length}, documents[0].Path
	if len(documents) > 1 {
		name = fmt.Sprintf("%s and %d more", name, len(documents)-1)
	}
	switch size := model.Info().Vocabulary; {
	case err != nil:
	case windows.Len() == 0:
		err = fmt.Errorf("%s: %d tokens are too few for one window, which takes %d; add text or shorten the sequence", name, len(tokens), length+1)
	case int(slices.Max(tokens)) >= size:
		err = fmt.Errorf("%s: token id %d is past the model's vocab_size of %d; use the model's own tokenizer", name, slices.Max(tokens), size)
	}
	return windows, err
}
