package job

import (
	"cmp"
	"math"
	"slices"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func (j *Job) rule(name string, lr, decay float64) optim.Rule {
	o := j.Optimizer
	o.LR = max(lr, math.SmallestNonzeroFloat64) // a config may ask for 0, which optim takes for a slip
	adam := optim.AdamWConfig{LR: o.LR, Eps: o.Eps, WeightDecay: decay}
	if j.Has("optimizer.betas") {
		adam.Betas = (*[2]float64)(o.Betas)
	}
	switch name {
	case "adam":
		return optim.AdamConfig(adam)
	case "sgd":
		return optim.SGDConfig{LR: o.LR, Momentum: o.Momentum, Nesterov: o.Nesterov, WeightDecay: decay}
	case "rmsprop":
		return optim.RMSpropConfig{LR: o.LR, Alpha: o.Alpha, Eps: o.Eps, Momentum: o.Momentum, WeightDecay: decay}
	case "adafactor":
		return optim.AdafactorConfig{LR: o.LR, WeightDecay: decay}
	case "lion":
		return optim.LionConfig{LR: o.LR, Betas: adam.Betas, WeightDecay: decay}
	case "muon":
		return optim.MuonConfig{LR: o.LR, Momentum: o.Momentum, WeightDecay: decay}
	}
	return adam
}

func (j *Job) schedule() optim.Schedule {
	s, steps := &j.Schedule, j.Steps()
	warmup := cmp.Or(s.WarmupSteps, int(math.Ceil(s.WarmupFraction*float64(steps))))
	switch s.Name {
	case "linear":
		return optim.Linear(warmup, steps, s.MinLR)
	case "cosine":
		return optim.Cosine(warmup, steps, s.MinLR)
	}
	return optim.Constant(warmup)
}

func (j *Job) optimizer() *optim.Optimizer {
	tables := make(map[*tensor.Variable]bool)
	for _, embedding := range nn.Find[nn.Embedding](j.task.Model) {
		tables[embedding.Weight] = true
	}
	vocabulary := -1
	if model, ok := j.task.Model.(models.Model); ok {
		vocabulary = model.Info().Vocabulary
	}
	var groups []optim.ParamGroup
	for _, v := range slices.DeleteFunc(nn.Variables(j.task.Model), func(v nn.NamedVariable) bool { return v.Buffer }) {
		p, isHead := v.Variable, j.isHead(v.Name)
		name, lr, decay, value := j.Optimizer.Name, j.Optimizer.LR, j.Optimizer.WeightDecay, p.Value()
		if !isHead {
			lr = cmp.Or(j.Optimizer.BodyLR, lr)
		}
		if value.Rank() < 2 {
			decay = 0
		}
		if name == "muon" && (value.Rank() < 2 || tables[p] || isHead || value.Dim(0) == vocabulary) {
			name = "adamw" // Muon is for the hidden matrices
		}
		groups = append(groups, optim.ParamGroup{Params: []*tensor.Variable{p}, Rule: j.rule(name, lr, decay)})
	}
	optimizer := optim.New(groups...)
	optimizer.ClipNorm = cmp.Or(j.Train.ClipNorm, math.Inf(1)) // the norm is logged even so
	optimizer.Processes, optimizer.Sharded = j.processes, j.Optimizer.Sharded
	optimizer.Schedule = j.schedule()
	return optimizer
}
