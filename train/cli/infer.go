package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/pretrained"
	"github.com/scree-ml/scree/internal/suggest"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/job"
	"github.com/scree-ml/scree/train/internal/reading"
)

// taskOf returns the task that -task names, or else the one for the model's head. That of a language model has no Head.
func (f *rowFlags) taskOf(ctx context.Context, model string) (task train.Task[any, any], err error) {
	tasks := train.Tasks()
	names := slices.Sorted(maps.Keys(tasks))
	if f.task != "" {
		task, ok := tasks[strings.ToLower(f.task)]
		if !ok {
			return task, usageErrorf("-task: %s", suggest.Unknown("task", f.task, names))
		}
		return task, nil
	}
	saved, err := reading.Load(ctx, model)
	if task, ok := tasks[saved.Task]; ok || err != nil {
		return task, err
	}
	head, err := pretrained.HeadOf(ctx, model)
	if i := slices.IndexFunc(names, func(name string) bool { return tasks[name].Head == head }); i >= 0 && err == nil {
		task = tasks[names[i]]
	}
	return task, err
}

// passOver loads the model and reads the files. It returns nil for a language model, which has commands of its own.
func (f *rowFlags) passOver(ctx context.Context, p *process, source *modelFlags, files *data.Files, setup train.Setup) (pass *job.Pass, err error) {
	err = p.firstOnEachMachine(func() error {
		task, err := f.taskOf(ctx, source.model)
		if err != nil || task.Head == "" {
			return err
		}
		device, err := source.open(ctx, p)
		if err != nil {
			return err
		}
		pass = &job.Pass{BatchSize: cmp.Or(int(f.batchSize), 32), Processes: p.group, Progress: p.scored}
		setup.From, setup.Tokenizer, setup.Frozen, setup.Columns = source.model, source.tokenizer, job.FrozenFormat(source.frozen), f.columns
		setup.Overlong, setup.StepExamples, setup.AsChat = cmp.Or(setup.Overlong, "truncate"), pass.BatchSize, f.asChat != nil && *f.asChat
		if pass.Task, err = task.Prepare(ctx, setup, task.Defaults); err != nil {
			return withoutKey(err)
		}
		return forInference(pass.Task.Model, device)
	})
	if pass == nil || err != nil {
		return nil, err
	}
	examples, err := pass.Task.Read(ctx, files)
	if err != nil {
		return nil, err
	}
	if pass.Examples = examples; examples.Len() == 0 {
		return nil, fmt.Errorf("%v: there are no rows", files)
	}
	return pass, p.group.Agree(map[string]string{"-model": source.model, "-data": job.Describe(examples.Len(), examples.Source)})
}

// withoutKey leaves out the config key that a fault would have, since the command has flags.
func withoutKey(err error) error {
	if fault, ok := errors.AsType[*train.KeyError](err); ok {
		return fault.Err
	}
	return err
}

func judge(ctx context.Context, p *process, pass *job.Pass, asJSON bool, picture string) error {
	report, err := pass.Judge(ctx)
	switch {
	case err != nil:
		return err
	case picture != "" && report.Confusion == nil:
		return usageErrorf("-confusion is for a model that has classes")
	case picture != "" && p.leads():
		if err := drawConfusion(picture, "", report.Confusion); err != nil {
			return err
		}
	}
	unit := cmp.Or(pass.Task.Unit, "tokens")
	if !asJSON {
		return p.printf("loss %.4f%s, %d %s\n", report.Loss, listMetrics(report), report.Count, unit)
	}
	fields := map[string]any{"loss": report.Loss, unit: report.Count}
	for name, value := range report.Metrics {
		fields[name] = value
	}
	return p.printJSON(fields)
}

func listMetrics(report train.Report) (list string) {
	for _, name := range slices.Sorted(maps.Keys(report.Metrics)) {
		list += fmt.Sprintf(", %s %.4f", name, report.Metrics[name])
	}
	return list
}

func predict(ctx context.Context, p *process, pass *job.Pass) error {
	for batch, err := range pass.Batches() {
		var outputs [][]float32
		if err = cmp.Or(err, ctx.Err()); err == nil {
			outputs, err = pass.Task.Infer(batch)
		}
		for i := 0; i < len(outputs) && err == nil; i++ {
			err = p.printJSON(pass.Task.Predict(outputs[i]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
