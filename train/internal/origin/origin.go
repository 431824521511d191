// Package origin describes the model that a run starts from, whatever the task.
package origin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
)

// Base returns a name for the model that adapters are for, or "" for a new one.
func Base(ctx context.Context, setup train.Setup) (string, error) {
	switch {
	case setup.From == "" && setup.Type == "":
		return "", &train.KeyError{Key: "model", Err: errors.New("needs from, to start from trained weights, or type, to start from random ones")}
	case setup.From == "":
		return "", nil
	}
	base, err := models.BaseOf(ctx, setup.From)
	if err != nil {
		return "", &train.KeyError{Key: "model.from", Err: err}
	}
	return base, nil
}

// Overrides returns a task's own fields of config.json, and the user's over those.
func Overrides(setup train.Setup, own models.Config) models.Config {
	overrides := make(models.Config)
	maps.Copy(overrides, own)
	maps.Copy(overrides, setup.Config)
	if setup.Type != "" {
		overrides["model_type"] = setup.Type
	}
	return overrides
}

// CheckType refuses a model that is not of model.type.
func CheckType(setup train.Setup, config models.Config) error {
	if found := fmt.Sprint(config["model_type"]); setup.Type != "" && !strings.EqualFold(found, setup.Type) {
		return &train.KeyError{Key: "model.type", Err: fmt.Errorf("%s is of type %s, not %s", setup.From, found, setup.Type)}
	}
	return nil
}

// Identity returns what must not change of a model when its run is resumed.
func Identity(config models.Config, length int) map[string]string {
	identity := map[string]string{"data.seq_len": fmt.Sprint(length)}
	for field, value := range config {
		encoded, _ := json.Marshal(value) // the model's config has been encoded before
		identity["model.config."+field] = string(encoded)
	}
	delete(identity, "model.config.generation_config.json") // training does not depend on it
	return identity
}

// Stamp returns "" if the files cannot be told, and the weights are then checked by their checksum.
func Stamp(ctx context.Context, base string, format tensor.Format) string {
	repo, err := hub.Open(base)
	if err != nil {
		return ""
	}
	stamp, err := repo.Stamp(ctx)
	if err != nil {
		return ""
	}
	return stamp + string(format)
}

// Blame points at the field of model.config that is at fault, or else at the key that chose the model.
func Blame(setup train.Setup, err error) error {
	if field, ok := errors.AsType[*models.FieldError](err); ok {
		if _, set := setup.Config[field.Field]; set || setup.From == "" {
			return &train.KeyError{Key: "model.config." + field.Field, Err: errors.New(field.Reason)}
		}
	}
	if setup.From == "" {
		return &train.KeyError{Key: "model.type", Err: err}
	}
	return &train.KeyError{Key: "model.from", Err: err}
}
