// Package supervised holds what the tasks classify, tag and embed share.
package supervised

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/scree-ml/scree/data/image"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/origin"
	"github.com/scree-ml/scree/train/internal/reading"
)

// A Model is a network that is ready for a task.
type Model struct {
	*pretrained.Model
	reading.Settings
	Setup train.Setup

	base string
}

// CheckKeys refuses the shared keys that a task with these fields cannot honour.
func CheckKeys(setup train.Setup, fields ...string) error {
	if err := reading.CheckColumns(setup.Columns, fields); err != nil {
		return &train.KeyError{Key: "data.columns", Err: err}
	}
	for key, set := range map[string]bool{"data.as_chat": setup.AsChat, "data.chat_template": setup.ChatTemplate != ""} {
		if set {
			return &train.KeyError{Key: key, Err: errors.New("it is only for language models")}
		}
	}
	return nil
}

// Prepare returns trained weights, or random ones. With labels that are not nil, the head's last layer is new.
func Prepare(ctx context.Context, task string, setup train.Setup, head models.Head, labels []string) (m *Model, err error) {
	m = &Model{Setup: setup, Settings: reading.Settings{Task: task, Columns: setup.Columns, Overlong: setup.Overlong, Training: setup.Use == train.Training}}
	if m.base, err = origin.Base(ctx, setup); err != nil {
		return nil, err
	}
	loadTokenizer := sync.OnceValues(func() (*tokenizer.Tokenizer, error) {
		loaded, err := setup.LoadTokenizer(ctx)
		if err != nil {
			return nil, &train.KeyError{Key: "tokenizer", Err: err}
		}
		return loaded.Tokenizer, nil
	})
	var network *models.Network
	if setup.From == "" {
		network, err = create(setup, head, labels, loadTokenizer)
	} else {
		network, err = load(ctx, setup, head, labels)
	}
	if err != nil {
		return nil, err
	}
	if m.Model, err = pretrained.Complete(ctx, network, head, setup.From, loadTokenizer); err != nil {
		return nil, err
	}
	if m.Length = cmp.Or(setup.SeqLen, m.Limit); m.Images == nil && (m.Length < 1 || m.Length > network.Positions) {
		return nil, &train.KeyError{Key: "data.seq_len", Err: fmt.Errorf("%d is not between 1 and the model's %d positions", m.Length, network.Positions)}
	}
	m.Limit = max(m.Limit, m.Length)
	return m, nil
}

func load(ctx context.Context, setup train.Setup, head models.Head, labels []string) (*models.Network, error) {
	options := models.LoadOptions{Overrides: origin.Overrides(setup, nil), Frozen: setup.Frozen, Lazy: setup.Use == train.Training}
	network, err := models.LoadNetwork(ctx, setup.From, head, labels, options)
	switch {
	case err != nil:
		return nil, origin.Blame(setup, err)
	case setup.Use != train.Training:
		return network, pretrained.CheckTrained(network, setup.From)
	case len(network.Fresh) > 0:
		progress.Notef(ctx, "these start from random weights: %s", strings.Join(network.Fresh, ", "))
	}
	return network, origin.CheckType(setup, network.Config)
}

func create(setup train.Setup, head models.Head, labels []string, loadTokenizer func() (*tokenizer.Tokenizer, error)) (*models.Network, error) {
	fields := origin.Overrides(setup, nil)
	if setup.Tokenizer != "" {
		t, err := loadTokenizer()
		if err != nil {
			return nil, err
		}
		fields = origin.Overrides(setup, models.Config{"vocab_size": t.Size()})
	}
	if labels != nil {
		fields = fields.WithLabels(labels)
	}
	network, err := models.NewNetwork(setup.Type, fields, head)
	if err != nil {
		return nil, origin.Blame(setup, err)
	}
	return network, nil
}

// An Example is an input and whatever a task keeps beside it.
type Example[T any] struct {
	pretrained.Input
	Target T
}

// Inputs returns those of some examples.
func Inputs[T any](examples []Example[T]) []pretrained.Input {
	inputs := make([]pretrained.Input, len(examples))
	for i, e := range examples {
		inputs[i] = e.Input
	}
	return inputs
}

// NewJob returns a job that lacks only its examples, and what is made of their outputs.
func NewJob[T any](ctx context.Context, m *Model, augmentation image.Augmentation) *train.Job[Example[T]] {
	n := m.Network
	finish := func(folder string, err error) error {
		if err != nil {
			return err
		}
		return cmp.Or(m.Save(folder), m.SaveInputs(folder))
	}
	job := &train.Job[Example[T]]{
		Model: n, Identity: origin.Identity(n.Config, m.Length), Unit: "examples",
		Save: func(folder string) error {
			return finish(folder, n.Save(folder, models.SaveOptions{DType: m.Setup.SaveDType}))
		},
		SaveAdapter: func(folder string, lora nn.LoRAConfig) error {
			return finish(folder, n.SaveAdapter(folder, lora, m.base))
		},
		Describe: func(folder string) error { return finish(folder, n.Describe(folder, m.base)) },
		Infer:    func(batch []Example[T]) ([][]float32, error) { return m.Outputs(Inputs(batch)) },
		Length:   Example[T].Tokens,
	}
	if m.base != "" {
		job.BaseStamp = origin.Stamp(ctx, m.base, m.Setup.Frozen)
	}
	if len(n.Head) > 0 {
		job.Head, job.Whole = slices.Concat(n.HeadModules(), n.Fresh), m.wholeModules()
	}
	if m.Images != nil {
		job.Load = func(e Example[T], random *rand.Rand) (Example[T], error) {
			var changes image.Augmentation
			if random != nil {
				changes = augmentation
				changes.Random = random
			}
			err := m.Load(&e.Input, changes)
			return e, err
		}
	}
	return job
}

// wholeModules are those that train in full beside LoRA: the classifier, as in peft, and whatever else is new.
func (m *Model) wholeModules() []string {
	n := m.Network
	whole := slices.DeleteFunc(n.HeadModules(), func(module string) bool { return module == "head" }) // ModernBERT's is pretrained
	for _, module := range n.Fresh {
		if first, _, _ := strings.Cut(module, "."); !slices.Contains(whole, first) {
			whole = append(whole, module)
		}
	}
	return whole
}

// Show returns an input as the model sees it.
func (m *Model) Show(in pretrained.Input) string {
	if m.Images != nil {
		return fmt.Sprintf("%s, as %d×%d", in.Image.Name, m.Images.Size.X, m.Images.Size.Y)
	}
	var lines []string
	for _, text := range in.Texts {
		lines = append(lines, m.Tokenizer.Decode(text.IDs))
	}
	return strings.Join(lines, "\n")
}
