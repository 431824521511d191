// Package optim updates parameters from the gradients of a loss.
//
// [Optimizer.Minimize] evaluates the forward pass, the backward pass and the
// update as one cached plan. An algorithm is a [Rule]: a few tensor operations,
// which fuse into one pass over memory.
package optim

import (
	"errors"
	"fmt"
	"math"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/tensor"
)

// A Group is some parameters and the rule that updates them.
type Group struct {
	Params []*tensor.Variable
	Rule   Rule
}

// An Optimizer updates the trainable parameters of its groups. It serves one goroutine.
type Optimizer struct {
	// Schedule sets each update's learning rate; nil keeps it constant.
	Schedule Schedule
	// ClipNorm, if positive, scales the gradients down to at most that global
	// norm. With +Inf the norm is only measured.
	ClipNorm float64

	params []*tensor.Variable
	slots  []*slot // for each parameter
	steps  int
	weight float64 // of the losses accumulated so far
	norm   *tensor.Tensor
}

type slot struct {
	rule  Rule
	state map[string]*tensor.Variable
	sum   *tensor.Variable // of weighted gradients
}

// New returns an optimizer of the groups.
func New(groups ...Group) *Optimizer {
	o := new(Optimizer)
	for _, group := range groups {
		for _, p := range group.Params {
			o.params = append(o.params, p)
			o.slots = append(o.slots, &slot{rule: group.Rule, state: make(map[string]*tensor.Variable)})
		}
	}
	return o
}

// Steps returns how many updates have been made.
func (o *Optimizer) Steps() int { return o.steps }

// GradNorm returns the global norm of the last update's gradients before
// clipping, or nil if ClipNorm did not ask for it.
func (o *Optimizer) GradNorm() *tensor.Tensor { return o.norm }

// Minimize makes one update against loss, and evaluates loss and outputs from
// the parameters as they were. If the loss does not reach a trainable parameter,
// the error is an [*autograd.UnreachedError].
func (o *Optimizer) Minimize(loss *tensor.Tensor, outputs ...*tensor.Tensor) error {
	if o.weight > 0 {
		return errors.New("minimize: gradients have been accumulated; call Step first")
	}
	grads, err := autograd.ParamGrads(loss, o.params)
	if err != nil {
		return err
	}
	return o.update(grads, 1, append([]*tensor.Tensor{loss}, outputs...))
}

// Accumulate evaluates loss and outputs, and keeps the gradient for Step, which
// descends the weighted mean of the losses. With each mean loss weighted by its
// number of examples, that equals one large batch.
func (o *Optimizer) Accumulate(loss *tensor.Tensor, weight float64, outputs ...*tensor.Tensor) error {
	if !(weight > 0) || math.IsInf(weight, 1) {
		return fmt.Errorf("accumulate: weight %v is not a positive number", weight)
	}
	grads, err := autograd.ParamGrads(loss.Mul(weight), o.params)
	if err != nil {
		return err
	}
	var sums []tensor.Assignment
	for i, grad := range grads {
		s := o.slots[i]
		switch {
		case grad == nil:
			s.sum = nil
			continue
		case s.sum == nil:
			s.sum = tensor.NewState(tensor.ZerosLike(grad.FullPrecision()))
		case o.weight > 0:
			grad = s.sum.Value().Add(grad)
		}
		sums = append(sums, s.sum.Assign(grad))
	}
	if err := tensor.Commit(sums, append([]*tensor.Tensor{loss}, outputs...)...); err != nil {
		return err
	}
	o.weight += weight
	return nil
}

// Step makes one update from the gradients that Accumulate has kept.
func (o *Optimizer) Step() error {
	if o.weight == 0 {
		return errors.New("step: no gradients have been accumulated")
	}
	grads := make([]*tensor.Tensor, len(o.params))
	for i, s := range o.slots {
		if s.sum != nil && o.params[i].Trainable() {
			grads[i] = s.sum.Value()
		}
	}
	factor := 1 / o.weight
	o.weight = 0
	return o.update(grads, factor, nil)
}

// update descends factor·grads. The factor joins the clipping in one scalar, so
// neither costs a pass over the gradients.
func (o *Optimizer) update(grads []*tensor.Tensor, factor float64, outputs []*tensor.Tensor) error {
	var squares []*tensor.Tensor
	for _, grad := range grads {
		if grad != nil && o.ClipNorm > 0 {
			squares = append(squares, grad.FullPrecision().Square().Sum())
		}
	}
	scale := tensor.Scalar(factor)
	var norm *tensor.Tensor
	if squares != nil {
		norm = tensor.Stack(0, squares...).Sum().Sqrt().Mul(factor)
		outputs = append(outputs, norm)
		if !math.IsInf(o.ClipNorm, 1) {
			scale = scale.Mul(norm.Add(1e-6).Reciprocal().Mul(o.ClipNorm).Minimum(1))
		}
	}

	var assignments []tensor.Assignment
	for i, grad := range grads {
		if grad == nil {
			continue
		}
		u := &Update{optimizer: o, slot: o.slots[i], param: o.params[i], grad: grad.FullPrecision(), scale: scale}
		next := u.slot.rule.Update(u)
		assignments = append(append(assignments, u.assignments...), u.param.Assign(next))
	}
	if assignments == nil {
		return errors.New("there are no trainable parameters")
	}
	if err := tensor.Commit(assignments, outputs...); err != nil {
		return err
	}
	o.steps, o.norm = o.steps+1, norm
	return nil
}
