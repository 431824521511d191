// Package models holds what pretrained models share: reading and writing Hugging Face folders,
// fetching them from the hub, and generating text. A [Model] is a causal language model,
// and a [Network] classifies, tags or embeds.
//
// A family of models is a package that calls [Register]. Import it for that:
//
//	import _ "github.com/scree-ml/scree/models/gpt2"
package models

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/scree-ml/scree/internal/suggest"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A Model is a causal language model, and an [nn.Module] whose variables have
// the names of its checkpoints.
type Model interface {
	// Hidden maps tokens, [batch, positions], to [batch, positions, width]. They
	// follow what is in the cache, which may be nil.
	Hidden(tokens *tensor.Tensor, cache *nn.Cache) *tensor.Tensor
	// Logits maps [..., width] to [..., vocabulary].
	Logits(hidden *tensor.Tensor) *tensor.Tensor
	// Info describes the model.
	Info() Info
}

// Info describes a model.
type Info struct {
	Vocabulary int
	Positions  int // the longest sequence that it takes
	// Recache, if not 0, is a length past which positions are encoded otherwise, so that
	// what was cached of a shorter text must be computed again.
	Recache int
	// Config is its config.json, with every field that the model depends on.
	Config Config
}

// A Family is one model_type of Hugging Face.
type Family struct {
	Type string
	// New returns a model with random weights. It must refuse by name any field
	// that changes the maths and that it cannot honour.
	New func(config Config) (Model, error)
	// NewNetwork is New for a family that is no language model. A language model that has [Parts] needs none.
	NewNetwork func(config Config, head Head) (*Network, error)
	// Fields are those that a user may set even if config.json lacks them.
	Fields []string
	// Normalize, if not nil, returns a copy of some fields with each under its one name. It is
	// applied to config.json and to a user's overrides, so that those replace what they mean to.
	Normalize func(fields Config) Config
	// Rename, if not nil, gives the variable that a stored tensor is for, or ""
	// if it is to be passed over.
	Rename func(stored string) string
	// Embedding and Head name the variables that tie_word_embeddings makes one.
	Embedding, Head string
}

var families = struct {
	sync.Mutex
	byType map[string]Family
}{byType: make(map[string]Family)}

// Register makes a family known to [New] and [Load], and so to the train command.
func Register(f Family) {
	families.Lock()
	defer families.Unlock()
	families.byType[strings.ToLower(f.Type)] = f
}

func familyOf(modelType string) (Family, error) {
	families.Lock()
	defer families.Unlock()
	f, ok := families.byType[strings.ToLower(modelType)]
	if !ok {
		return f, fmt.Errorf("model type %q is not supported; the known types are %q", modelType, slices.Sorted(maps.Keys(families.byType)))
	}
	return f, nil
}

// New returns a model of a registered type with random weights, in training mode.
func New(modelType string, config Config) (Model, error) {
	f, err := familyOf(modelType)
	if err != nil {
		return nil, err
	}
	if config, err = f.override(nil, config); err != nil {
		return nil, err
	}
	return f.build(config)
}

// override refuses unknown fields, since a misspelt one would be ignored.
func (f Family) override(base, overrides Config) (Config, error) {
	known := slices.Concat(f.Fields, sharedFields, slices.Collect(maps.Keys(base)))
	for _, field := range slices.Sorted(maps.Keys(overrides)) {
		if !slices.Contains(known, field) {
			return nil, &FieldError{field, suggest.Unknown("field", field, known)}
		}
	}
	merged := make(Config)
	for _, fields := range []Config{base, overrides} {
		if f.Normalize != nil {
			fields = f.Normalize(fields)
		}
		maps.Copy(merged, fields)
	}
	return merged, nil
}

var sharedFields = []string{
	"model_type", "architectures", "vocab_size", "tie_word_embeddings", "use_cache",
	"bos_token_id", "eos_token_id", "pad_token_id", "id2label", "label2id", "num_labels", "problem_type", "classifier_dropout",
}

func (f Family) build(config Config) (Model, error) {
	if f.New == nil {
		return nil, fmt.Errorf("model type %q does not write text; its tasks are classify, tag and embed", f.Type)
	}
	return construct(f, config, f.New)
}

// construct calls one of a family's constructors.
func construct[M any](f Family, config Config, create func(Config) (M, error)) (made M, err error) {
	if config["quantization_config"] != nil {
		return made, &FieldError{"quantization_config", "quantized weights are not supported"}
	}
	config["model_type"] = f.Type
	if misuse := tensor.Catch(func() { made, err = create(config) }); misuse != nil {
		return made, misuse
	}
	return made, err
}
