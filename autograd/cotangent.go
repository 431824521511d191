package autograd

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/tensor"
)

// A cotangent adds up what the uses of a tensor pass back. A use of only some
// elements costs only as much as the slice, not a tensor of zeros around them.
type cotangent struct {
	of    *tensor.Tensor
	sum   *tensor.Tensor
	parts []part
}

// A part is the cotangent of a Slice.
type part struct {
	slice link
	grad  *tensor.Tensor
}

func (p part) axis() int  { return p.slice.Ints()[0] }
func (p part) start() int { return p.slice.Ints()[1] }
func (p part) step() int  { return p.slice.Ints()[2] }

func (c *cotangent) add(g *tensor.Tensor) { c.sum = plus(c.sum, g) }

func (c *cotangent) addSlice(slice link, g *tensor.Tensor) { c.parts = append(c.parts, part{slice, g}) }

func (c *cotangent) addScattered(axis int, index, g *tensor.Tensor) {
	c.sum = c.base().ScatterAdd(axis, index, g)
}

func (c *cotangent) base() *tensor.Tensor {
	if c.sum == nil {
		return tensor.ZerosLike(c.of)
	}
	return c.sum
}

// total returns the sum, or nil if nothing was added.
func (c *cotangent) total() *tensor.Tensor {
	if c == nil {
		return nil
	}
	if whole := c.joined(); whole != nil {
		c.add(whole)
		c.parts = nil
	}
	for _, p := range c.parts {
		grad := p.grad
		if c.sum != nil {
			grad = grad.Add(p.slice.with(c.sum))
		}
		c.sum = primitive(graph.SetSlice, p.slice.Ints(), c.base(), grad)
	}
	c.parts = nil
	return c.sum
}

// joined returns the parts as one tensor if they cover it exactly, as the parts of a
// split or a flip do.
func (c *cotangent) joined() *tensor.Tensor {
	if len(c.parts) == 0 {
		return nil
	}
	axis := c.parts[0].axis()
	if p := c.parts[0]; len(c.parts) == 1 && p.step() == -1 && p.grad.Dim(axis) == c.of.Dim(axis) {
		return p.grad.Flip(axis)
	}
	var grads []*tensor.Tensor
	end := 0
	for _, p := range slices.SortedStableFunc(slices.Values(c.parts), func(a, b part) int { return a.start() - b.start() }) {
		if p.axis() != axis || p.step() != 1 || p.start() != end {
			return nil
		}
		grads, end = append(grads, p.grad), end+p.grad.Dim(axis)
	}
	if end != c.of.Dim(axis) {
		return nil
	}
	return tensor.Cat(axis, grads...)
}
