package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/config"
)

func trainCommand(flags *flag.FlagSet) func(context.Context, *console) error {
	var overrides []string
	path := flags.String("config", "", "a YAML `file`, or the name of a bundled one: gpt2.yaml, smollm2.yaml, tiny.yaml")
	flags.Func("set", "`KEY=VALUE` overrides one key of the config; the value is YAML. The keys are\n"+keyList(),
		func(override string) error {
			overrides = append(overrides, override)
			return nil
		})
	resume := flags.Bool("resume", false, "continue from the output's latest checkpoint, or start if it has none")
	return func(ctx context.Context, c *console) error {
		if err := requireFlags(flags, 0, "config"); err != nil {
			return err
		}
		settings, err := config.Load(*path, overrides)
		if err != nil {
			return err
		}
		if err := checkOutput(settings.Output, *resume); err != nil {
			return settings.Blame("output", err)
		}
		j, err := prepare(ctx, settings, c)
		if err != nil {
			return err
		}
		if err = j.run(ctx, c, *resume); errors.Is(err, backend.ErrOutOfMemory) {
			err = fmt.Errorf("%w; lower train.batch_size, and raise train.grad_accum to keep the same updates, or lower data.seq_len", err)
		}
		return err
	}
}

// keyList has a line for each section.
func keyList() string {
	list, previous := "", ""
	for _, key := range config.Keys() {
		section, _, _ := strings.Cut(key, ".")
		if section != previous && list != "" {
			list += "\n"
		}
		list, previous = list+"  "+key, section
	}
	return list
}

type languageLoop = train.Loop[[]data.Sequence]

func (j *job) loop(c *console) *languageLoop {
	loader := &data.Loader[data.Sequence]{Dataset: j.training, BatchSize: j.Train.BatchSize, Shuffle: j.Data.Shuffle, Seed: uint64(j.Train.Seed)}
	loop := &languageLoop{
		Model: j.model, Loss: train.NextTokenLoss(j.model), Optimizer: j.optimizer(),
		Batches: loader.Forever(), Steps: j.Train.Steps, GradAccum: j.Train.GradAccum, EvalEvery: j.Train.EvalEvery,
		Checkpoints: &train.Checkpoints{
			Folder: filepath.Join(j.Output, checkpointsFolder), Every: j.Train.SaveEvery, Keep: j.Train.KeepCheckpoints,
			Position: &loader.Position, Identity: j.identity(),
		},
	}
	if j.validation.Len() > 0 {
		loop.Validation = c.scoring(j.validation, j.Train.BatchSize)
	}
	return loop
}

func (j *job) run(ctx context.Context, c *console, resume bool) (err error) {
	out, err := claimOutput(j.Output, resume)
	if err != nil {
		return j.Blame("output", err)
	}
	defer func() { err = errors.Join(err, out.close()) }()
	j.describe(c)
	loop := j.loop(c)
	if err := j.begin(ctx, c, loop); err != nil {
		return err
	}
	first, start := loop.Optimizer.Steps(), time.Now()
	if err := out.rewind(first); err != nil {
		return err
	}
	loop.OnStep = func(m train.Metrics) error {
		err := out.write(m, loop.Optimizer.Schedule.Rate(j.Optimizer.LR, m.Step))
		if every := j.Train.SaveEvery; err == nil && (m.Step == j.Train.Steps || every > 0 && m.Step%every == 0 || ctx.Err() != nil) {
			err = out.metrics.Sync() // a checkpoint follows, and must not outlive its metrics
		}
		return errors.Join(err, j.report(c, m, time.Since(start)/time.Duration(m.Step-first)))
	}
	err = loop.Run(ctx)
	// A finished run writes its model again, since it may have been killed just before.
	if steps := loop.Optimizer.Steps(); err == nil || errors.Is(err, context.Canceled) && steps > first {
		if err := j.saveModel(); err != nil {
			return err
		}
		c.logf("wrote %s after %d steps", filepath.Join(j.Output, modelFolder), steps)
	}
	if err != nil || first == j.Train.Steps {
		return err
	}
	return j.sample(ctx, c)
}

// begin restores the latest checkpoint or, if there is none, validates the model as it came.
func (j *job) begin(ctx context.Context, c *console, loop *languageLoop) error {
	damaged, err := loop.Resume()
	for _, fault := range damaged {
		c.logf("passing over a checkpoint: %v", fault)
	}
	switch done := loop.Optimizer.Steps(); {
	case err != nil:
		return err
	case done > j.Train.Steps:
		return j.Blame("train.steps", fmt.Errorf("the run has made %d steps already", done))
	case done > 0:
		c.logf("resuming after step %d", done)
	case loop.Validation != nil:
		loss, _, err := train.Evaluate(ctx, j.model, loop.Loss, loop.Validation)
		if err != nil {
			return err
		}
		return c.printf("validation loss before training: %.4f\n", loss)
	}
	return nil
}

func (j *job) describe(c *console) {
	params, size := nn.Params(j.model), 0
	for _, p := range params {
		if p.Trainable() {
			size += p.Value().Size()
		}
	}
	c.logf("training %s parameters on %v; %s tokens to train on, %s to validate on", humanize.Comma(int64(size)), params[0].Value().Device(),
		humanize.Comma(int64(len(j.training.Tokens))), humanize.Comma(int64(len(j.validation.Tokens))))
}

func (j *job) report(c *console, m train.Metrics, perStep time.Duration) error {
	steps := j.Train.Steps
	left := (perStep * time.Duration(steps-m.Step)).Round(time.Second)
	c.progress(fmt.Sprintf("step %d/%d  loss %.4f  %.0f tokens/s  %v left", m.Step, steps, m.Loss, tokensPerSecond(m), left),
		int64(m.Step), int64(steps))
	if m.ValLoss == nil {
		return nil
	}
	return c.printf("validation loss after step %d: %.4f\n", m.Step, *m.ValLoss)
}

func (j *job) sample(ctx context.Context, c *console) error {
	s := j.Sample
	if s.MaxTokens == 0 {
		return nil
	}
	if s.Prompt == "" {
		s.Prompt = j.defaultPrompt()
	}
	if err := c.printf("sample:\n"); err != nil {
		return err
	}
	sampling := models.Sampling{MaxTokens: s.MaxTokens, Temperature: s.Temperature, TopK: s.TopK, Seed: uint64(j.Train.Seed)}
	return writeSample(ctx, c, j.model, j.tokenizer, s.Prompt, sampling)
}

// defaultPrompt is the start of a paragraph of the text, held out if possible.
func (j *job) defaultPrompt() string {
	const searched, taken = 2048, 12
	tokens := j.validation.Tokens
	if len(tokens) == 0 {
		tokens = j.training.Tokens
	}
	text := j.tokenizer.Decode(tokens[:min(len(tokens), searched)])
	for paragraph := range strings.SplitSeq(text[strings.Index(text, "\n\n")+1:], "\n\n") {
		ids, err := j.tokenizer.Encode(strings.TrimLeft(paragraph, "\n"))
		if err == nil && len(ids) > 0 && !strings.ContainsAny(j.tokenizer.Decode(ids[:1]), " \t") {
			tokens = ids
			break
		}
	}
	return strings.Trim(j.tokenizer.Decode(tokens[:min(len(tokens), taken, j.Data.SeqLen)]), string(utf8.RuneError))
}
