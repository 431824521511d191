// Package autograd differentiates tensors.
//
// There is no tape. A tensor knows how it was made, and its derivatives are
// built from ordinary operations on that graph, so they are lazy, fuse with the
// rest of a step, and can be differentiated again.
//
// Derivatives are taken with respect to the current value of a trainable
// [tensor.Variable], the result of [tensor.Tensor.RequireGrad], or anything
// computed from either. Any other tensor may have lost its history, so asking for
// it panics with a [*tensor.Error] and never gives a silent zero.
package autograd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/eval"
	"github.com/scree-ml/scree/tensor"
)

// Grad returns the gradient of y, which has one element, with respect to each of
// wrt. It is zero for a tensor that y does not depend on, but for a variable's
// value that is a mistake, and Grad panics with its name.
func Grad(y *tensor.Tensor, wrt ...*tensor.Tensor) []*tensor.Tensor {
	grads := gradients("grad", y, wrt)
	if names := unreached(wrt, grads); names != nil {
		misuse("grad", []*tensor.Tensor{y}, "%v", &UnreachedError{names})
	}
	return orZeros(grads, wrt)
}

// ParamGrads returns the gradient of loss, which has one element, for each of
// the parameters, or nil for a frozen one. If the loss does not reach a
// trainable one, the error is an [*UnreachedError].
func ParamGrads(loss *tensor.Tensor, params []*tensor.Variable) ([]*tensor.Tensor, error) {
	var wrt []*tensor.Tensor
	for _, p := range params {
		if p.Trainable() {
			wrt = append(wrt, p.Value())
		}
	}
	found := gradients("grad", loss, wrt)
	if names := unreached(wrt, found); names != nil {
		return nil, &UnreachedError{names}
	}
	grads := make([]*tensor.Tensor, len(params))
	for i, p := range params {
		if p.Trainable() {
			grads[i], found = found[0], found[1:]
		}
	}
	return grads, nil
}

// An UnreachedError lists trainable parameters that a loss does not depend on.
type UnreachedError struct{ Names []string }

// Error names the parameters.
func (e *UnreachedError) Error() string {
	return fmt.Sprintf("the loss does not depend on the current value of %s; freeze what is unused, "+
		"and build the loss anew after each update", strings.Join(e.Names, ", "))
}

// ValueAndGrad returns f(xs...), which has one element, and its gradient with
// respect to each of xs. They may be any float tensors. Calls can be nested.
func ValueAndGrad(f func(xs ...*tensor.Tensor) *tensor.Tensor, xs ...*tensor.Tensor) (*tensor.Tensor, []*tensor.Tensor) {
	watched := make([]*tensor.Tensor, len(xs))
	for i, x := range xs {
		watched[i] = x.RequireGrad()
		defer node(watched[i]).Retire() // so that a loop of calls keeps no history
	}
	y := f(watched...)
	return y, Grad(y, watched...)
}

// VJP returns, for each of wrt, the sum over ys of cotangent · ∂y/∂wrt. Each
// cotangent has the shape of its y.
func VJP(ys, cotangents, wrt []*tensor.Tensor) []*tensor.Tensor {
	return orZeros(reverse(ys, matched("vjp", ys, cotangents), differentiable("vjp", wrt)), wrt)
}

// JVP returns, for each of ys, its derivative as wrt move along the tangents.
// Each tangent has the shape of its wrt.
func JVP(ys, wrt, tangents []*tensor.Tensor) []*tensor.Tensor {
	return orZeros(forward(present("jvp", ys), differentiable("jvp", wrt), matched("jvp", wrt, tangents)), ys)
}

func gradients(op string, y *tensor.Tensor, wrt []*tensor.Tensor) []*tensor.Tensor {
	ys := present(op, []*tensor.Tensor{y})
	if y.Size() != 1 || !y.DType().IsFloat() {
		misuse(op, ys, "needs one element of a float type; sum it, or use VJP")
	}
	return reverse(ys, []*tensor.Tensor{tensor.OnesLike(y)}, differentiable(op, wrt))
}

func unreached(wrt, grads []*tensor.Tensor) (names []string) {
	for i, x := range wrt {
		if v := eval.VariableOf(node(x)); v != nil && grads[i] == nil {
			names = append(names, v.Name())
		}
	}
	return names
}

func orZeros(derivatives, like []*tensor.Tensor) []*tensor.Tensor {
	for i, d := range derivatives {
		if d == nil {
			derivatives[i] = tensor.ZerosLike(like[i])
		}
	}
	return derivatives
}

func misuse(op string, operands []*tensor.Tensor, format string, args ...any) {
	err := &tensor.Error{Op: op, Reason: fmt.Sprintf(format, args...)}
	for _, t := range operands {
		err.Shapes = append(err.Shapes, t.Shape())
	}
	panic(err)
}

func present(op string, tensors []*tensor.Tensor) []*tensor.Tensor {
	if slices.Contains(tensors, nil) {
		misuse(op, nil, "an operand is nil")
	}
	return tensors
}

func differentiable(op string, wrt []*tensor.Tensor) []*tensor.Tensor {
	for _, x := range present(op, wrt) {
		if node(x).ReachesOrigin() {
			continue
		}
		if v := eval.VariableOf(node(x)); v != nil {
			misuse(op, []*tensor.Tensor{x}, "%s is frozen, or has been updated since this value was taken", v.Name())
		}
		misuse(op, []*tensor.Tensor{x}, "gradients are not kept for this tensor; call RequireGrad on it before using it")
	}
	return wrt
}

// matched returns the directions, cast to the types of the tensors that they go with.
func matched(op string, tensors, directions []*tensor.Tensor) []*tensor.Tensor {
	if len(present(op, tensors)) != len(present(op, directions)) {
		misuse(op, tensors, "%d tensors have %d directions", len(tensors), len(directions))
	}
	cast := make([]*tensor.Tensor, len(tensors))
	for i, t := range tensors {
		if !slices.Equal(t.Shape(), directions[i].Shape()) {
			misuse(op, []*tensor.Tensor{t, directions[i]}, "a tensor and its direction differ in shape")
		}
		cast[i] = directions[i].CastLike(t)
	}
	return cast
}

func node(t *tensor.Tensor) *graph.Node { return (*graph.Node)(t) }

func nodes(tensors []*tensor.Tensor) []*graph.Node { return graph.Recast[graph.Node](tensors) }

func tensors(nodes []*graph.Node) []*tensor.Tensor { return graph.Recast[tensor.Tensor](nodes) }
