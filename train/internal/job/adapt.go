package job

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// adapt applies the keys that change any model.
func (j *Job) adapt() error {
	for _, recompute := range nn.Find[nn.Recompute](j.task.Model) {
		recompute.On = j.Train.Recompute
	}
	wanted := j.Model.LoRA.Config()
	if len(j.task.Whole) > 0 {
		wanted.Whole, wanted.KeepTied = slices.Concat(wanted.Whole, j.task.Whole), true
	}
	switch had, adapted := nn.LoRAOf(j.task.Model); {
	case !j.Has("model.lora"):
	case !adapted:
		if err := nn.AddLoRA(j.task.Model, wanted); err != nil {
			return j.Blame("model.lora", err)
		}
	case !agree(had, wanted, j.task.Model):
		return j.Blame("model.lora", fmt.Errorf("%s is an adapter with other settings (rank %d, alpha %v, targets %v%s); "+
			"leave this key out to train it on, or start from its merged model", j.Model.From, had.Rank, had.Alpha, had.Targets, had.Pattern))
	}
	if had, adapted := nn.LoRAOf(j.task.Model); adapted && slices.ContainsFunc(j.task.Whole, func(module string) bool { return !had.IsWhole(module + ".") }) {
		return j.Blame("model.from", fmt.Errorf("this adapter does not train %v, as the run must; start from its merged model", j.task.Whole))
	}
	return nil
}

var saveDTypes = map[string]tensor.DType{"f32": tensor.Float32, "bf16": tensor.BFloat16, "f16": tensor.Float16}

// FrozenFormat returns the format that a value of model.frozen names, which for f32 is none.
func FrozenFormat(name string) tensor.Format { return tensor.Format(strings.TrimPrefix(name, "f32")) }

// isHead reports whether a variable is in the task's head.
func (j *Job) isHead(name string) bool {
	return slices.ContainsFunc(j.task.Head, func(module string) bool { return strings.HasPrefix(name, module+".") })
}

// freezeBody also keeps the statistics of the body's batch norms as they are.
func (j *Job) freezeBody() error {
	switch _, adapted := nn.LoRAOf(j.task.Model); {
	case j.task.Head == nil && j.Model.FreezeBody:
		return j.Blame("model.freeze_body", fmt.Errorf("the task %s has no head to train", j.Task))
	case j.task.Head == nil && j.Optimizer.BodyLR > 0:
		return j.Blame("optimizer.body_lr", fmt.Errorf("the task %s has no head, so set optimizer.lr", j.Task))
	case j.Model.FreezeBody && adapted:
		return j.Blame("model.freeze_body", fmt.Errorf("%s is an adapter; start from its merged model", j.Model.From))
	case j.task.Head != nil && j.Model.Frozen != "f32" && !j.Model.FreezeBody && !adapted:
		return j.Blame("model.frozen", errors.New("it is for the weights that do not train; set model.lora or model.freeze_body"))
	case !j.Model.FreezeBody:
		return nil
	}
	for _, v := range nn.Variables(j.task.Model) {
		v.Variable.SetTrainable(!v.Buffer && j.isHead(v.Name))
	}
	for _, norm := range nn.Find[nn.BatchNorm](j.task.Model) {
		norm.Frozen = !norm.Weight.Trainable()
	}
	return nil
}

func (j *Job) freeze() error {
	_, adapted := nn.LoRAOf(j.task.Model)
	format, trainable := FrozenFormat(j.Model.Frozen), (*tensor.Variable).Trainable
	params := nn.Params(j.task.Model)
	switch {
	case !j.Model.SaveMerged && (!adapted || j.task.SaveAdapter == nil):
		return j.Blame("model.save_merged", errors.New("with no adapter, the run would then save nothing; set model.lora"))
	case format == "":
		return nil
	case !slices.ContainsFunc(params, trainable) || len(slices.DeleteFunc(params, trainable)) == 0:
		return j.Blame("model.frozen", errors.New("it is for the weights that do not train; set model.lora"))
	}
	return nn.Freeze(j.task.Model, format, nil)
}

// agree reports whether a config asks for the adapters that a model has.
func agree(had, wanted nn.LoRAConfig, model nn.Module) bool {
	if slices.ContainsFunc(wanted.Targets, func(target string) bool { return strings.EqualFold(target, nn.AllLinear) }) {
		wanted.Targets = nil // as it is saved
		for name := range nn.Find[nn.Linear](model) {
			if last := name[strings.LastIndex(name, ".")+1:]; strings.Contains(name, ".") && !strings.HasPrefix(last, "lora_") {
				wanted.Targets = append(wanted.Targets, last)
			}
		}
	}
	describe := func(c nn.LoRAConfig) string {
		c.Targets, c.Whole, c.KeepTied = slices.Compact(slices.Sorted(slices.Values(c.Targets))), nil, false
		return fmt.Sprint(c)
	}
	return describe(had) == describe(wanted) && !slices.ContainsFunc(wanted.Whole, func(module string) bool { return !slices.Contains(had.Whole, module) })
}
