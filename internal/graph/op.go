// Package graph holds the primitives, the nodes that apply them, and the
// inference of each node's shape and dtype.
//
// Constructors here trust their arguments: package tensor checks what users
// pass, broadcasts and promotes.
package graph

// An Op is a primitive. Comments give the inputs, then the node's Ints.
type Op uint8

// The primitives.
const (
	Data     Op = iota // elements held from the start, or one version of a variable
	Constant           // a scalar; no part of a plan's key
	Iota               // 0, 1, 2, … as int64
	Uniform            // (key): floats in [0, 1), or int64s in [0, 2⁶³)

	// Views copy nothing.

	Reshape   // (x)
	Permute   // (x; order…)
	Broadcast // (x)
	Slice     // (x; axis, start, step)
	Windows   // (x; axis, size, step, dilation)
	Detach    // (x): gradients stop here
	Watch     // (x): gradients can be taken with respect to this node
	Custom    // (y, x…): y, with the Payload's derivative with respect to each x
	Unshared  // (x): work on it is never merged with the same work on x
	Recompute // (y; first node ID): y, whose graph the reverse pass builds again

	// Elementwise operations take inputs of one shape.

	Copy // (x): dense
	Cast
	Neg
	Abs
	Sign
	Sqrt
	Rsqrt
	Exp
	Log
	Log1p
	Sin
	Cos
	Tanh
	Erf
	Floor
	Round
	Add
	Sub
	Mul
	Div
	Pow
	Maximum
	Minimum
	Equal
	NotEqual
	Less
	LessEqual
	Where // (condition, x, y)

	// Reductions keep their axes, with size 1.

	Sum // (x; axes…)
	Max // (x; axes…)
	Min // (x; axes…)

	ArgMax     // (x; axis): the first greatest; NaN is greatest
	ArgMin     // (x; axis): the first least; NaN is least
	ArgSort    // (x; axis, descending): stable; NaN is greatest
	CumSum     // (x; axis)
	MatMul     // (a, b): equal batch axes; half types give float32
	Gather     // (x, index; axis)
	ScatterAdd // (base, index, source; axis)
	SetSlice   // (base, source; axis, start, step)
	Concat     // (x…; axis)
	Fold       // (base, windows; axis, size, step, dilation): adds where Windows reads

	Transfer // (x): x on the node's device
	Call     // (x…): a Composite applied; read through Result nodes
	Result   // (call; index)

	NumOps
)

var opNames = [NumOps]string{
	Data: "data", Constant: "constant", Iota: "iota", Uniform: "uniform",
	Reshape: "reshape", Permute: "permute", Broadcast: "broadcast", Slice: "slice", Windows: "windows",
	Detach: "detach", Watch: "watch", Custom: "custom", Unshared: "unshared", Recompute: "recompute",
	Copy: "copy", Cast: "cast", Neg: "neg", Abs: "abs", Sign: "sign", Sqrt: "sqrt", Rsqrt: "rsqrt",
	Exp: "exp", Log: "log", Log1p: "log1p", Sin: "sin", Cos: "cos", Tanh: "tanh", Erf: "erf",
	Floor: "floor", Round: "round", Add: "add", Sub: "sub", Mul: "mul", Div: "div", Pow: "pow",
	Maximum: "maximum", Minimum: "minimum", Equal: "equal", NotEqual: "not-equal", Less: "less",
	LessEqual: "less-equal", Where: "where", Sum: "sum", Max: "max", Min: "min",
	ArgMax: "argmax", ArgMin: "argmin", ArgSort: "argsort", CumSum: "cumsum", MatMul: "matmul",
	Gather: "gather", ScatterAdd: "scatter-add", SetSlice: "set-slice", Concat: "cat", Fold: "fold",
	Transfer: "transfer", Call: "call", Result: "result",
}

func (op Op) String() string { return opNames[op] }

// IsView reports whether op only changes the layout of its first input.
func (op Op) IsView() bool { return op >= Reshape && op <= Recompute }

// IsElementwise reports whether each output element depends only on the input
// elements at the same index.
func (op Op) IsElementwise() bool { return op >= Copy && op <= Where }

// IsComparison reports whether op compares its inputs, giving bool.
func (op Op) IsComparison() bool { return op >= Equal && op <= LessEqual }

// IsReduction reports whether op is Sum, Max or Min.
func (op Op) IsReduction() bool { return op >= Sum && op <= Min }
