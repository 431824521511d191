package optim

import (
	"cmp"
	"math"

	"github.com/scree-ml/scree/internal/graph"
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
	in := []*tensor.Tensor{p, u.State("exp_avg"), u.State("exp_avg_sq"), grad, scale}
	for _, coefficient := range []float64{
		1 - lr*c.WeightDecay, 1 - betas[0], betas[1], 1 - betas[1],
		lr / (1 - math.Pow(betas[0], step)), 1 / math.Sqrt(1-math.Pow(betas[1], step)), cmp.Or(c.Eps, 1e-8),
	} {
		in = append(in, tensor.Full(p.DType(), coefficient))
	}
	t := (*graph.Node)(p).Type()
	out := graph.Recast[tensor.Tensor](adamW.Call(nil, []graph.Type{t, t, t}, graph.Recast[graph.Node](in)...))
	u.SetState("exp_avg", out[1])
	u.SetState("exp_avg_sq", out[2])
	return out[0]
}

var adamW = graph.NewComposite(graph.AdamW, func(_ []float64, in []*tensor.Tensor) []*tensor.Tensor {
	p, m, v, grad := in[0], in[1], in[2], in[3].Mul(in[4])
	decay, rate1, beta2, rate2, step, debias, eps := in[5], in[6], in[7], in[8], in[9], in[10], in[11]
	m = m.Add(grad.Sub(m).Mul(rate1))
	v = v.Mul(beta2).Add(grad.Mul(rate2).Mul(grad))
	return []*tensor.Tensor{p.Mul(decay).Sub(m.Mul(step).Div(v.Sqrt().Mul(debias).Add(eps))), m, v}
}, nil)
