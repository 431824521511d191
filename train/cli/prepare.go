package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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
	corpus, heldOut      *data.Corpus // the second is nil without data.val
	training, validation data.Dataset[data.Sequence]
}

// prepare does the cheap things first, so that a slip costs no download.
func prepare(ctx context.Context, c *config.Config, out *console) (*job, error) {
	j := &job{Config: c}
	trainText, err := data.FindFiles(ctx, c.Data.Field, c.Data.Train...)
	if err != nil {
		return nil, c.Blame("data.train", err)
	}
	valText, err := data.FindFiles(ctx, c.Data.Field, c.Data.Val...)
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
	if j.tokenizer, err = loadTokenizer(ctx, cmp.Or(c.Tokenizer, c.Model.From), trainText, valText); err != nil {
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
	for _, recompute := range nn.Find[nn.Recompute](j.model) {
		recompute.On = c.Train.Recompute
	}
	if c.Has("model.lora") {
		j.lora = (*nn.LoRAConfig)(&c.Model.LoRA)
		if err := nn.AddLoRA(j.model, *j.lora); err != nil {
			return nil, c.Blame("model.lora", err)
		}
	}
	if err := j.split(ctx, trainText, valText, out.processes.Size()); err != nil {
		return nil, errors.Join(err, j.close())
	}
	return j, nil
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

func (j *job) close() error { return errors.Join(j.corpus.Close(), j.heldOut.Close()) }

func (j *job) split(ctx context.Context, trainText, valText *data.Files, processes int) (err error) {
	length := j.Data.SeqLen
	if j.corpus, err = corpusFor(ctx, trainText, j.tokenizer, j.model, length); err != nil {
		return j.Blame("data.train", err)
	}
	j.training = j.corpus.Sequences(length)
	switch {
	case len(j.Data.Val) > 0:
		if j.heldOut, err = corpusFor(ctx, valText, j.tokenizer, j.model, length); err != nil {
			return j.Blame("data.val", err)
		}
		j.validation = j.heldOut.Sequences(length)
	case j.Data.ValFraction > 0:
		head, tail := j.corpus.Split(j.Data.ValFraction, length)
		if j.training, j.validation = head.Sequences(length), tail.Sequences(length); j.training.Len() == 0 {
			return j.Blame("data.val_fraction", fmt.Errorf("%d tokens are too few for a window of %d each to train and to validate on; "+
				"add text, lower data.seq_len, or set this to 0", len(j.corpus.Tokens), length+1))
		}
	}
	if most := j.Train.EvalBatches * j.Train.BatchSize * processes; most > 0 && j.validation != nil {
		j.validation = firstExamples{j.validation, most}
	}
	return nil
}

type firstExamples struct {
	data.Dataset[data.Sequence]
	most int
}

func (f firstExamples) Len() int { return min(f.Dataset.Len(), f.most) }
