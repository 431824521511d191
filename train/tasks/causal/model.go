package causal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/language"
)

// loadOrMake returns trained weights with their tokenizer, or random ones that fit a tokenizer.
func loadOrMake(ctx context.Context, setup train.Setup) (m language.Model, err error) {
	switch {
	case setup.From != "":
		m.Model, err = load(ctx, setup)
	case setup.Type == "":
		err = &train.KeyError{Key: "model", Err: errors.New("needs from, to start from trained weights, or type, to start from random ones")}
	}
	if err != nil {
		return m, err
	}
	m.Tokenizer, err = setup.LoadTokenizer(ctx)
	if err != nil {
		return m, &train.KeyError{Key: "tokenizer", Err: err}
	}
	if m.Model == nil {
		m.Model, err = create(setup, m.Tokenizer)
	}
	return m, err
}

func load(ctx context.Context, setup train.Setup) (models.Model, error) {
	overrides := make(models.Config)
	maps.Copy(overrides, setup.Config)
	if setup.Type != "" {
		overrides["model_type"] = setup.Type
	}
	model, err := models.Load(ctx, setup.From, overrides)
	if err != nil {
		return nil, blame(setup, "model.from", err)
	}
	if found := fmt.Sprint(model.Info().Config["model_type"]); setup.Type != "" && !strings.EqualFold(found, setup.Type) {
		return nil, &train.KeyError{Key: "model.type", Err: fmt.Errorf("%s is of type %s, not %s", setup.From, found, setup.Type)}
	}
	return model, nil
}

func create(setup train.Setup, tokenizer *data.Tokenizer) (models.Model, error) {
	fields := models.Config{"vocab_size": tokenizer.Size(), "bos_token_id": nil, "eos_token_id": nil}
	if end, ok := tokenizer.EndOfText(); ok {
		fields["bos_token_id"], fields["eos_token_id"] = end, end
	}
	maps.Copy(fields, setup.Config)
	model, err := models.New(setup.Type, fields)
	if err != nil {
		return nil, blame(setup, "model.type", err)
	}
	return model, nil
}

// blame points at the field of model.config that is at fault, or else at key.
func blame(setup train.Setup, key string, err error) error {
	if field, ok := errors.AsType[*models.FieldError](err); ok {
		if _, set := setup.Config[field.Field]; set || setup.From == "" {
			return &train.KeyError{Key: "model.config." + field.Field, Err: errors.New(field.Reason)}
		}
	}
	return &train.KeyError{Key: key, Err: err}
}
