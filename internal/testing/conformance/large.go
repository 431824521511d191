package conformance

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/scree-ml/scree/internal/compiler/quant"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func droppingAttention(x ...T) T {
	return tensor.Attention(x[0], x[1], x[2], tensor.AttentionConfig{Causal: true, Dropout: 0.3, RNG: tensor.NewRNG(5)})
}

type largeCase struct {
	name   string
	op     op
	shapes [][]int
}

// long is a query, key and value of several tiles.
var long = [][]int{{1, 2, 300, 8}, {1, 1, 300, 8}, {1, 1, 300, 8}}

// unevenRuns are segments whose ends fall on and off the edges of tiles.
func unevenRuns() T {
	var ids []int32
	for i, length := range []int{1, 63, 130, 5, 101} {
		ids = append(ids, slices.Repeat([]int32{int32(i % 2)}, length)...)
	}
	return tensor.FromSlice(ids, 1, len(ids))
}

// branches are sequences that share more and less of the one before, or nothing.
func branches() T {
	var depths []int32
	for _, s := range [][2]int32{{0, 110}, {100, 101}, {70, 140}, {130, 150}, {3, 40}, {0, 30}, {29, 61}} {
		for depth := s[0]; depth < s[1]; depth++ {
			depths = append(depths, depth)
		}
	}
	return tensor.FromSlice(depths, 1, len(depths))
}

// patchyMask hides whole tiles, the first keys among them, and a pattern in the rest.
func patchyMask() T {
	var visible []bool
	for query := range 300 {
		for key := range 300 {
			visible = append(visible, (query/100+key/64)%2 == 1 && (query*3+key*key)%7 != 0)
		}
	}
	return tensor.FromSlice(visible, 300, 300)
}

// activatedProducts has one whose result the backward pass needs, one whose result it does not, and one with the exact GELU.
func activatedProducts(x ...T) T {
	weight := x[1].Mul(1 / math.Sqrt(float64(x[1].Dim(0))))
	kept := x[0].MatMul(weight).Add(x[2]).GELUTanh()
	passing := x[0].Detach().Neg().MatMul(weight.Detach()).GELUTanh()
	exact := x[0].Mul(2).MatMul(weight).GELU()
	return kept.MatMul(weight.T()).Add(passing.MatMul(weight.T())).Add(exact.MatMul(weight.T()))
}

func conv2d(config tensor.ConvConfig) op {
	return func(x ...T) T { return x[0].Conv2d(x[1], config) }
}

// recurrentCase runs two layers on an input and an initial state, and returns all that they give.
func recurrentCase(gru bool, width int) op {
	return func(x ...T) T {
		tensor.Seed(1)
		lstm, other := nn.NewLSTM(x[0].Dim(2), width, 2), nn.NewGRU(x[0].Dim(2), width, 2)
		nn.ToDType([]nn.Module{lstm, other}, x[0].DType())
		nn.ToDevice([]nn.Module{lstm, other}, x[0].Device())
		if gru {
			y, hidden := other.Continue(x[0], x[1])
			return tensor.Cat(1, y, hidden.Transpose(0, 1))
		}
		y, hidden, memory := lstm.Continue(x[0], x[1], x[2])
		return tensor.Cat(1, y, hidden.Transpose(0, 1), memory.Transpose(0, 1))
	}
}

// unevenEnds leave some groups empty, and the last rows of 150 in none.
func unevenEnds() T { return tensor.FromSlice([]int{0, 1, 90, 90, 97, 130, 148}) }

func causalConv(sequences nn.Sequences) op {
	return func(x ...T) T { return nn.ConvolveCausally(x[0], x[1], sequences) }
}

func deltaShapes(batch, length int) [][]int {
	return [][]int{{batch, length, 2, 12}, {batch, length, 2, 12}, {batch, length, 4, 20}, {batch, length, 4}, {batch, length, 4}}
}

