package models

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A Head says what a model has on top of its body.
type Head string

// The heads, each named by the ending of its architectures in transformers. An image's class has a SequenceHead.
const (
	LanguageHead Head = "ForCausalLM"
	SequenceHead Head = "ForSequenceClassification"
	TokenHead    Head = "ForTokenClassification"
	NoHead       Head = "Model"
)

// A Body turns inputs into vectors, [count, width]: one for each image, or for each token that is picked.
type Body interface {
	Encode(in Inputs) *tensor.Tensor
}

// Names gives modules, or lists of them, the names that they have in a family's checkpoints.
type Names map[string]nn.Module

// A Network is a body and a head that classify, tag or embed. It is an [nn.Module] whose variables have
// the names of its checkpoints. Package pipeline is the easy way to use one.
type Network struct {
	// Names has the body under Prefix, and each module of the head. It comes first, so that its names count.
	Names  Names `nn:",inline"`
	Prefix string
	// Unprefixed says that the checkpoints leave Prefix out, as those of a model with no head do.
	Unprefixed bool

	Body Body
	// Pooling says how a text's vectors become one for a SequenceHead: "cls", "mean" or "lasttoken".
	Pooling string
	// Head maps those to logits. It is empty, or ends with an [nn.Linear].
	Head nn.Sequential

	Width int // of the body's vectors
	// Vocabulary and Positions are as in [Info], and are 0 for a model of images.
	Vocabulary, Positions int
	// Side, if not 0, is the only height and width of image that it takes.
	Side   int
	Config Config `nn:"-"`
	// Fresh names the modules that were not loaded, and so have random weights.
	Fresh []string
}

// NewNetwork returns one of a registered type with random weights, in training mode. The config's id2label sizes its head.
func NewNetwork(modelType string, config Config, head Head) (*Network, error) {
	f, err := familyOf(modelType)
	if err != nil {
		return nil, err
	}
	if config, err = f.override(nil, config); err != nil {
		return nil, err
	}
	return f.buildNetwork(config, head)
}

func (f Family) buildNetwork(config Config, head Head) (*Network, error) {
	if _, err := config.Labels(); err != nil {
		return nil, err
	}
	create := f.NewNetwork
	if create == nil {
		create = f.fromLanguageModel
	}
	return construct(f, config, func(config Config) (*Network, error) { return create(config, head) })
}

// Info describes the network.
func (n *Network) Info() Info {
	return Info{Vocabulary: n.Vocabulary, Positions: n.Positions, Config: n.Config}
}

// HeadModules names those that are no part of the body.
func (n *Network) HeadModules() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.Names)), func(name string) bool { return name == n.Prefix || name == "" })
}

// storedName returns the name that a variable has in files.
func storedName(model described, name string) string {
	if n, ok := model.(*Network); ok && n.Unprefixed {
		return strings.TrimPrefix(name, n.Prefix+".")
	}
	return name
}

// variableName undoes storedName, for a file with or without the prefix.
func variableName(model described, stored string, variables map[string]*tensor.Variable) string {
	n, ok := model.(*Network)
	if !ok || variables[stored] != nil || strings.HasPrefix(stored, n.Prefix+".") {
		return stored
	}
	first, _, _ := strings.Cut(stored, ".")
	if slices.Contains(n.HeadModules(), first) {
		return stored
	}
	return n.Prefix + "." + stored
}

// languageBody is a causal language model without its head.
type languageBody struct{ parts Parts }

func (b languageBody) Encode(in Inputs) *tensor.Tensor { return in.Pick(b.parts.Body(in)) }

func (f Family) fromLanguageModel(config Config, head Head) (*Network, error) {
	tied := config["tie_word_embeddings"]
	model, err := f.New(config.With(Config{"tie_word_embeddings": true})) // so that its own head has no weight
	if err != nil {
		return nil, err
	}
	parts, ok := PartsOf(model)
	if !ok {
		return nil, &FieldError{"model_type", f.Type + " can only be a language model"}
	}
	info := model.Info()
	n := &Network{Names: Names{"": model}, Body: languageBody{parts}, Pooling: "lasttoken", Vocabulary: info.Vocabulary, Positions: info.Positions}
	n.Prefix, _, _ = strings.Cut(f.Embedding, ".")
	n.Width, n.Unprefixed = parts.Head.Weight.Value().Dim(1), head == NoHead
	var fields struct {
		Architectures []string
		Dropout       *float64 `json:"classifier_dropout"`
		Deviation     float64  `json:"initializer_range"`
	}
	if err := info.Config.Decode(&fields); err != nil {
		return nil, err
	}
	class := strings.NewReplacer(string(LanguageHead), "", "LMHeadModel", "").Replace(strings.Join(fields.Architectures, ""))
	if n.Config = info.Config.With(Config{"architectures": []string{class + string(head)}, "tie_word_embeddings": tied}); tied == nil {
		delete(n.Config, "tie_word_embeddings")
	}
	if head == NoHead {
		return n, nil
	}
	score, name := config.NewClassifier(n.Width, fields.Deviation), "score"
	if n.Head = (nn.Sequential{score}); head == SequenceHead {
		score.Bias = nil
	} else {
		n.Head = nn.Sequential{nn.NewDropout(*cmp.Or(fields.Dropout, new(0.1))), score}
	}
	if head == TokenHead && f.Type == "gpt2" {
		name = "classifier"
	}
	n.Names[name] = score
	return n, nil
}

// CheckImageModel refuses what no family of image models supports: any head but a class's, and other channels than RGB.
func CheckImageModel(head Head, channels int) error {
	if head != SequenceHead {
		return errors.New("a model of images can only classify")
	}
	return Check(Between("num_channels", channels, 3, 3))
}
