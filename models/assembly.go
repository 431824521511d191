package models

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/scree-ml/scree/nn"
)

// Names gives modules, or lists of them, the names that they have in a family's checkpoints.
type Names map[string]nn.Module

// A Body is a model without its head.
type Body interface {
	Forward(in Inputs) Outputs
}

// Assemble makes a model of parts that several families share, each under names of its own.
// The names have the body under info.Prefix, and each module of the head.
func Assemble(names Names, body Body, head Head, info Info) Model {
	isBody := func(name string) bool { return name == info.Prefix || name == "" }
	info.HeadModules = slices.DeleteFunc(slices.Sorted(maps.Keys(names)), isBody)
	return &assembly{names, body, head, info}
}

type assembly struct {
	names Names `nn:",inline"` // first, since a variable has the first name that it is found under
	Body
	head Head
	info Info `nn:"-"`
}

func (a *assembly) Head() Head { return a.head }
func (a *assembly) Info() Info { return a.info }

// withNewHead gives the body of a language model the head that transformers gives it for another kind.
func (f Family) withNewHead(config Config, kind Kind) (Model, error) {
	body, err := f.New(config.With(Config{"tie_word_embeddings": true}), LanguageModel) // so that its own head has no weight
	if err != nil {
		return nil, err
	}
	info := body.Info()
	var fields struct {
		Architectures []string
		Dropout       *float64 `json:"classifier_dropout"`
		Deviation     float64  `json:"initializer_range"`
	}
	if err := info.Config.Decode(&fields); err != nil {
		return nil, err
	}
	if info.Width == 0 {
		return nil, &FieldError{"model_type", f.Type + " can only be a language model, since its Info has no Width"}
	}
	class := strings.NewReplacer(string(LanguageModel), "", "LMHeadModel", "").Replace(strings.Join(fields.Architectures, ""))
	info.Config = info.Config.With(Config{"architectures": []string{class + string(kind)}, "tie_word_embeddings": config["tie_word_embeddings"]})
	if config["tie_word_embeddings"] == nil {
		delete(info.Config, "tie_word_embeddings")
	}
	info.Prefix, _, _ = strings.Cut(f.Embedding, ".")
	info.Pooling, info.Unprefixed = "lasttoken", kind == Embedder

	names, head := Names{"": body}, Head(nil)
	switch kind {
	case SequenceClassifier:
		score := config.NewClassifier(info.Width, fields.Deviation)
		names["score"], head, score.Bias = score, Head{score}, nil
	case TokenClassifier:
		score := config.NewClassifier(info.Width, fields.Deviation)
		names[cmp.Or(f.TokenHead, "score")], head = score, Head{nn.NewDropout(*cmp.Or(fields.Dropout, new(0.1))), score}
	}
	return Assemble(names, body, head, info), nil
}