func deltaRule(sequences nn.Sequences) op {
	return func(x ...T) T {
		in := nn.DeltaRuleInputs{Q: x[0], K: x[1].Normalize(-1), V: x[2], LogDecay: x[3].Sigmoid().Mul(-0.1), Beta: x[4].Sigmoid(), Sequences: sequences}
		if len(x) > 5 {
			in.State = x[5]
		}
		y, state := nn.GatedDeltaRule(in)
		return y.Add(state.Detach().Mean(2).Unsqueeze(1))
	}
}

// large are cases that span several tiles and blocks, too big to store. Their
// oracle is the CPU in Float64, which runs definitions and no fused kernels.
var large = []largeCase{
	{"softmax", table["softmax"], [][]int{{5, 2100}}},
	{"log-softmax", table["log-softmax"], [][]int{{5, 2100}}},
	{"gelu", table["gelu-tanh"], [][]int{{3, 7001}}},
	{"layer-norm", table["layer-norm"], [][]int{{70, 301}, {301}, {301}}},
	{"linear", table["linear"], [][]int{{3, 35, 290}, {45, 290}, {45}}},
	{"columns", one(func(x T) T { return x.Sum(0) }), [][]int{{150, 700}}},
	{"rows", one(func(x T) T { return x.Var(-1) }), [][]int{{2, 40000}}},
	{"total", one(func(x T) T { return x.LogSumExp() }), [][]int{{300, 301}}},
	{"attention", table["attention"], [][]int{{2, 2, 50, 24}, {2, 2, 70, 24}, {2, 2, 70, 40}}},
	{"attention-grouped", table["attention-grouped"], [][]int{{1, 4, 101, 64}, {1, 2, 101, 64}, {1, 2, 101, 64}}},
	{"attention-dropout", droppingAttention, [][]int{{2, 2, 67, 20}, {2, 2, 67, 20}, {2, 2, 67, 20}}},
	{"attention-window", attention(tensor.AttentionConfig{Causal: true, Window: 70}), long},
	{"attention-band", attention(tensor.AttentionConfig{Window: 45}), long},
	{"attention-window-offset", attention(tensor.AttentionConfig{Causal: true, Window: 100, Offset: 230}), [][]int{{1, 2, 70, 8}, {1, 1, 300, 8}, {1, 1, 300, 8}}},
	{"attention-segments", attention(tensor.AttentionConfig{Causal: true, Segments: unevenRuns()}), long},
	{"attention-segments-both-ways", attention(tensor.AttentionConfig{Segments: unevenRuns(), Window: 90}), long},
	{"attention-tree", attention(tensor.AttentionConfig{Causal: true, Depths: branches()}), long},
	{"attention-tree-window-dropout", func(x ...T) T {
		return attention(tensor.AttentionConfig{Causal: true, Window: 50, Depths: branches(), Dropout: 0.3, RNG: tensor.NewRNG(1)})(x...)
	}, long},
	{"attention-mask", attention(tensor.AttentionConfig{Mask: patchyMask()}), long},
	{"attention-mask-by-batch", attention(tensor.AttentionConfig{Mask: patchyMask().Reshape(2, 1, 150, 300)}), [][]int{{2, 2, 150, 8}, {2, 2, 300, 8}, {2, 2, 300, 8}}},
	{"attention-mask-added", attention(tensor.AttentionConfig{Mask: tensor.Zeros(300, 300).MaskFill(patchyMask().Not(), math.Inf(-1))}), long},
	{"attention-capped", table["attention-capped"], append(long, []int{2, 300, 300})},
	{"attention-distances", func(x ...T) T {
		return attention(tensor.AttentionConfig{Segments: unevenRuns(), Distances: x[3]})(x...)
	}, append(slices.Clip(long), []int{2, 41})},
	{"attention-biased-segments", func(x ...T) T {
		return attention(tensor.AttentionConfig{Causal: true, Window: 50, Segments: unevenRuns(), Mask: x[3]})(x...)
	}, append(long, []int{300})},
	{"attention-sinks", func(x ...T) T {
		return attention(tensor.AttentionConfig{Causal: true, Segments: unevenRuns(), Sinks: x[3].Add(2)})(x...)
	}, append(long, []int{2})},
	{"causal-conv", causalConv(nn.Sequences{}), [][]int{{2, 70, 530}, {530, 1, 4}}},
	{"causal-conv-segments", causalConv(nn.Sequences{Segments: unevenRuns()}), [][]int{{1, 300, 20}, {20, 1, 7}}},
	{"causal-conv-tree", causalConv(nn.Sequences{Depths: branches()}), [][]int{{1, 300, 20}, {20, 1, 4}}},
	{"delta-rule", deltaRule(nn.Sequences{}), append(deltaShapes(2, 70), []int{2, 4, 12, 20})},
	{"delta-rule-step", deltaRule(nn.Sequences{}), append(deltaShapes(3, 1), []int{3, 4, 12, 20})},
	{"delta-rule-segments", deltaRule(nn.Sequences{Segments: unevenRuns()}), deltaShapes(1, 300)},
	{"delta-rule-tree", deltaRule(nn.Sequences{Depths: branches()}), deltaShapes(1, 300)},
	{"grouped-matmul", func(x ...T) T { return x[0].MatMulGrouped(x[1].Mul(0.1), unevenEnds()) }, [][]int{{150, 70}, {7 * 33, 70}}},
	{"grouped-vectors", func(x ...T) T { return x[0].MatMulGrouped(x[1].Mul(0.1), unevenEnds()) }, [][]int{{150, 1, 20}, {7 * 200, 20}}},
	{"rms-norm", table["rms-norm"], [][]int{{70, 301}, {301}}},
	{"rotary", one(func(x T) T { return nn.NewRotary(70, 100).Apply(x, tensor.Arange(40)) }), [][]int{{2, 3, 40, 70}}},
	{"linear-cross-entropy", func(x ...T) T {
		return x[0].Mul(0.2).LinearCrossEntropy(x[1], x[2], tensor.Arange(70).Mul(9).Maximum(180), 180)
	}, [][]int{{70, 33}, {701, 33}, {701}}},
	{"linear-cross-entropy-capped", func(x ...T) T {
		return x[0].Mul(0.2).CappedLinearCrossEntropy(x[1], x[2], tensor.Arange(70).Mul(9).Maximum(180), 180, 2)
	}, [][]int{{70, 33}, {701, 33}, {701}}},
	{"blocks-bf16", inBlocks(tensor.BF16, 45), [][]int{{70, 45}, {1, 45}}},
	{"blocks-q8", inBlocks(tensor.Q8, 864), [][]int{{70, 864}, {1, 864}}},
	{"blocks-q4", inBlocks(tensor.Q4, 864), [][]int{{7, 864}, {1, 864}}},
	{"linear-cross-entropy-chunks", func(x ...T) T {
		return x[0].Mul(0.2).LinearCrossEntropy(x[1], x[2], tensor.Arange(530).Mul(15), 150)
	}, [][]int{{530, 8}, {8003, 8}, {8003}}},
	{"attention-twice", func(x ...T) T { // the last keys of each are seen by no query
		parts := x[0].Tanh().Chunk(-1, 6)
		attend := func(qkv []T) T {
			return tensor.Attention(nn.SplitHeads(qkv[0], 2), nn.SplitHeads(qkv[1], 2), nn.SplitHeads(qkv[2], 2), tensor.AttentionConfig{Causal: true, Offset: -3})
		}
		return attend(parts[:3]).Mul(attend(parts[3:]))
	}, [][]int{{2, 20, 96}}},
	{"thin-product", func(x ...T) T { return x[0].MatMul(x[1]).Add(x[2].MatMul(x[3])) }, [][]int{{50, 70}, {70, 45}, {50, 16}, {16, 45}}},
	{"linear-gelu", activatedProducts, [][]int{{70, 24}, {24, 40}, {40}}},
	{"linear-gelu-deep", activatedProducts, [][]int{{2, 7, 1600}, {1600, 21}, {21}}},
	{"linear-gelu-vector", activatedProducts, [][]int{{1, 24}, {24, 40}, {40}}},
	{"conv", table["conv2d"], [][]int{{3, 20, 21, 19}, {7, 20, 3, 3}}},
	{"conv-filters", table["conv2d-options"], [][]int{{5, 6, 9, 12}, {38, 3, 2, 3}}},
	{"conv-options", table["conv2d-options"], [][]int{{70, 4, 9, 12}, {2, 2, 2, 3}}},
	{"conv-wide-padding", conv2d(tensor.ConvConfig{Padding: []int{5, 4}, Dilation: []int{4}}), [][]int{{1, 2, 3, 2}, {3, 2, 3, 3}}},
	{"conv-pixels", conv2d(tensor.ConvConfig{Padding: []int{1}}), [][]int{{2, 70, 23, 19}, {17, 70, 3, 3}}},
	{"conv-pixels-small", conv2d(tensor.ConvConfig{Padding: []int{1}, Stride: []int{2}}), [][]int{{11, 100, 9, 12}, {20, 100, 3, 3}}},
	{"conv-pixels-options", conv2d(tensor.ConvConfig{Padding: []int{9, 3}, Stride: []int{3, 1}, Dilation: []int{1, 2}}), [][]int{{2, 170, 20, 60}, {16, 170, 2, 2}}},
	{"conv-pixels-shortcut", conv2d(tensor.ConvConfig{Stride: []int{2}}), [][]int{{2, 19, 9, 12}, {33, 19, 1, 1}}},
	{"conv-winograd", conv2d(tensor.ConvConfig{Padding: []int{1}}), [][]int{{2, 35, 27, 21}, {33, 35, 3, 3}}},
	{"conv-winograd-small", conv2d(tensor.ConvConfig{Padding: []int{0, 2}}), [][]int{{23, 32, 9, 5}, {32, 32, 3, 3}}},
	{"conv-pointwise", conv2d(tensor.ConvConfig{Groups: 2}), [][]int{{3, 360, 21, 19}, {22, 180, 1, 1}}},
	{"conv-depthwise", conv2d(tensor.ConvConfig{Groups: 5, Padding: []int{1}}), [][]int{{3, 5, 21, 19}, {5, 1, 3, 3}}},
	{"conv-depthwise-options", conv2d(tensor.ConvConfig{Groups: 5, Padding: []int{3, 1}, Stride: []int{2, 3}, Dilation: []int{3, 2}}), [][]int{{3, 5, 12, 19}, {5, 1, 2, 4}}},
	{"batch-norm", func(x ...T) T {
		layer := nn.NewBatchNorm(5)
		layer.Weight = tensor.NewVariable(tensor.Arange(5).Sub(1.5))
		nn.ToDType(layer, x[0].DType())
		nn.ToDevice(layer, x[0].Device())
		return layer.Forward(x[0].Add(3))
	}, [][]int{{3, 5, 7, 9}}},
	{"max-pool-unpadded", one(func(x T) T {
		return x.MaxPool2d(tensor.PoolConfig{Size: []int{3, 2}, Stride: []int{2}, Padding: []int{1, 0}})
	}), [][]int{{2, 3, 50, 61}}},
	{"max-pool", one(func(x T) T {
		return x.MaxPool2d(tensor.PoolConfig{Size: []int{3}, Stride: []int{1, 2}, Padding: []int{1}})
	}), [][]int{{5, 9, 21, 18}}},
	{"attention-wide", attention(tensor.AttentionConfig{Causal: true}), [][]int{{1, 2, 140, 128}, {1, 1, 140, 128}, {1, 1, 140, 128}}},
	{"attention-widest", attention(tensor.AttentionConfig{Causal: true}), [][]int{{1, 1, 70, 256}, {1, 1, 70, 256}, {1, 1, 70, 200}}},
	{"attention-joint", func(x ...T) T {
		qkv := x[0].MatMul(x[1].Mul(0.2)).Chunk(-1, 3)
		return tensor.Attention(nn.SplitHeads(qkv[0], 2), nn.SplitHeads(qkv[1], 2), nn.SplitHeads(qkv[2], 2), tensor.AttentionConfig{Causal: true})
	}, [][]int{{2, 200, 24}, {24, 384}}},
	{"residual-block", func(x ...T) T {
		h := x[0].Add(x[0].MatMul(x[1].Mul(0.1)).Add(x[2]))
		return h.Add(h.LayerNorm(x[2], x[3], 1e-5).MatMul(x[1].Mul(0.1)).Add(x[3]).GELUTanh().MatMul(x[1].Mul(0.1)).Add(x[3]))
	}, [][]int{{3, 400, 72}, {72, 72}, {72}, {72}}},
	{"gated", func(x ...T) T { return x[0].MatMul(x[1]).SiLU().Mul(x[0].MatMul(x[2])).MatMul(x[1].T()) }, [][]int{{40, 16}, {16, 48}, {16, 48}}},
	{"layer-norm-wide", table["layer-norm"], [][]int{{5, 4104}, {4104}, {4104}}},
	{"rotary-aligned", one(func(x T) T { return nn.NewRotary(32, 100).Apply(x, tensor.Arange(40)) }), [][]int{{2, 3, 40, 32}}},
	{"views", func(x ...T) T { // rows that are aligned and that are not, repeated and transposed
		return x[0].Narrow(1, 8, 32).Mul(x[0].Narrow(1, 3, 32)).Add(x[1]).Mul(x[2]).Sub(x[0].Narrow(1, 0, 32).T())
	}, [][]int{{32, 48}, {32}, {32, 1}}},
	{"embedding", one(func(x T) T {
		return x.IndexSelect(0, tensor.Arange(700).Square().Div(700).Cast(tensor.Int64).Minimum(299))
	}), [][]int{{300, 136}}},
	{"odd-product", table["linear"], [][]int{{300, 251}, {253, 251}, {253}}},
	{"lstm", recurrentCase(false, 21), [][]int{{13, 9, 5}, {2, 13, 21}, {2, 13, 21}}},
	{"lstm-wide", recurrentCase(false, 260), [][]int{{3, 2, 5}, {2, 3, 260}, {2, 3, 260}}},
	{"gru", recurrentCase(true, 21), [][]int{{13, 9, 5}, {2, 13, 21}}},
	{"many-products", func(x ...T) T { return x[0].MatMul(x[1]) }, [][]int{{66000, 1, 2}, {66000, 2, 2}}},
	{"cross-entropy", one(func(x T) T { return x.CrossEntropy(tensor.Arange(9).Mul(300), 600) }), [][]int{{9, 2500}}},
}

