package tensor

import (
	"fmt"
	"slices"
	"strings"
)

// An Error is what a misused operation panics with.
type Error struct {
	Op     string  // the operation, as in "matmul"
	Shapes [][]int // of its operands
	Reason string
}

// Error describes the misuse in one line.
func (e *Error) Error() string {
	separator := ", "
	if e.Op == "matmul" {
		separator = " × "
	}
	shapes := make([]string, len(e.Shapes))
	for i, shape := range e.Shapes {
		shapes[i] = fmt.Sprint(shape)
	}
	if len(shapes) == 0 {
		return e.Op + ": " + e.Reason
	}
	return e.Op + ": " + strings.Join(shapes, separator) + ": " + e.Reason
}

// Catch calls f, and returns the [*Error] that it panics with, if any.
func Catch(f func()) (err error) {
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case *Error:
			err = recovered
		default:
			panic(recovered)
		}
	}()
	f()
	return nil
}

// An opCheck is an operation and its operands, which its errors name.
type opCheck struct {
	op       string
	operands []*Tensor
}

// checkOperands refuses nil operands, and starts the further checks.
func checkOperands(op string, operands ...*Tensor) opCheck {
	if slices.Contains(operands, nil) {
		panic(&Error{Op: op, Reason: "an operand is nil"})
	}
	return opCheck{op, operands}
}

func (u opCheck) fail(format string, args ...any) {
	err := &Error{Op: u.op, Reason: fmt.Sprintf(format, args...)}
	for _, t := range u.operands {
		err.Shapes = append(err.Shapes, t.Shape())
	}
	panic(err)
}

// axisOf returns axis counted from the front, among rank axes.
func (u opCheck) axisOf(axis, rank int) int {
	if axis < -rank || axis >= rank {
		u.fail("axis %d is out of range for %d axes", axis, rank)
	}
	return (axis + rank) % rank
}

// checkShape returns a copy of a shape that the user gave.
func (u opCheck) checkShape(shape []int) []int {
	if slices.ContainsFunc(shape, func(n int) bool { return n < 0 }) {
		u.fail("shape %v has a negative size", slices.Clone(shape))
	}
	return slices.Clone(shape)
}

func (t *Tensor) axis(op string, axis int) int { return checkOperands(op, t).axisOf(axis, t.Rank()) }

// axes returns distinct axes counted from the front, in the order given.
func (t *Tensor) axes(op string, axes []int) []int {
	resolved := make([]int, len(axes))
	for i, axis := range axes {
		resolved[i] = t.axis(op, axis)
		if slices.Contains(resolved[:i], resolved[i]) {
			checkOperands(op, t).fail("axis %d is given twice", resolved[i])
		}
	}
	return resolved
}

func (t *Tensor) needFloat(op string) {
	if u := checkOperands(op, t); !t.DType().IsFloat() {
		u.fail("needs a float type, not %v", t.DType())
	}
}

func (t *Tensor) needBool(u opCheck) {
	if t.DType() != Bool {
		u.fail("the mask must be bool, not %v", t.DType())
	}
}

// asIndex returns an integer tensor as Int64.
func (t *Tensor) asIndex(u opCheck) *Tensor {
	if t.DType().IsFloat() || t.DType() == Bool {
		u.fail("indices must be integers, not %v", t.DType())
	}
	return t.Cast(Int64)
}
