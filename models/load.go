package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/scree-ml/scree/internal/hub"
	"github.com/scree-ml/scree/internal/textfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

const configFile = "config.json"

// Load reads a model from a Hugging Face folder, a run's output folder, a checkpoint's folder or
// a hub name, which is downloaded once into the cache that Python's libraries use. For a peft
// adapter, it loads the base that the adapter names and gives it the adapter, unmerged.
//
// The overrides, which may be nil, replace fields of its config.json. The model
// is in Float32 and in evaluation mode.
func Load(ctx context.Context, name string, overrides Config) (Model, error) {
	return LoadWith(ctx, name, LoadOptions{Overrides: overrides})
}

// LoadOptions are those of [LoadWith].
type LoadOptions struct {
	Overrides Config
	// Vocabulary, if it is more than the model's, gives that so many tokens. The new
	// ones start as the mean of the others.
	Vocabulary int
	// Frozen, if not empty, freezes the model and holds its matrices in that format, as [nn.Freeze] does. They are
	// rounded straight from the files when they are first needed, and saving reads those again, so they must not change.
	Frozen tensor.Format
	// Lazy reads the other weights when they are first needed too.
	Lazy bool
}

// LoadWith is [Load] with more options.
func LoadWith(ctx context.Context, name string, options LoadOptions) (Model, error) {
	l, adapter, err := newLoader(ctx, name, options)
	if err != nil {
		return nil, err
	}
	model, err := l.load()
	if err == nil && adapter != nil {
		err = loadAdapter(ctx, model, *adapter)
	}
	if err != nil {
		return nil, err
	}
	nn.SetTraining(model, false)
	return model, nil
}

// resolve returns the repo that has a model's config and weights, and the adapter that the name stands for, if any.
func resolve(ctx context.Context, name string) (base hub.Repo, adapter *hub.Repo, err error) {
	repo, err := hub.Open(name)
	if err != nil {
		return base, nil, err
	}
	path, err := repo.FirstOf(ctx, configFile, hub.AdapterFile)
	if err != nil || filepath.Base(path) == configFile {
		return repo, nil, err
	}
	baseName, err := repo.Base(ctx)
	if err != nil {
		return base, nil, err
	}
	if base, err = hub.Open(baseName); err == nil {
		_, err = base.File(ctx, configFile)
	}
	if err != nil {
		return base, nil, fmt.Errorf("the base model of the adapter %s: %w; base_model_name_or_path in %s says where it is", name, err, hub.AdapterFile)
	}
	return base, &repo, nil
}

// BaseOf returns a name that finds, from any folder, the model whose weights [Load] reads for a name.
func BaseOf(ctx context.Context, name string) (string, error) {
	base, _, err := resolve(ctx, name)
	if err != nil {
		return "", err
	}
	return base.Portable()
}

type loader struct {
	LoadOptions
	ctx    context.Context
	repo   hub.Repo
	path   string // of the config
	family Family
	config Config
	stored int  // the base's own vocabulary, or 0 if it does not say
	isBase bool // of a checkpoint that is being loaded
}

// timmType is the model_type that transformers gives to timm's models, whose configs have none.
const timmType = "timm_wrapper"

// newLoader reads the config, and returns the adapter that the name stands for, if any.
func newLoader(ctx context.Context, name string, options LoadOptions) (*loader, *hub.Repo, error) {
	base, adapter, err := resolve(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	l := &loader{LoadOptions: options, ctx: ctx, repo: base}
	return l, adapter, l.readConfig(adapter)
}

func (l *loader) readConfig(adapter *hub.Repo) (err error) {
	var stored Config
	if l.path, err = l.repo.File(l.ctx, configFile); err == nil {
		err = textfile.ReadJSON(l.path, &stored)
	}
	if err != nil {
		return err
	}
	own, _ := stored["vocab_size"].(float64)
	l.stored = int(own)
	trained := ""
	if adapter != nil {
		if trained, err = adapter.Extra(l.ctx, baseConfigFile); trained != "" && err == nil {
			l.path, stored = trained, nil
			err = textfile.ReadJSON(trained, &stored)
		}
	}
	if err != nil {
		return err
	}
	modelType, _ := cmp.Or(stored["model_type"], l.Overrides["model_type"]).(string)
	if modelType == "" && stored["pretrained_cfg"] != nil {
		modelType = timmType
	}
	if l.family, err = familyOf(modelType); err != nil {
		return fmt.Errorf("%s: model_type: %w", l.path, err)
	}
	if l.config, err = l.family.override(stored, l.Overrides); err != nil {
		return err
	}
	if size, _ := stored["vocab_size"].(float64); l.Overrides["vocab_size"] == nil && l.stored > 0 && max(l.Vocabulary, int(size)) > l.stored {
		l.Vocabulary = max(l.Vocabulary, int(size))
		l.config["vocab_size"] = l.Vocabulary
	} else {
		l.Vocabulary = 0
	}
	if adapter != nil && trained == "" {
		if err := l.adoptHead(*adapter); err != nil {
			return err
		}
	}
	if l.family.New == nil {
		return nil
	}
	return addGenerationConfig(l.ctx, l.repo, l.config, l.Overrides)
}

func (l *loader) load() (model Model, err error) {
	model, err = l.family.build(l.config) // before the weights, so that a bad config costs no download
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.path, err)
	}
	weights, err := openWeights(l.ctx, l.repo, l.family.Rename)
	if err != nil {
		return nil, err
	}
	defer l.release(weights, &err)
	if _, separate := nn.State(model)[l.family.Head]; !separate {
		separate, err = weights.tie(l.family)
		if separate && l.Overrides["tie_word_embeddings"] == nil {
			l.config["tie_word_embeddings"] = false
			model, err = l.family.build(l.config)
		}
		if err != nil {
			return nil, err
		}
	}
	weights.grow(l.Vocabulary, l.family.Embedding, l.family.Head)
	if err := weights.give(model, nil, l.Frozen, l.Lazy); err != nil {
		return nil, fmt.Errorf("%s does not fit its config: %w", weights.path, err)
	}
	return model, nil
}

// release closes the files, unless they are still to be read. They then close once nothing refers to them.
func (l *loader) release(w *weights, err *error) {
	if *err != nil || !l.Lazy && l.Frozen == "" {
		*err = errors.Join(*err, w.close())
	}
}