// inBlocks uses a frozen matrix in every way. In Float64 it is decoded by the portable code, and multiplied plainly.
func inBlocks(format tensor.Format, width int) func(x ...T) T {
	return func(x ...T) T {
		blocks := tensor.StreamOf(tensor.NewRNG(5).Normal(301, width).Mul(0.05)).Quantize(format).Tensor()
		targets, ends := tensor.Arange(x[0].Dim(0)), tensor.Arange(7).Mul(2).Minimum(x[0].Dim(0))
		grouped := func(weights T) T {
			return x[0].MatMulGrouped(weights, ends).Add(x[0].Unsqueeze(1).MatMulGrouped(weights, ends).Squeeze(1)).Mean(1, tensor.KeepDims)
		}
		if x[0].DType() == tensor.Float32 {
			blocks = blocks.To(x[0].Device())
			return x[0].MatMulBlocks(blocks).Add(grouped(blocks)).Add(x[1].MatMulBlocks(blocks)).Add(x[0].LinearCrossEntropy(blocks, nil, targets, -1)).Add(blocks.Dequantize().Index(1, 3))
		}
		bytes, _ := tensor.ToSlice[uint8](blocks) // an error fails the other side
		values := make([]float32, 301*width)
		quant.Format(blocks.Dim(2)).Decode(values, bytes)
		weight := tensor.FromSlice(values, 301, width).Cast(tensor.Float64)
		return x[0].MatMul(weight.T()).Add(grouped(weight)).Add(x[1].MatMul(weight.T())).Add(x[0].LinearCrossEntropy(weight, nil, targets, -1)).Add(weight.Index(1, 3))
	}
}

