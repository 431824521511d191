package kernels

import (
	"fmt"
	"strings"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

// Strided reports whether a generated kernel takes o as a View, which is its
// address and its layout. It takes any other operand as just its address.
func Strided(o plan.Operand) bool { return !o.IsDense() && !o.IsUniform() }

// Map returns the source of the kernel "map": its parameters are the count, the
// inputs and the outputs.
func Map(in, out []plan.Operand, p plan.Program) string {
	body := compute(in, p)
	for i, o := range out {
		body = append(body, fmt.Sprintf("out%d[i] = As<%s>::of(v%d);", i, typeNames[o.DType], p.Results[i]))
	}
	operands := append(parameters("in", in), parameters("out", out)...)
	return Source("map.cu", Macro("OPERANDS", strings.Join(operands, ", ")), Macro("BODY", body...))
}

// Reduce returns the source of the kernel "reduce", which stores type out.
func Reduce(op graph.Op, in []plan.Operand, p plan.Program, out dtype.DType) string {
	lowest, highest := "(-0x7fffffffffffffffll - 1)", "0x7fffffffffffffffll"
	if out.IsFloat() {
		lowest, highest = "NEGATIVE_INF", "-NEGATIVE_INF"
	}
	combine, neutral := "add", "0"
	switch op {
	case graph.Max:
		combine, neutral = "maximum", lowest
	case graph.Min:
		combine, neutral = "minimum", highest
	}
	body := append(compute(in, p), fmt.Sprintf("auto value = v%d;", p.Results[0]))
	return Source("reduce.cu", Type("Sum", dtype.Accumulator(out)), Type("Out", out), Macro("COMBINE", combine), Macro("NEUTRAL", neutral),
		Macro("OPERANDS", strings.Join(parameters("in", in), ", ")), Macro("BODY", body...))
}

func parameters(prefix string, operands []plan.Operand) (list []string) {
	for i, o := range operands {
		form := "%s* %s%d"
		switch {
		case Strided(o):
			form = "View<%s> %s%d"
		case !o.IsDense():
			form = "Uniform<%s> %s%d"
		}
		list = append(list, fmt.Sprintf(form, typeNames[o.DType], prefix, i))
	}
	return list
}

// compute returns statements that define each value of the program at index i.
// Each is rounded to its dtype, so fusing changes no bits.
func compute(in []plan.Operand, p plan.Program) (lines []string) {
	var types []dtype.DType
	for i, o := range in {
		lines, types = append(lines, fmt.Sprintf("auto v%d = widen(in%d[i]);", i, i)), append(types, o.DType)
	}
	for _, instr := range p.Instrs {
		args := make([]any, len(instr.Args))
		for i, arg := range instr.Args {
			args[i] = fmt.Sprint("v", arg)
		}
		value := fmt.Sprintf(expression(instr.Op, types[instr.Args[len(args)-1]]), args...)
		lines = append(lines, fmt.Sprintf("auto v%d = widen(As<%s>::of(%s));", len(types), typeNames[instr.DType], value))
		types = append(types, instr.DType)
	}
	return lines
}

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
