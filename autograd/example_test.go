package autograd_test

import (
	"fmt"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/tensor"
)

func ExampleGrad() {
	x := tensor.FromSlice([]float32{1, 2, 3}).RequireGrad()
	first := autograd.Grad(x.Pow(3).Sum(), x)[0]
	second := autograd.Grad(first.Sum(), x)[0]
	fmt.Println(first, second)
	// Output: [ 3. 12. 27.] [ 6. 12. 18.]
}

func ExampleValueAndGrad() {
	area := func(sides ...*tensor.Tensor) *tensor.Tensor { return sides[0].Mul(sides[1]) }
	fmt.Println(autograd.ValueAndGrad(area, tensor.Scalar(3.0), tensor.Scalar(4.0)))
	// Output: 12.0 [4.0 3.0]
}

// A Hessian-vector product is the derivative of the gradient along the vector.
func ExampleJVP() {
	x := []*tensor.Tensor{tensor.FromSlice([]float32{1, 2}).RequireGrad()}
	v := []*tensor.Tensor{tensor.FromSlice([]float32{1, 0})}
	y := x[0].Sum().Square()
	fmt.Println(autograd.JVP(autograd.Grad(y, x...), x, v)[0])
	// Output: [2. 2.]
}

// The straight-through estimator rounds, and passes gradients as if it had not.
func ExampleFunction() {
	round := autograd.Function{
		Forward:  func(in ...*tensor.Tensor) *tensor.Tensor { return in[0].Round() },
		Backward: func(_ []*tensor.Tensor, _, grad *tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{grad} },
	}
	x := tensor.Scalar(2.7).RequireGrad()
	y := round.Apply(x).Square()
	fmt.Println(y, autograd.Grad(y, x)[0])
	// Output: 9.0 6.0
}

func ExampleRecompute() {
	x := tensor.Scalar(0.0).RequireGrad()
	y := autograd.Recompute(func() *tensor.Tensor { return x.Sin().Exp() })
	fmt.Println(autograd.Grad(y, x)[0])
	// Output: 1.0
}

// Per-example gradients: each row of x gets its own gradient of the shared weight.
func ExampleVMap() {
	w := tensor.NewVariable(tensor.FromSlice([]float32{1, 2}))
	x := tensor.FromSlice([]float32{1, 0, 1, 1, 0, 3}, 3, 2)
	grads := autograd.VMap(func(example ...*tensor.Tensor) []*tensor.Tensor {
		return autograd.Grad(example[0].MatMul(w).Square(), w.Value())
	}, x)
	fmt.Println(tensor.ToSlice[float32](grads[0]))
	// Output: [2 0 6 6 0 36] <nil>
}