// run returns the gradients, and then the result.
func (c largeCase) run(t *testing.T, device backend.Device, d tensor.DType) []T {
	rng := tensor.NewRNG(2)
	var x []T
	for _, shape := range c.shapes {
		x = append(x, rng.Normal(shape...).Clone().To(device).Cast(d).RequireGrad())
	}
	out := c.op(x...)
	results := append(autograd.VJP([]T{out}, []T{rng.Normal(out.Shape()...).Clone()}, x), out)
	testutil.Must(t, tensor.Eval(results...))
	return results
}

func checkLarge(t *testing.T, device backend.Device) {
	for _, c := range large {
		t.Run(c.name, func(t *testing.T) {
			want := c.run(t, cpu.Default(), tensor.Float64)
			for i, got := range c.run(t, device, tensor.Float32) {
				testutil.Close(t, "result or gradient", got, want[i], 1e-5)
			}
		})
	}
}

// RunMixed checks a device that stores activations in bfloat16 against the large cases and random graphs.
func RunMixed(t *testing.T, device backend.Device) {
	const tolerance = 4.0 / (1 << 8) // a few roundings, in the norm of each result
	for _, c := range large {
		t.Run(c.name, func(t *testing.T) {
			want := c.run(t, cpu.Default(), tensor.Float64)
			for i, got := range c.run(t, device, tensor.Float32) {
				if relative := distance(t, got, want[i]); !(relative <= tolerance) {
					t.Errorf("result %d is off by %v of its norm", i, relative)
				}
			}
		})
	}
	t.Run("graphs", func(t *testing.T) { checkRandomGraphs(t, device, 1.0/32) })
}

