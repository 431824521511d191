package cli

import (
	"cmp"
	"math"

	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func (j *job) rule(name string, decay float64) optim.Rule {
	o := &j.Optimizer
	adam := optim.AdamWConfig{LR: o.LR, Eps: o.Eps, WeightDecay: decay}
	if j.Has("optimizer.betas") {
		adam.Betas = (*[2]float64)(o.Betas)
	}
	return map[string]optim.Rule{
		"adamw":     adam,
		"adam":      optim.AdamConfig(adam),
		"sgd":       optim.SGDConfig{LR: o.LR, Momentum: o.Momentum, Nesterov: o.Nesterov, WeightDecay: decay},
		"rmsprop":   optim.RMSpropConfig{LR: o.LR, Alpha: o.Alpha, Eps: o.Eps, Momentum: o.Momentum, WeightDecay: decay},
		"adafactor": optim.AdafactorConfig{LR: o.LR, WeightDecay: decay},
		"lion":      optim.LionConfig{LR: o.LR, Betas: adam.Betas, WeightDecay: decay},
		"muon":      optim.MuonConfig{LR: o.LR, Momentum: o.Momentum, WeightDecay: decay},
	}[name]
}

func (j *job) optimizer(processes *dist.Group) *optim.Optimizer {
	tables := make(map[*tensor.Variable]bool)
	for _, embedding := range nn.Find[nn.Embedding](j.model) {
		tables[embedding.Weight] = true
	}
	var groups []optim.ParamGroup
	for _, p := range nn.Params(j.model) {
		name, decay, value := j.Optimizer.Name, j.Optimizer.WeightDecay, p.Value()
		if value.Rank() < 2 {
			decay = 0
		}
		if name == "muon" && (value.Rank() < 2 || tables[p] || value.Dim(0) == j.model.Info().Vocabulary) {
			name = "adamw" // Muon is for the hidden matrices
		}
		groups = append(groups, optim.ParamGroup{Params: []*tensor.Variable{p}, Rule: j.rule(name, decay)})
	}
	optimizer, s := optim.New(groups...), &j.Schedule
	optimizer.ClipNorm = cmp.Or(j.Train.ClipNorm, math.Inf(1)) // the norm is logged even so
	optimizer.Processes, optimizer.Sharded = processes, j.Optimizer.Sharded
	optimizer.Schedule = map[string]optim.Schedule{
		"constant": optim.Constant(s.WarmupSteps),
		"linear":   optim.Linear(s.WarmupSteps, j.Train.Steps, s.MinLR),
		"cosine":   optim.Cosine(s.WarmupSteps, j.Train.Steps, s.MinLR),
	}[s.Name]
	return optimizer
}
