package job

import (
	"fmt"
	"maps"
)

// Describe says how many examples were made, and from what.
func Describe(count int, source string) string {
	return fmt.Sprintf("%d examples from %s", count, source)
}

// Agree refuses processes whose config or data differ. Data is compared by its
// content, since machines may keep it in different places.
func (j *Job) Agree() error {
	facts := j.Values()
	delete(facts, "data.val")
	maps.Copy(facts, j.identity())
	if j.heldOut != nil {
		facts["data.val"] = Describe(j.Validation.Len(), j.heldOut.Source)
	}
	return j.processes.Agree(facts)
}

// identity is what must not change when a run is resumed.
func (j *Job) identity() map[string]string {
	identity := map[string]string{
		"task":           j.Task,
		"data.train":     Describe(j.Training.Len(), j.corpus.Source),
		"data.shuffle":   fmt.Sprint(j.Data.Shuffle),
		"train.seed":     fmt.Sprint(j.Train.Seed),
		"optimizer.name": j.Optimizer.Name,
		"model.from":     fmt.Sprintf("%q", j.Model.From),
		"model.lora":     fmt.Sprintf("%+v", j.Model.LoRA),
	}
	if j.Model.Frozen != "f32" {
		identity["model.frozen"] = j.Model.Frozen
	}
	identity["model.freeze_body"] = fmt.Sprint(j.Model.FreezeBody)
	if j.Train.Epochs > 0 { // or the steps that are left would not finish the epochs
		identity["examples in a step, which train.epochs counts by,"] = fmt.Sprint(j.examplesPerStep())
	}
	maps.Copy(identity, j.task.Identity)
	return identity
}
