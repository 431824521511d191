package tensor

import "gonum.org/v1/gonum/mat"

// FromMatrix returns a Float64 copy of m.
func FromMatrix(m mat.Matrix) *Tensor {
	rows, cols := m.Dims()
	values := make([]float64, 0, rows*cols)
	for i := range rows {
		for j := range cols {
			values = append(values, m.At(i, j))
		}
	}
	return FromSlice(values, rows, cols)
}

// ToMatrix evaluates t and returns a copy as a gonum matrix. It panics unless t
// has two axes, neither of them empty, which gonum does not allow.
func (t *Tensor) ToMatrix() (*mat.Dense, error) {
	if u := checkOperands("to-matrix", t); t.Rank() != 2 || t.Size() == 0 {
		u.fail("needs two axes and at least one element")
	}
	values, err := ToSlice[float64](t)
	if err != nil {
		return nil, err
	}
	return mat.NewDense(t.Dim(0), t.Dim(1), values), nil
}
