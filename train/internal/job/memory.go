package job

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A sized example is its place in the training set, and its length.
type sized struct{ index, length int }

// byLength returns up to that many of the first examples, the longest first.
func (j *Job) byLength(most int) ([]sized, error) {
	all := make([]sized, min(j.Training.Len(), most))
	for i := 0; i < len(all); i++ {
		if all[i].index = i; j.task.Length == nil {
			continue
		}
		example, err := j.Training.At(i)
		if err != nil {
			return nil, err
		}
		all[i].length = j.task.Length(example)
	}
	slices.SortStableFunc(all, func(a, b sized) int { return b.length - a.length })
	return all, nil
}

// statesPerWeight is how many numbers an optimizer keeps for each weight, at most.
var statesPerWeight = map[string]uint64{"adamw": 2, "adam": 2, "rmsprop": 2, "muon": 2, "sgd": 1, "lion": 1}

// memoryOf plans the backward pass of a batch of the first examples, without running it or reading any weight.
func (j *Job) memoryOf(examples []sized, batchSize int) (bytes uint64, err error) {
	batch := make([]any, batchSize)
	for i := range batch {
		if batch[i], err = j.example(examples[i%len(examples)].index); err != nil {
			return 0, err
		}
	}
	defer tensor.SharedRNG().SetState(tensor.SharedRNG().State()) // dropout draws from it
	nn.SetTraining(j.task.Model, true)
	params := slices.DeleteFunc(nn.Params(j.task.Model), func(p *tensor.Variable) bool { return !p.Trainable() })
	score := j.task.Score(batch)
	if score.Count <= 0 {
		return 0, nil
	}
	grads, err := autograd.ParamGrads(score.Loss, params)
	if err != nil {
		return 0, err
	}
	states := statesPerWeight[j.Optimizer.Name]
	if j.Optimizer.Sharded {
		states = 0
	}
	for _, p := range params {
		bytes += 4 * uint64(p.Value().Size()) * (states + uint64(min(j.Train.GradAccum-1, 1)))
	}
	grads = slices.DeleteFunc(grads, func(grad *tensor.Tensor) bool { return grad == nil })
	return bytes + eval.Footprint(nil, graph.Recast[graph.Node](grads)), nil
}

// CheckMemory refuses a run on the CPU whose typical step does not fit, and says what would.
func (j *Job) CheckMemory() error {
	const measured = 256
	limit, err := cpu.MemoryLimit()
	if err != nil || j.onGPU {
		return err
	}
	examples, err := j.byLength(measured)
	if err != nil {
		return err
	}
	examples = examples[len(examples)/2:]
	needed, err := j.memoryOf(examples, j.Train.BatchSize)
	if err != nil || needed <= uint64(limit) {
		return err
	}
	settings, least := j.waysToFit(examples, needed, uint64(limit))
	advice := fmt.Sprintf("with %s it would take %s", strings.Join(settings, " "), humanize.IBytes(least))
	if len(settings) == 0 {
		advice = "no setting makes it smaller"
	}
	if _, adapted := nn.LoRAOf(j.task.Model); !adapted && least > uint64(limit) {
		advice += "; -set model.lora.targets=all-linear takes far less, and more so with -set model.frozen=q4"
	} else if least > uint64(limit) {
		advice += "; lower data.seq_len, or take a smaller model"
	}
	return fmt.Errorf("%w: a step takes %s, and the limit is %s (SCREE_MEMORY_LIMIT, or else all memory); %s",
		backend.ErrOutOfMemory, humanize.IBytes(needed), humanize.IBytes(uint64(limit)), advice)
}

// waysToFit adds settings until the step fits or there are no more, those that change no result first.
func (j *Job) waysToFit(examples []sized, needed, limit uint64) (settings []string, least uint64) {
	least, batchSize := needed, j.Train.BatchSize
	try := func(setting string, bytes uint64) {
		if least > limit && bytes < least {
			settings, least = append(settings, setting), bytes
		}
	}
	measure := func() uint64 {
		bytes, _ := j.memoryOf(examples, batchSize) // it has worked once
		return bytes
	}
	if batchSize = 1; j.Train.BatchSize > 1 {
		j.Train.GradAccum *= j.Train.BatchSize
		try(fmt.Sprintf("-set train.batch_size=1 -set train.grad_accum=%d", j.Train.GradAccum), measure())
	}
	for _, recompute := range nn.Find[nn.Recompute](j.task.Model) {
		recompute.On = true
	}
	try("-set train.recompute=true", measure())
	before, kept := least, len(settings)
	for _, format := range []tensor.Format{tensor.BF16, tensor.Q8, tensor.Q4} {
		if saved := j.savedBy(format); least > limit && saved > 0 {
			settings, least = append(settings[:kept], "-set model.frozen="+string(format)), before-min(saved, before)
		}
	}
	return settings, least
}

// savedBy returns how many fewer bytes the frozen matrices would take in a format.
func (j *Job) savedBy(format tensor.Format) (bytes uint64) {
	bitsOf := map[tensor.Format]float64{"": 32, tensor.BF16: 16, tensor.Q8: 8.5, tensor.Q4: 4.5}
	for _, v := range nn.Variables(j.task.Model) {
		if value := v.Variable.Value(); !v.Variable.Trainable() && value.Rank() > 1 {
			share := max(1-bitsOf[nn.FormatFor(v.Name, format)]/bitsOf[value.BlockFormat()], 0)
			bytes += uint64(share * float64(value.Size()*value.DType().Size()))
		}
	}
	return bytes
}
