package language

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/data/tokenizer"
	"github.com/scree-ml/scree/internal/random"
	"github.com/scree-ml/scree/internal/textfile"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/origin"
	"github.com/scree-ml/scree/train/internal/reading"
)

// Prepare returns trained weights with their tokenizer, or random ones that fit a tokenizer.
func Prepare(ctx context.Context, task string, setup train.Setup) (*Model, error) {
	m := &Model{saving: models.SaveOptions{DType: setup.SaveDType}}
	m.Settings = reading.Settings{
		Task: task, AsChat: setup.AsChat, Columns: setup.Columns, Length: setup.SeqLen, Overlong: setup.Overlong,
		Training: setup.Use == train.Training, EmptyColumns: true,
	}
	if setup.SeqLen == 0 {
		return nil, &train.KeyError{Key: "data.seq_len", Err: errors.New("this key is required")}
	}
	err := CheckColumns(setup.Columns)
	if err != nil {
		return nil, &train.KeyError{Key: "data.columns", Err: err}
	}
	if m.base, err = origin.Base(ctx, setup); err != nil {
		return nil, err
	}
	if m.Tokenizer, err = setup.LoadTokenizer(ctx); err != nil {
		return nil, &train.KeyError{Key: "tokenizer", Err: err}
	}
	var options models.LoadOptions
	if setup.ChatTemplate != "" {
		if options, err = m.installTemplate(ctx, setup.ChatTemplate); err != nil {
			return nil, &train.KeyError{Key: "data.chat_template", Err: err}
		}
	}
	if setup.From != "" {
		options.Frozen, options.Lazy = setup.Frozen, true // so that a run that cannot fit is refused first
		m.Model, err = load(ctx, setup, options)
		m.stamp = origin.Stamp(ctx, m.base, setup.Frozen)
	} else {
		m.Model, err = create(setup, m.Tokenizer)
	}
	if err != nil {
		return nil, err
	}
	if err := m.CheckLength(); err != nil {
		return nil, &train.KeyError{Key: "data.seq_len", Err: err}
	}
	return m, nil
}

// installTemplate gives the tokenizer a chat template, and returns how the model must change to suit it.
func (m *Model) installTemplate(ctx context.Context, name string) (options models.LoadOptions, err error) {
	source, err := templateNamed(ctx, name)
	if err != nil {
		return options, err
	}
	changed, err := chat.Install(m.Tokenizer.Tokenizer, source)
	if err != nil {
		return options, err
	}
	if m.newTokens = changed.Size() > m.Tokenizer.Size(); m.newTokens {
		options.Vocabulary = changed.Size()
	}
	if end, ok := changed.EndOfText(); ok {
		options.Overrides = models.Config{"eos_token_id": end}
	}
	m.Tokenizer = &data.Tokenizer{Tokenizer: changed}
	return options, nil
}

// templateNamed takes chatml, a template itself, a file that holds one, or a model that has one.
func templateNamed(ctx context.Context, name string) (string, error) {
	switch info, err := os.Stat(name); {
	case strings.EqualFold(name, "chatml"):
		return chat.ChatML, nil
	case strings.Contains(name, "{{"):
		return name, nil
	case err == nil && !info.IsDir() || strings.HasSuffix(name, ".jinja"):
		source, err := textfile.Read(name)
		return string(source), err
	}
	other, err := tokenizer.Load(ctx, name)
	if err != nil {
		return "", err
	}
	if source, _ := other.ChatTemplates(); source != "" {
		return source, nil
	}
	return "", fmt.Errorf("%s: %w", name, chat.ErrNoTemplate)
}

func load(ctx context.Context, setup train.Setup, options models.LoadOptions) (models.Model, error) {
	options.Overrides = origin.Overrides(setup, options.Overrides)
	model, err := models.LoadWith(ctx, setup.From, options)
	if err != nil {
		return nil, origin.Blame(setup, err)
	}
	return model, origin.CheckType(setup, model.Info().Config)
}

func create(setup train.Setup, tokenizer *data.Tokenizer) (models.Model, error) {
	fields := models.Config{"vocab_size": tokenizer.Size(), "bos_token_id": nil, "eos_token_id": nil}
	if end, ok := tokenizer.EndOfText(); ok {
		fields["bos_token_id"], fields["eos_token_id"] = end, end
	}
	maps.Copy(fields, setup.Config)
	model, err := models.New(setup.Type, fields)
	if err != nil {
		return nil, origin.Blame(setup, err)
	}
	if setup.Frozen == "" {
		return model, nil
	}
	nn.SetTrainable(model, false)
	return model, nn.Freeze(model, setup.Frozen, randomRows(model, setup.Seed))
}

// randomRows draws a new model's matrices a row at a time, so that none is ever held in float32.
func randomRows(model models.Model, seed uint64) map[string]tensor.Stream {
	const usualDeviation = 0.02
	deviation, _ := model.Info().Config["initializer_range"].(float64)
	streams := make(map[string]tensor.Stream)
	for i, v := range nn.Variables(model) {
		shape, key := v.Variable.Value().Shape(), random.Bits(seed, i)
		streams[v.Name] = tensor.Stream{DType: tensor.Float32, Shape: shape, Rows: func(first, count int) *tensor.Tensor {
			values := make([]float32, count*shape[1])
			for at := range values { // uniform, with that deviation
				values[at] = (random.Float32(key, first*shape[1]+at) - 0.5) * float32(cmp.Or(deviation, usualDeviation)*math.Sqrt(12))
			}
			return tensor.FromSlice(values, count, shape[1])
		}}
	}
	return streams
}
