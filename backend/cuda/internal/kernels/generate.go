package kernels

import (
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A routine is an elementwise program with its operands. Each output stores the
// result of the same number, and the last result is also returned to the kernel.
type routine struct {
	plan.Program
	in, out []operand
	// given says that the kernel supplies the program's first input, as floats.
	given bool
}

var identity = plan.Program{Results: []int{0}}

// minVectorized keeps small steps to few sources.
const minVectorized = 256

// vector returns how many elements a thread should take at a time, from runs of the given length.
func (r routine) vector(run int) int {
	if n := r.fullVector(); run%n == 0 && r.in[0].Size() >= minVectorized {
		return n
	}
	return 1
}

// fullVector returns the 4 or 8 elements that fill an access of the widest output or, if there is none, input.
func (r routine) fullVector() int {
	operands := r.out
	if len(operands) == 0 {
		operands = r.in
	}
	if slices.ContainsFunc(operands, func(o operand) bool { return o.DType.Size() > 2 }) {
		return perAccess(dtype.Float32)
	}
	return perAccess(dtype.BFloat16)
}

// formOf names the struct of operands.cu that reaches o by vectors of n elements.
func formOf(o operand, n int) string {
	o.Layout = o.Collapse()
	switch {
	case o.IsDense() && o.Offset%n == 0:
		return "Dense"
	case o.IsUniform():
		return "Uniform"
	case inVectors(o, n):
		return "Adjacent"
	case lastOf(o.Strides) == 0 && lastOf(o.Shape)%n == 0:
		return "Repeated"
	}
	return "Scattered"
}

// generate returns the source of Operands, Inputs, load_inputs and compute for vectors
// of n elements, and the parameters that make up an Operands.
func (b *builder) generate(r routine, n int) (source string, params []any) {
	var fields, inputs, loads, results, stores string
	for i, o := range slices.Concat(r.in, r.out) {
		form := formOf(o, n)
		fields += fmt.Sprintf(" %s<%s, VECTOR> x%d;", form, typeNames[o.DType], i)
		if form == "Dense" || form == "Uniform" {
			params = append(params, o)
		} else {
			params = append(params, b.view(o))
		}
	}
	for i, o := range r.in {
		inputs += fmt.Sprintf(" Vector<%s, VECTOR> x%d;", typeNames[o.DType], i)
		loads += fmt.Sprintf("o.x%d.get(i), ", i)
	}
	body, types := r.statements(b.gpu.BFloat16 && r.storesOnly(dtype.BFloat16))
	for i, value := range r.Results {
		results += fmt.Sprintf("  Vector<decltype(widen(%s{})), VECTOR> r%d;\n", typeNames[types[value]], i)
		body += fmt.Sprintf("    r%d.at[j] = v%d;\n", i, value)
	}
	for i := range r.out {
		stores += fmt.Sprintf("  o.x%d.set(i, r%d);\n", len(r.in)+i, i)
	}
	return fmt.Sprintf(`%s
struct Operands {%s };
struct Inputs {%s };
DEVICE Inputs load_inputs(const Operands& o, i64 i) { return {%s}; }
DEVICE auto compute(const Operands& o, const Inputs& in, i64 i, const Vector<float, VECTOR>& given = {}) {
%s  EACH_OF(VECTOR, j) {
%s  }
%s  return r%d;
}`, macro("VECTOR", n), fields, inputs, loads, results, body, stores, len(r.Results)-1), params
}

func (r routine) storesOnly(d dtype.DType) bool {
	return len(r.out) > 0 && !slices.ContainsFunc(r.out, func(o operand) bool { return o.DType != d })
}

// statements define each value of the program for element j, and give their types.
// Each is rounded to its dtype, so fusing changes no bits, unless functions may be approximate.
func (r routine) statements(approximate bool) (body string, types []dtype.DType) {
	define := func(d dtype.DType, value string) {
		body, types = body+fmt.Sprintf("    auto v%d = widen(%s);\n", len(types), value), append(types, d)
	}
	if r.given {
		define(dtype.Float32, "given.at[j]")
	}
	for i, o := range r.in {
		define(o.DType, fmt.Sprintf("in.x%d.at[j]", i))
	}
	for _, instr := range r.Instrs {
		args := make([]any, len(instr.Args))
		for i, arg := range instr.Args {
			args[i] = fmt.Sprint("v", arg)
		}
		form := expression(instr.Op, types[lastOf(instr.Args)])
		if fast, ok := approximations[instr.Op]; ok && approximate && instr.DType == dtype.Float32 {
			form = fast
		}
		define(instr.DType, fmt.Sprintf("As<%s>::of(%s)", typeNames[instr.DType], fmt.Sprintf(form, args...)))
	}
	return body, types
}

// approximations keep activation functions from being bound by arithmetic. They err by less than bfloat16's rounding.
var approximations = map[graph.Op]string{graph.Tanh: "fast_tanh(%s)", graph.Sigmoid: "fast_reciprocal(1 + exponential<bf16>(-%s))"}

var operators = map[graph.Op]string{
	graph.Cast: "%s", graph.Neg: "-%s", graph.Sign: "(%[1]s > 0) - (%[1]s < 0)",
	graph.Add: "%s + %s", graph.Sub: "%s - %s", graph.Mul: "%s * %s", graph.Div: "%s / %s",
	graph.Maximum: "maximum(%s, %s)", graph.Minimum: "minimum(%s, %s)",
	graph.Equal: "%s == %s", graph.NotEqual: "%s != %s", graph.Less: "%s < %s", graph.LessEqual: "%s <= %s",
	graph.Where: "%s ? %s : %s",
}

// integerOperators are unsigned where overflow would be undefined.
var integerOperators = map[graph.Op]string{
	graph.Neg: "-(u64)%s", graph.Abs: "%[1]s < 0 ? -(u64)%[1]s : (u64)%[1]s", graph.Pow: "integer_power(%s, %s)",
	graph.Add: "(u64)%s + (u64)%s", graph.Sub: "(u64)%s - (u64)%s", graph.Mul: "(u64)%s * (u64)%s",
}

// functions are C's for double; @ is where the suffix for float goes.
var functions = map[graph.Op]string{
	graph.Abs: "fabs@(%s)", graph.Sqrt: "sqrt@(%s)", graph.Rsqrt: "1 / sqrt@(%s)", graph.Exp: "exp@(%s)", graph.Log: "log@(%s)",
	graph.Log1p: "log1p@(%s)", graph.Sin: "sin@(%s)", graph.Cos: "cos@(%s)", graph.Tanh: "tanh@(%s)", graph.Erf: "erf@(%s)",
	graph.Floor: "floor@(%s)", graph.Round: "rint@(%s)", graph.Pow: "pow@(%s, %s)", graph.Sigmoid: "1 / (1 + exp@(-%s))",
}

func expression(op graph.Op, operand dtype.DType) string {
	if form, ok := integerOperators[op]; ok && !operand.IsFloat() {
		return form
	}
	if form, ok := operators[op]; ok {
		return form
	}
	if operand == dtype.Float64 {
		return strings.Replace(functions[op], "@", "", 1)
	}
	return strings.Replace(functions[op], "@", "f", 1)
}
