package tensor

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// NumPy's defaults.
const (
	abbreviateAbove = 1000
	edgeItems       = 3
	lineWidth       = 75
	maxDigits       = 8
)

// String evaluates t and formats it as NumPy does, with only the edges of a
// tensor of more than 1000 elements. If evaluation fails, it gives the error.
func (t *Tensor) String() string {
	if t == nil {
		return "<nil>"
	}
	if err := Eval(t); err != nil {
		return fmt.Sprintf("<%v %v: %v>", t.DType(), t.shape(), err)
	}
	if t.Size() == 0 {
		return "[]"
	}
	p := printer{cut: make([]bool, t.Rank())}
	edges := t.Clone().Detach()
	for axis, n := range t.shape() {
		p.cut[axis] = t.Size() > abbreviateAbove && n > 2*edgeItems
		if p.cut[axis] {
			edges = Cat(axis, edges.Narrow(axis, 0, edgeItems), edges.Narrow(axis, -edgeItems, edgeItems))
		}
	}
	var err error
	if p.cells, err = edges.cells(); err != nil {
		return fmt.Sprintf("<%v %v: %v>", t.DType(), t.shape(), err)
	}
	p.shape = edges.shape()
	if t.Rank() == 0 {
		return p.cells[0]
	}
	p.block(0)
	return p.String()
}

// cells returns the elements as text of equal width.
func (t *Tensor) cells() ([]string, error) {
	if t.DType().IsFloat() {
		values, err := ToSlice[float64](t)
		bits := max(8*t.DType().Size(), 32)
		if err == nil && t.Rank() == 0 {
			return []string{formatScalar(values[0], bits)}, nil
		}
		return alignRight(formatFloats(values, bits), 0), err
	}
	values, err := ToSlice[int64](t)
	cells := make([]string, len(values))
	for i, v := range values {
		cells[i] = strconv.FormatInt(v, 10)
		if t.DType() == Bool {
			cells[i] = strconv.FormatBool(v != 0)
		}
	}
	return alignRight(cells, 0), err
}

func alignRight(cells []string, width int) []string {
	for _, cell := range cells {
		width = max(width, len(cell))
	}
	for i, cell := range cells {
		cells[i] = strings.Repeat(" ", width-len(cell)) + cell
	}
	return cells
}

func formatNonFinite(v float64) (text string, ok bool) {
	switch {
	case math.IsNaN(v):
		return "nan", true
	case math.IsInf(v, 1):
		return "inf", true
	case math.IsInf(v, -1):
		return "-inf", true
	}
	return "", false
}

func formatScalar(v float64, bits int) string {
	if text, ok := formatNonFinite(v); ok {
		return text
	}
	if size := math.Abs(v); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(v, 'e', -1, bits)
	}
	whole, fraction, _ := strings.Cut(strconv.FormatFloat(v, 'f', -1, bits), ".")
	return whole + "." + max(fraction, "0")
}

// formatFloats lines up the decimal points, and uses exponents for all values
// or for none.
func formatFloats(values []float64, bits int) []string {
	smallest, largest := math.Inf(1), 0.0
	for _, v := range values {
		if size := math.Abs(v); size > 0 && size < math.Inf(1) {
			smallest, largest = min(smallest, size), max(largest, size)
		}
	}
	verb, padding := byte('f'), " "
	if largest >= 1e8 || smallest < 1e-4 || largest/smallest > 1000 {
		verb, padding = 'e', "0"
	}
	split := func(v float64, digits int) (whole, fraction, exponent string) {
		number, exponent, _ := strings.Cut(strconv.FormatFloat(v, verb, digits, bits), "e")
		whole, fraction, _ = strings.Cut(number, ".")
		return whole, strings.TrimRight(fraction, "0"), exponent
	}
	parts, digits := make([][3]string, len(values)), 0
	for i, v := range values {
		whole, fraction, exponent := split(v, -1)
		if len(fraction) > maxDigits {
			whole, fraction, exponent = split(v, maxDigits)
		}
		parts[i], digits = [3]string{whole, fraction, exponent}, max(digits, len(fraction))
	}
	cells := make([]string, len(values))
	for i, part := range parts {
		cells[i] = part[0] + "." + part[1] + strings.Repeat(padding, digits-len(part[1]))
		if verb == 'e' {
			cells[i] += "e" + part[2]
		}
		if text, ok := formatNonFinite(values[i]); ok {
			cells[i] = text
		}
	}
	return cells
}

type printer struct {
	strings.Builder
	cells []string // still to print
	shape []int
	cut   []bool // for each axis: its middle is left out
}

func (p *printer) block(axis int) {
	rank, indent := len(p.shape), strings.Repeat(" ", axis+1)
	column := len(indent)
	separate := func(next string) {
		switch {
		case axis < rank-1:
			p.WriteString(strings.Repeat("\n", rank-1-axis) + indent)
		case column+1+len(next) > lineWidth-rank:
			p.WriteString("\n" + indent)
			column = len(indent)
		default:
			p.WriteByte(' ')
			column++
		}
	}
	p.WriteByte('[')
	for i := range p.shape[axis] {
		if p.cut[axis] && i == edgeItems {
			separate("...")
			p.WriteString("...")
			column += len("...")
		}
		if i > 0 {
			separate(p.cells[0])
		}
		if axis < rank-1 {
			p.block(axis + 1)
			continue
		}
		p.WriteString(p.cells[0])
		column, p.cells = column+len(p.cells[0]), p.cells[1:]
	}
	p.WriteByte(']')
}
