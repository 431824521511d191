package tensor

import (
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/layout"
)

// Einsum multiplies tensors and sums over the axes that the equation leaves out
// of its result, as in "bij,bjk->bik". It follows NumPy: a repeated letter takes
// a diagonal, "..." stands for broadcast axes, and with no "->" the result has
// the letters that appear once, in alphabetical order. Operands are contracted
// from left to right, each pair by one MatMul.
func Einsum(equation string, operands ...*Tensor) *Tensor {
	u := checkOperands("einsum", operands...)
	terms, result := u.parseEinsum(equation)
	product := terms[0]
	for i := range terms[1:] {
		product = contract(product, terms[i+1], neededLabels(result, terms[i+2:]))
	}
	d := Bool
	for _, t := range operands {
		d = dtype.Promote(d, t.DType())
	}
	return product.sumExcept(result).arrange(result).Cast(d)
}

// A labelled tensor has a distinct label for each axis. Letters label themselves,
// and the axes under an ellipsis are -1, -2, … from the right.
type labelled struct {
	*Tensor
	labels []rune
}

func neededLabels(result []rune, later []labelled) []rune {
	needed := slices.Clone(result)
	for _, term := range later {
		needed = append(needed, term.labels...)
	}
	return needed
}

func (u opCheck) parseEinsum(equation string) (terms []labelled, result []rune) {
	left, right, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	texts := strings.Split(left, ",")
	if len(texts) != len(u.operands) {
		u.fail("%q has %d terms for %d operands", equation, len(texts), len(u.operands))
	}
	var all []rune
	sizes, broadcastAxes := make(map[rune]int), 0
	for i, t := range u.operands {
		unnamed := t.Rank() - len(strings.Replace(texts[i], "...", "", 1))
		labels := u.parseLabels(texts[i], unnamed)
		if len(labels) != t.Rank() {
			u.fail("term %q does not fit %d axes", texts[i], t.Rank())
		}
		for axis, label := range labels {
			size, seen := sizes[label]
			if n := t.Dim(axis); !seen || size == 1 {
				sizes[label] = n
			} else if n != size && n != 1 {
				u.fail("term %q has size %d where another has %d", texts[i], n, size)
			}
		}
		all, broadcastAxes = append(all, labels...), max(broadcastAxes, unnamed)
		terms = append(terms, u.diagonal(labelled{t, labels}))
	}
	for i, term := range terms {
		shape := make([]int, len(term.labels))
		for axis, label := range term.labels {
			shape[axis] = sizes[label]
		}
		terms[i].Tensor = term.broadcast(shape)
	}

	if !explicit {
		right = "..." + string(appearingOnce(all))
	}
	result = u.parseLabels(right, broadcastAxes)
	for i, label := range result {
		if !slices.Contains(all, label) || slices.Contains(result[:i], label) {
			u.fail("the result of %q repeats %q, or has it from nowhere", equation, label)
		}
	}
	return terms, result
}

func appearingOnce(labels []rune) []rune {
	sorted := slices.Sorted(slices.Values(labels))
	return slices.DeleteFunc(slices.Clone(sorted), func(label rune) bool {
		next := slices.Index(sorted, label) + 1
		return label < 0 || next < len(sorted) && sorted[next] == label
	})
}

// parseLabels lets an ellipsis stand for the given number of axes.
func (u opCheck) parseLabels(text string, unnamed int) []rune {
	before, after, ellipsis := strings.Cut(text, "...")
	if strings.ContainsFunc(before+after, func(c rune) bool { return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') }) {
		u.fail("term %q may hold only letters and one ellipsis", text)
	}
	labels := []rune(before)
	for i := unnamed; ellipsis && i > 0; i-- {
		labels = append(labels, rune(-i))
	}
	return append(labels, []rune(after)...)
}

// diagonal merges the axes that share a label.
func (u opCheck) diagonal(x labelled) labelled {
	for second, label := range x.labels {
		first := slices.Index(x.labels, label)
		if first == second {
			continue
		}
		n := x.Dim(first)
		if x.Dim(second) != n {
			u.fail("the axes labelled %q differ in size", label)
		}
		others := slices.DeleteFunc(layout.Axes(x.Rank()), func(axis int) bool { return axis == first || axis == second })
		var labels []rune
		for _, axis := range others {
			labels = append(labels, x.labels[axis])
		}
		square := x.permute(append(others, first, second)).Flatten(-2, -1)
		return u.diagonal(labelled{square.Slice(-1, 0, End, n+1), append(labels, label)})
	}
	return x
}

// only returns the labels that are among others, or that are not.
func only(labels, others []rune, among bool) []rune {
	return slices.DeleteFunc(slices.Clone(labels), func(label rune) bool { return slices.Contains(others, label) != among })
}

func (x labelled) axesOf(labels []rune) []int {
	axes := make([]int, len(labels))
	for i, label := range labels {
		axes[i] = slices.Index(x.labels, label)
	}
	return axes
}

func (x labelled) sizesOf(labels []rune) []int { return layout.Pick(x.shape(), x.axesOf(labels)) }

func (x labelled) arrange(labels []rune) *Tensor { return x.permute(x.axesOf(labels)) }

func (x labelled) sumExcept(needed []rune) labelled {
	dropped := only(x.labels, needed, false)
	if len(dropped) == 0 {
		return x
	}
	return labelled{x.Sum(x.axesOf(dropped)...), only(x.labels, needed, true)}
}

// grouped returns x with one axis for each group of labels.
func (x labelled) grouped(groups ...[]rune) *Tensor {
	shape := make([]int, len(groups))
	for i, group := range groups {
		shape[i] = layout.Size(x.sizesOf(group))
	}
	return x.arrange(slices.Concat(groups...)).reshape(shape)
}

func contract(a, b labelled, needed []rune) labelled {
	a, b = a.sumExcept(slices.Concat(needed, b.labels)), b.sumExcept(slices.Concat(needed, a.labels))
	shared := only(a.labels, b.labels, true)
	batch, summed := only(shared, needed, true), only(shared, needed, false)
	rows, cols := only(a.labels, shared, false), only(b.labels, shared, false)
	product := a.grouped(batch, rows, summed).MatMul(b.grouped(batch, summed, cols))
	return labelled{product.reshape(slices.Concat(a.sizesOf(batch), a.sizesOf(rows), b.sizesOf(cols))), slices.Concat(batch, rows, cols)}
}
