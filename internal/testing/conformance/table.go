package conformance

import (
	"slices"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// T is short for the table's sake.
type T = *tensor.Tensor

// An op is a row of the table. The goldens hold its cases, named "op" or "op/case".
type op func(x ...T) T

func one(f func(T) T) op { return func(x ...T) T { return f(x[0]) } }

func two(f func(T, tensor.Operand) T) op { return func(x ...T) T { return f(x[0], x[1]) } }

func none(f func() T) op { return func(...T) T { return f() } }

func first(values, _ T) T { return values }

var table = map[string]op{
	"neg": one(T.Neg), "abs": one(T.Abs), "sign": one(T.Sign), "square": one(T.Square), "reciprocal": one(T.Reciprocal),
	"sqrt": one(T.Sqrt), "rsqrt": one(T.Rsqrt), "exp": one(T.Exp), "log": one(T.Log), "log2": one(T.Log2),
	"log10": one(T.Log10), "log1p": one(T.Log1p), "sin": one(T.Sin), "cos": one(T.Cos), "tanh": one(T.Tanh),
	"erf": one(T.Erf), "floor": one(T.Floor), "round": one(T.Round), "contiguous": one(T.Contiguous),
	"relu": one(T.ReLU), "sigmoid": one(T.Sigmoid), "silu": one(T.SiLU), "gelu": one(T.GELU), "gelu-tanh": one(T.GELUTanh),
	"is-nan": one(T.IsNaN), "is-inf": one(T.IsInf), "not": one(T.Not),

	"add": two(T.Add), "sub": two(T.Sub), "mul": two(T.Mul), "div": two(T.Div), "pow": two(T.Pow),
	"maximum": two(T.Maximum), "minimum": two(T.Minimum), "equal": two(T.Equal), "not-equal": two(T.NotEqual),
	"less": two(T.Less), "less-equal": two(T.LessEqual), "greater": two(T.Greater), "greater-equal": two(T.GreaterEqual),
	"and": two(T.And), "or": two(T.Or), "xor": two(T.Xor),

	"scalars":   one(func(x T) T { return x.Mul(3).Add(0.25).Div(7).Sub(1) }),
	"powers":    one(func(x T) T { return x.Pow(2).Add(x.Pow(3)).Add(x.Pow(0.5)).Add(x.Pow(-1)).Add(x.Pow(1.5)) }),
	"clamp":     one(func(x T) T { return x.Clamp(-0.5, 1) }),
	"where":     func(x ...T) T { return tensor.Where(x[0], x[1], x[2]) },
	"mask-fill": func(x ...T) T { return x[0].MaskFill(x[1], -2.5) },
	"cast":      one(func(x T) T { return x.Cast(tensor.Float64).CastLike(x).Mul(2) }),

	"sum-to":      one(func(x T) T { return x.SumTo(3, 1) }),
	"argmax":      one(func(x T) T { return x.ArgMax(1) }),
	"argmax-all":  one(func(x T) T { return x.ArgMax() }),
	"argmin":      one(func(x T) T { return x.ArgMin(1, tensor.KeepDims) }),
	"cumsum":      one(func(x T) T { return x.CumSum(1) }),
	"sort":        one(func(x T) T { return first(x.Sort(1, tensor.Ascending)) }),
	"argsort":     one(func(x T) T { return x.ArgSort(1, tensor.Descending) }),
	"top-k":       one(func(x T) T { return first(x.TopK(1, 2)) }),
	"softmax":     one(func(x T) T { return x.Softmax(1) }),
	"log-softmax": one(func(x T) T { return x.LogSoftmax(1) }),

	"reshape":            one(func(x T) T { return x.Reshape(4, -1) }),
	"flatten":            one(func(x T) T { return x.Flatten(1, -1) }),
	"permute":            one(func(x T) T { return x.Permute(2, 0, 1) }),
	"squeeze":            one(func(x T) T { return x.Unsqueeze(0).Unsqueeze(-1).Squeeze(0) }),
	"transpose":          one(func(x T) T { return x.Transpose(0, -1) }),
	"transposed-reshape": one(func(x T) T { return x.T().Reshape(-1) }),
	"broadcast":          one(func(x T) T { return x.Unsqueeze(1).Broadcast(3, 2, 2, 3, 4) }),
	"broadcast-left":     one(func(x T) T { return x.BroadcastLeft(2) }),
	"repeat":             one(func(x T) T { return x.Repeat(2, 1, 2, 1) }),
	"repeat-interleave":  one(func(x T) T { return x.RepeatInterleave(1, 2) }),
	"narrow":             one(func(x T) T { return x.Narrow(-1, 1, 2) }),
	"slice":              one(func(x T) T { return x.Slice(1, 0, 5, 2) }),
	"slice-back":         one(func(x T) T { return x.Slice(2, -1, tensor.End, -3) }),
	"index":              one(func(x T) T { return x.Index(1, -1) }),
	"flip":               one(func(x T) T { return x.Flip(0, 2) }),
	"split":              one(func(x T) T { return x.Split(1, 1, 2)[1] }),
	"pad":                one(func(x T) T { return x.Pad(1, 1, 2, 3) }),
	"overlap":            one(func(x T) T { return x.Slice(2, 1, tensor.End, 1).Mul(x.Slice(2, 0, -1, 1)) }),
	"chunk": one(func(x T) T {
		parts := x.Chunk(2, 3)
		slices.Reverse(parts)
		return tensor.Cat(2, parts...)
	}),
	"cat":               func(x ...T) T { return tensor.Cat(1, x...) },
	"stack":             func(x ...T) T { return tensor.Stack(-1, x...) },
	"set-slice":         func(x ...T) T { return x[0].SetSlice(1, 1, 5, 2, x[1]) },
	"gather":            func(x ...T) T { return x[0].Gather(1, x[1]) },
	"scatter-add":       func(x ...T) T { return x[0].ScatterAdd(1, x[1], x[2]) },
	"index-select":      func(x ...T) T { return x[0].IndexSelect(0, x[1]) },
	"index-select-last": func(x ...T) T { return x[0].IndexSelect(-1, x[1]) },
	"index-add":         func(x ...T) T { return x[0].IndexAdd(0, x[1], x[2]) },

	"one-hot":     one(func(x T) T { return x.OneHot(4) }),
	"arange":      none(func() T { return tensor.Arange(5) }),
	"arange-step": none(func() T { return tensor.ArangeStep(tensor.Float32, 1, -1, -0.375) }),
	"eye":         none(func() T { return tensor.Eye(3) }),
	"tril":        none(func() T { return tensor.TrilMask(3, 4, 1) }),
	"triu":        none(func() T { return tensor.TriuMask(4, 3, -1) }),
	"full-like":   one(func(x T) T { return tensor.FullLike(x, 2.5).Add(tensor.OnesLike(x)).Add(tensor.ZerosLike(x)) }),

	"detach": one(func(x T) T { return x.Mul(x.Detach()) }),
	"custom": autograd.Function{
		Forward:  func(x ...T) T { return x[0].Exp().Mul(x[1]) },
		Backward: func(x []T, y, dy T) []T { return []T{dy.Mul(y), dy.Mul(x[0].Exp())} },
	}.Apply,
	"recompute": func(x ...T) T {
		return autograd.Recompute(func() T { return x[0].Mul(x[1]).Tanh().Softmax(-1) }).Mul(x[0])
	},
	"transfer": one(func(x T) T { return x.To(cpu.Default()).Sin().To(x.Device()).Mul(2) }),

	"matmul": two(T.MatMul),
	"linear": func(x ...T) T { return x[0].MatMul(x[1].T()).Add(x[2]) },
	"conv1d": func(x ...T) T { return x[0].Conv1d(x[1], tensor.ConvConfig{}) },
	"conv2d": func(x ...T) T { return x[0].Conv2d(x[1], tensor.ConvConfig{Padding: []int{1}}) },
	"conv1d-options": func(x ...T) T {
		return x[0].Conv1d(x[1], tensor.ConvConfig{Stride: []int{2}, Padding: []int{2}, Dilation: []int{2}, Groups: 2})
	},
	"conv2d-options": func(x ...T) T {
		return x[0].Conv2d(x[1], tensor.ConvConfig{Stride: []int{2, 1}, Padding: []int{1, 0}, Dilation: []int{1, 2}, Groups: 2})
	},
	"max-pool1d": one(func(x T) T {
		return x.MaxPool1d(tensor.PoolConfig{Size: []int{3}, Stride: []int{2}, Padding: []int{1}, Dilation: []int{2}})
	}),
	"max-pool2d":       one(func(x T) T { return x.MaxPool2d(tensor.PoolConfig{Size: []int{2}}) }),
	"max-pool2d-large": one(func(x T) T { return x.MaxPool2d(tensor.PoolConfig{Size: []int{4}, Stride: []int{1}}) }),
	"avg-pool1d":       one(func(x T) T { return x.AvgPool1d(tensor.PoolConfig{Size: []int{2}}) }),
	"avg-pool2d": one(func(x T) T {
		return x.AvgPool2d(tensor.PoolConfig{Size: []int{3, 2}, Stride: []int{2, 1}, Padding: []int{1}})
	}),

	"layer-norm":         func(x ...T) T { return x[0].LayerNorm(x[1], x[2], 1e-3) },
	"cross-entropy":      func(x ...T) T { return x[0].CrossEntropy(x[1], -100) },
	"attention":          attention(tensor.AttentionConfig{}),
	"attention-causal":   attention(tensor.AttentionConfig{Causal: true, Scale: 0.75}),
	"attention-grouped":  attention(tensor.AttentionConfig{Causal: true}),
	"attention-offset":   attention(tensor.AttentionConfig{Causal: true, Offset: 2}),
	"attention-mask":     func(x ...T) T { return attention(tensor.AttentionConfig{Mask: x[3]})(x...) },
	"attention-window":   attention(tensor.AttentionConfig{Causal: true, Window: 3}),
	"attention-band":     attention(tensor.AttentionConfig{Window: 3}),
	"attention-segments": func(x ...T) T { return attention(tensor.AttentionConfig{Causal: true, Segments: x[3]})(x...) },
	"attention-capped":   func(x ...T) T { return attention(tensor.AttentionConfig{Scale: 0.75, SoftCap: 1.5, Mask: x[3]})(x...) },

	"rms-norm":             func(x ...T) T { return x[0].RMSNorm(x[1], 1e-3) },
	"linear-cross-entropy": func(x ...T) T { return x[0].LinearCrossEntropy(x[1], x[2], x[3], -100).CastLike(x[0]) },
	"rotary": func(x ...T) T {
		return (&nn.Rotary{Frequencies: tensor.FromSlice([]float64{1, 0.25})}).Apply(x[0], x[1])
	},

	"expm1": one(T.Expm1), "softplus": one(T.Softplus), "mish": one(T.Mish), "prelu": two(T.LeakyReLU),
	"leaky-relu": one(nn.LeakyReLU(0.01)), "elu": one(nn.ELU(0.75)),
	"normalize":         one(func(x T) T { return x.Normalize(1) }),
	"cosine-similarity": func(x ...T) T { return x[0].CosineSimilarity(x[1], 1) },
	"prod":              one(func(x T) T { return x.Prod(0, -1) }),
	"roll":              one(func(x T) T { return x.Roll(0, -1).Roll(1, 7) }),
	"pad-reflect":       one(func(x T) T { return x.PadReflect(-1, 3, 1).PadReflect(-2, 0, 2) }),
	"pad-replicate":     one(func(x T) T { return x.PadReplicate(-1, 5, 1).PadReplicate(-2, 0, 2) }),

	"conv3d": func(x ...T) T {
		return x[0].Conv3d(x[1], tensor.ConvConfig{Stride: []int{2, 1, 2}, Padding: []int{2, 1, 0}, Dilation: []int{2, 1, 1}, Groups: 2})
	},
	"conv-transpose1d": func(x ...T) T { return x[0].ConvTranspose1d(x[1], tensor.ConvTransposeConfig{}) },
	"conv-transpose2d": func(x ...T) T {
		return x[0].ConvTranspose2d(x[1], tensor.ConvTransposeConfig{Stride: []int{2, 3}, Padding: []int{1, 3}, OutputPadding: []int{1, 2}, Dilation: []int{1, 2}, Groups: 2})
	},
	"conv-transpose3d": func(x ...T) T {
		return x[0].ConvTranspose3d(x[1], tensor.ConvTransposeConfig{Stride: []int{2}, Padding: []int{1}, OutputPadding: []int{1, 0, 1}, Dilation: []int{2, 1, 1}, Groups: 2})
	},
	"nearest": resize(tensor.Nearest, false), "bilinear": resize(tensor.Linear, false), "bicubic": resize(tensor.Cubic, false),
	"bilinear-corners": resize(tensor.Linear, true), "bicubic-corners": resize(tensor.Cubic, true),
	"adaptive-avg-pool": one(nn.AdaptiveAvgPool(3, 4)), "adaptive-max-pool": one(nn.AdaptiveMaxPool(3, 4)),

	"soft-cross-entropy": loss(func(x ...T) T { return nn.CrossEntropyConfig{Smoothing: 0.25, Weights: x[2].Detach()}.Loss(x[0], x[1]) }),
	"nll":                loss(func(x ...T) T { return nn.NLL(x[0], x[1]) }),
	"kl-div":             loss(func(x ...T) T { return nn.KLDiv(x[0], x[1]) }),
	"kl-div-options":     loss(func(x ...T) T { return nn.KLDivConfig{BatchMean: true, LogTarget: true}.Loss(x[0], x[1]) }),
	"ctc":                loss(func(x ...T) T { return nn.CTC(x[0].LogSoftmax(-1), x[1], x[2], x[3]) }),
	"ctc-options": loss(func(x ...T) T {
		return nn.CTCConfig{Blank: 3, ZeroInfinity: true}.Loss(x[0].LogSoftmax(-1), x[1], x[2], x[3])
	}),
}

// loss rounds a loss, which is in full precision, to the type of its first input.
func loss(f op) op { return func(x ...T) T { return f(x...).CastLike(x[0]) } }

func resize(mode tensor.Interpolation, alignCorners bool) op {
	return one(func(x T) T {
		return x.Interpolate(tensor.InterpolateConfig{Size: []int{6, 4}, Mode: mode, AlignCorners: alignCorners})
	})
}

func attention(config tensor.AttentionConfig) op {
	return func(x ...T) T { return tensor.Attention(x[0], x[1], x[2], config) }
}

func init() {
	for name, reduce := range map[string]func(T, ...int) T{
		"sum": T.Sum, "mean": T.Mean, "max": T.Max, "min": T.Min, "logsumexp": T.LogSumExp, "var": T.Var, "sample-var": T.SampleVar,
		"any": func(x T, axes ...int) T { return x.Greater(1).Any(axes...) },
		"all": func(x T, axes ...int) T { return x.Less(1).All(axes...) },
	} {
		for suffix, axes := range map[string][]int{"-all": nil, "-first": {0}, "-last": {-1}, "-keep": {0, -1, tensor.KeepDims}} {
			table[name+suffix] = one(func(x T) T { return reduce(x, axes...) })
		}
	}
	for _, d := range []tensor.DType{tensor.Bool, tensor.Uint8, tensor.Int32, tensor.Int64, tensor.Float16, tensor.BFloat16} {
		table["cast-"+d.String()] = one(func(x T) T { return x.Cast(tensor.Float64).Div(3).Cast(d).CastLike(x) })
	}
	for _, equation := range []string{"bij,bjk->bik", "ii", "iji->ij", "ji", "i,j", "...ij,...j->...i", "ab,bc,cd->da", "ij,ij->"} {
		table["einsum "+equation] = func(x ...T) T { return tensor.Einsum(equation, x...) }
	}
}
