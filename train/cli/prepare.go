package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train/internal/config"
)

// A job is all that a config describes, loaded and checked.
type job struct {
	*config.Config
	model                models.Model
	lora                 *nn.LoRAConfig
	tokenizer            *data.Tokenizer
	training, validation data.Windows
}

// prepare does the cheap things first, so that a slip costs no download.
func prepare(ctx context.Context, c *config.Config, out *console) (*job, error) {
	j := &job{Config: c}
	trainText, err := data.ReadText(ctx, c.Data.Train...)
	if err != nil {
		return nil, c.Blame("data.train", err)
	}
	valText, err := data.ReadText(ctx, c.Data.Val...)
	if err != nil {
		return nil, c.Blame("data.val", err)
	}
	device, err := out.openDevice(c.Train.Device, c.Train.Precision)
	if err != nil {
		return nil, c.Blame("train.device", err)
	}
	tensor.Seed(uint64(c.Train.Seed))
	if c.Model.From != "" {
		if err := j.loadModel(ctx); err != nil {
			return nil, err
		}
	}
	if j.tokenizer, err = loadTokenizer(ctx, cmp.Or(c.Tokenizer, c.Model.From), slices.Concat(trainText, valText)); err != nil {
		return nil, c.Blame("tokenizer", err)
	}
	if c.Model.From == "" {
		if err := j.newModel(); err != nil {
			return nil, err
		}
	}
	if err := checkLength(c.Data.SeqLen, j.model); err != nil {
		return nil, c.Blame("data.seq_len", err)
	}
	if _, err := j.tokenizer.Encode(c.Sample.Prompt); err != nil {
		return nil, c.Blame("sample.prompt", err)
	}
	nn.ToDevice(j.model, device)
	if c.Has("model.lora") {
		j.lora = (*nn.LoRAConfig)(&c.Model.LoRA)
		if err := nn.AddLoRA(j.model, *j.lora); err != nil {
			return nil, c.Blame("model.lora", err)
		}
	}
	return j, j.split(ctx, trainText, valText)
}

func (j *job) loadModel(ctx context.Context) (err error) {
	overrides := make(models.Config)
	if maps.Copy(overrides, j.Model.Config); j.Model.Type != "" {
		overrides["model_type"] = j.Model.Type
	}
	if j.model, err = models.Load(ctx, j.Model.From, overrides); err != nil {
		return j.blameModel("model.from", err)
	}
	if found := fmt.Sprint(j.model.Info().Config["model_type"]); j.Model.Type != "" && !strings.EqualFold(found, j.Model.Type) {
		return j.Blame("model.type", fmt.Errorf("%s is of type %s, not %s", j.Model.From, found, j.Model.Type))
	}
	return nil
}

func (j *job) newModel() (err error) {
	fields := models.Config{"vocab_size": j.tokenizer.Size(), "bos_token_id": nil, "eos_token_id": nil}
	if end, ok := j.tokenizer.EndOfText(); ok {
		fields["bos_token_id"], fields["eos_token_id"] = end, end
	}
	maps.Copy(fields, j.Model.Config)
	if j.model, err = models.New(j.Model.Type, fields); err != nil {
		return j.blameModel("model.type", err)
	}
	return nil
}

// blameModel points at the field of model.config that is at fault, or else at key.
func (j *job) blameModel(key string, err error) error {
	if field, ok := errors.AsType[*models.FieldError](err); ok {
		if own := "model.config." + field.Field; j.Has(own) || j.Model.From == "" {
			return j.Blame(own, errors.New(field.Reason))
		}
	}
	return j.Blame(key, err)
}

func (j *job) split(ctx context.Context, trainText, valText []data.Document) (err error) {
	length := j.Data.SeqLen
	if j.training, err = tokenWindows(ctx, trainText, j.tokenizer, j.model, length); err != nil {
		return j.Blame("data.train", err)
	}
	j.validation.Length = length
	switch tokens := j.training.Tokens; {
	case valText != nil:
		if j.validation, err = tokenWindows(ctx, valText, j.tokenizer, j.model, length); err != nil {
			return j.Blame("data.val", err)
		}
	case j.Data.ValFraction > 0:
		cut := len(tokens) - max(int(math.Round(j.Data.ValFraction*float64(len(tokens)))), length+1)
		j.training.Tokens, j.validation.Tokens = tokens[:cut], tokens[cut:]
		if j.training.Len() == 0 {
			return j.Blame("data.val_fraction", fmt.Errorf("%d tokens are too few for a window of %d each to train and to validate on; "+
				"add text, lower data.seq_len, or set this to 0", len(tokens), length+1))
		}
	}
	if most := j.Train.EvalBatches * j.Train.BatchSize; most > 0 && most < j.validation.Len() {
		j.validation.Tokens = j.validation.Tokens[:most*length+1]
	}
	return nil
}