// randomOps draw every type of Uniform.
var randomOps = []func(r *tensor.RNG) T{
	func(r *tensor.RNG) T { return r.Uniform(3, 700) },
	func(r *tensor.RNG) T { return r.Integers(-5, 1<<31, 100) },
	func(r *tensor.RNG) T { return r.Permutation(50) },
	func(r *tensor.RNG) T { return r.Multinomial(r.Uniform(3, 9), 20, true) },
	func(r *tensor.RNG) T { return r.Multinomial(r.Uniform(3, 9), 4, false) },
}

func checkRandom(t *testing.T, device backend.Device) {
	for _, draw := range randomOps {
		testutil.Close(t, "random numbers", draw(tensor.NewRNG(3)).To(device), draw(tensor.NewRNG(3)), 0)
	}
}

func checkBadIndices(t *testing.T, device backend.Device) {
	x := tensor.Ones(2, 3).To(device)
	for _, bad := range []int64{-1, 3, 1 << 40} {
		index := tensor.FromSlice([]int64{0, bad})
		for _, y := range []T{x.IndexSelect(1, index), x.IndexAdd(1, index, tensor.Ones(2, 2)), x.CrossEntropy(index, -100)} {
			if fault, ok := errors.AsType[*backend.IndexError](tensor.Eval(y)); !ok || fault.Index != bad {
				t.Errorf("index %d gave %v", bad, fault)
			}
		}
	}
}

// RunAlike checks that devices give the same bits on the large cases.
func RunAlike(t *testing.T, first backend.Device, others ...backend.Device) {
	for _, c := range large {
		want := c.run(t, first, tensor.Float32)
		for _, device := range others {
			for i, got := range c.run(t, device, tensor.Float32) {
				testutil.Close(t, c.name, got, want[i], 0)
			}
		}
	}
}
