package cpu

import (
	"math"

	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
)

// vectorFor returns the function for an elementwise primitive whose last
// argument is in the given lane.
func vectorFor(k *simd.Kernels, op graph.Op, lane dtype.DType) vector {
	switch lane {
	case dtype.Float32:
		return float32Vector(k, op)
	case dtype.Float64:
		if f := floatFunctions[op]; f != nil {
			return each(f)
		}
		if op == graph.Pow {
			return pairs(math.Pow)
		}
		return anyVector[float64](op)
	}
	switch op {
	case graph.Abs:
		return each(func(x int64) int64 { return max(x, -x) })
	case graph.Pow:
		return pairs(powInt)
	}
	return anyVector[int64](op)
}

var floatFunctions = map[graph.Op]func(float64) float64{
	graph.Abs: math.Abs, graph.Sqrt: math.Sqrt, graph.Exp: math.Exp, graph.Log: math.Log, graph.Log1p: math.Log1p,
	graph.Sin: math.Sin, graph.Cos: math.Cos, graph.Tanh: math.Tanh, graph.Erf: math.Erf,
	graph.Floor: math.Floor, graph.Round: math.RoundToEven,
	graph.Sigmoid: simd.Sigmoid,
	graph.Rsqrt:   func(x float64) float64 { return 1 / math.Sqrt(x) },
}

func float32Vector(k *simd.Kernels, op graph.Op) vector {
	unaries := [graph.NumOps]func(dst, x []float32){
		graph.Neg: k.Neg, graph.Abs: k.Abs, graph.Sqrt: k.Sqrt, graph.Rsqrt: k.Rsqrt, graph.Floor: k.Floor, graph.Round: k.Round,
		graph.Exp: k.Exp, graph.Log: k.Log, graph.Tanh: k.Tanh, graph.Sigmoid: k.Sigmoid, graph.Erf: k.Erf,
	}
	binaries := [graph.NumOps]func(dst, x, y []float32){
		graph.Add: k.Add, graph.Sub: k.Sub, graph.Mul: k.Mul, graph.Div: k.Div, graph.Maximum: k.Maximum, graph.Minimum: k.Minimum,
		graph.Equal: k.Equal, graph.NotEqual: k.NotEqual, graph.Less: k.Less, graph.LessEqual: k.LessEqual,
	}
	if f := unaries[op]; f != nil {
		return unary(f)
	}
	if f := binaries[op]; f != nil {
		return binary(f)
	}
	if f := floatFunctions[op]; f != nil {
		return each(func(x float32) float32 { return float32(f(float64(x))) })
	}
	switch op {
	case graph.Pow:
		return pairs(func(x, y float32) float32 { return float32(math.Pow(float64(x), float64(y))) })
	case graph.Where:
		return where(k.Where)
	}
	return anyVector[float32](op)
}

func where[T lane](f func(dst []T, mask []float32, x, y []T)) vector {
	return func(dst, mask, x, y []byte) {
		f(dtype.View[T](dst), dtype.View[float32](mask), dtype.View[T](x), dtype.View[T](y))
	}
}

func anyVector[T lane](op graph.Op) vector {
	switch op {
	case graph.Neg:
		return each(func(x T) T { return -x })
	case graph.Sign:
		return each(func(x T) T { return T(simd.Truth(x > 0) - simd.Truth(x < 0)) })
	case graph.Equal:
		return pairs(func(x, y T) float32 { return simd.Truth(x == y) })
	case graph.NotEqual:
		return pairs(func(x, y T) float32 { return simd.Truth(x != y) })
	case graph.Less:
		return pairs(func(x, y T) float32 { return simd.Truth(x < y) })
	case graph.LessEqual:
		return pairs(func(x, y T) float32 { return simd.Truth(x <= y) })
	case graph.Where:
		return where(simd.Where[T])
	}
	return binary(func(dst, x, y []T) { arithmetic(op, dst, x, y) })
}

func arithmetic[T number](op graph.Op, dst, x, y []T) {
	x, y = x[:len(dst)], y[:len(dst)]
	switch op {
	case graph.Add:
		for i := range dst {
			dst[i] = x[i] + y[i]
		}
	case graph.Sub:
		for i := range dst {
			dst[i] = x[i] - y[i]
		}
	case graph.Mul:
		for i := range dst {
			dst[i] = x[i] * y[i]
		}
	case graph.Div: // never of integers
		for i := range dst {
			dst[i] = x[i] / y[i]
		}
	case graph.Maximum:
		for i := range dst {
			dst[i] = max(x[i], y[i])
		}
	case graph.Minimum:
		for i := range dst {
			dst[i] = min(x[i], y[i])
		}
	default:
		panic("cpu: no vector function for " + op.String())
	}
}

// powInt truncates negative powers, as PyTorch does.
func powInt(base, exponent int64) int64 {
	if exponent < 0 {
		if base != 1 && base != -1 {
			return 0
		}
		exponent &= 1
	}
	result := int64(1)
	for ; exponent > 0; exponent >>= 1 {
		if exponent&1 == 1 {
			result *= base
		}
		base *= base
	}
	return result
}
