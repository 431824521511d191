// Command pinn solves u″ = -u with u(0) = 0 and u′(0) = 1, whose solution is
// sin, by training a network on the equation alone.
package main

import (
	"fmt"
	"log"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

func main() {
	model := nn.Sequential{nn.NewLinear(1, 32), nn.Tanh, nn.NewLinear(32, 32), nn.Tanh, nn.NewLinear(32, 1)}
	opt := optim.NewAdam(nn.Params(model), optim.AdamConfig{LR: 0.01})
	opt.Schedule = optim.Cosine(0, 1000, 0)
	t := tensor.ArangeStep(tensor.Float32, 0, 4, 0.0625).Unsqueeze(1).RequireGrad()
	for range 1000 {
		// Each output depends on one input, so the gradient of their sum is all their derivatives.
		u := model.Forward(t)
		du := autograd.Grad(u.Sum(), t)[0]
		ddu := autograd.Grad(du.Sum(), t)[0]
		start := u.Index(0, 0).Square().Add(du.Index(0, 0).Sub(1).Square())
		if err := opt.Minimize(ddu.Add(u).Square().Mean().Add(start)); err != nil {
			log.Fatal(err)
		}
	}
	defer nn.Inference(model)()
	fmt.Println("within 0.01 of sin:", model.Forward(t).Sub(t.Sin()).Abs().Max().Less(0.01))
}
