package optim

import (
	"cmp"
	"math"

	"github.com/scree-ml/scree/internal/compiler/fused"
	"github.com/scree-ml/scree/tensor"
)

// AdamWConfig is the [Rule] of Adam with decoupled weight decay, as in PyTorch.
type AdamWConfig struct {
	LR          float64
	Betas       *[2]float64 // nil means 0.9 and 0.999
	Eps         float64     // 0 means 1e-8
	WeightDecay float64
}

// NewAdamW returns an optimizer that updates all the parameters by AdamW.
func NewAdamW(params []*tensor.Variable, config AdamWConfig) *Optimizer {
	return New(ParamGroup{params, config})
}

// Update makes one step of AdamW.
func (c AdamWConfig) Update(u *Update) *tensor.Tensor {
	return c.step(u, u.grad, u.scale.CastLike(u.grad))
}

// AdamConfig is the [Rule] of Adam, whose weight decay is added to the gradient.
type AdamConfig AdamWConfig

// NewAdam returns an optimizer that updates all the parameters by Adam.
func NewAdam(params []*tensor.Variable, config AdamConfig) *Optimizer {
	return New(ParamGroup{params, config})
}

// Update makes one step of Adam.
func (c AdamConfig) Update(u *Update) *tensor.Tensor {
	if c.WeightDecay == 0 {
		return AdamWConfig(c).Update(u)
	}
	return AdamWConfig{LR: c.LR, Betas: c.Betas, Eps: c.Eps}.step(u, u.decayedGrad(c.WeightDecay), tensor.Full(u.grad.DType(), 1))
}

func (c AdamWConfig) step(u *Update, grad, scale *tensor.Tensor) *tensor.Tensor {
	betas, lr, step := cmp.Or(c.Betas, &[2]float64{0.9, 0.999}), u.Rate(c.LR), float64(u.Step())
	p := u.Param()
	number := func(x float64) *tensor.Tensor { return tensor.Full(p.DType(), x) }
	next := adamW.Apply(fused.AdamW{}, fused.AdamWIn[*tensor.Tensor]{
		AdamWState: adamWState{Param: p, M: u.State("exp_avg"), V: u.State("exp_avg_sq")},
		Grad:       grad, GradScale: scale, Decay: number(1 - lr*c.WeightDecay),
		OneMinusBeta1: number(1 - betas[0]), Beta2: number(betas[1]), OneMinusBeta2: number(1 - betas[1]),
		StepSize: number(lr / (1 - math.Pow(betas[0], step))), Debias: number(1 / math.Sqrt(1-math.Pow(betas[1], step))),
		Eps: number(cmp.Or(c.Eps, 1e-8)),
	})
	u.SetState("exp_avg", next.M)
	u.SetState("exp_avg_sq", next.V)
	return next.Param
}

type adamWState = fused.AdamWState[*tensor.Tensor]

var adamW = fused.Define(func(_ fused.AdamW, in fused.AdamWIn[*tensor.Tensor]) adamWState {
	grad := in.Grad.Mul(in.GradScale)
	m := in.M.Add(grad.Sub(in.M).Mul(in.OneMinusBeta1))
	v := in.V.Mul(in.Beta2).Add(grad.Mul(in.OneMinusBeta2).Mul(grad))
	change := m.Mul(in.StepSize).Div(v.Sqrt().Mul(in.Debias).Add(in.Eps))
	return adamWState{Param: in.Param.Mul(in.Decay).Sub(change), M: m, V: v}
})
