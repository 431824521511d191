package job

import (
	"errors"
	"io/fs"
	"math"

	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/atomicfile"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// CheckModel fails if a weight that trains, or the loss of an example, is not finite.
// An update can do that to a model whose own step looked well.
func (j *Job) CheckModel() error {
	example, err := j.example(0)
	if err != nil {
		return err
	}
	nn.SetTraining(j.task.Model, false)
	defer nn.SetTraining(j.task.Model, true)
	var probes []*tensor.Tensor
	if s := j.task.Score([]any{example}); s.Count > 0 {
		probes = append(probes, s.Loss)
	}
	for _, p := range nn.Params(j.task.Model) {
		if p.Trainable() {
			probes = append(probes, p.Value().Detach().Sum())
		}
	}
	if err := tensor.Eval(probes...); err != nil {
		return err
	}
	for _, probe := range probes {
		x, err := tensor.Item[float64](probe)
		if err != nil {
			return err
		}
		if math.IsNaN(x) || math.IsInf(x, 0) {
			return errors.New("the model now gives values that are not finite, so it was not saved; lower the learning rate")
		}
	}
	return nil
}

// Save writes the model and, if there are any, its adapters.
func (j *Job) Save(modelFolder, adapterFolder string) error {
	cpu.ReleaseMemory()
	if lora, ok := nn.LoRAOf(j.task.Model); ok && j.task.SaveAdapter != nil {
		err := atomicfile.WriteFolder(adapterFolder, func(folder string) error { return j.task.SaveAdapter(folder, lora) })
		if err != nil {
			return err
		}
	}
	if !j.Model.SaveMerged {
		if err := atomicfile.RemoveFolder(modelFolder); !errors.Is(err, fs.ErrNotExist) { // one from before a resume would be stale
			return err
		}
		return nil
	}
	return atomicfile.WriteFolder(modelFolder, j.task.Save)
}
