package nn_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/autograd"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/optim"
	"github.com/scree-ml/scree/tensor"
)

type T = *tensor.Tensor

type layerCase struct {
	module  nn.Module
	forward func(x ...T) T
}

func plain(layer nn.Layer) layerCase {
	return layerCase{layer, func(x ...T) T { return layer.Forward(x[0]) }}
}

func with[M any](m M, forward func(m M, x ...T) T) layerCase {
	return layerCase{m, func(x ...T) T { return forward(m, x...) }}
}

func loss(f func(x, targets T) T) layerCase {
	return layerCase{nil, func(x ...T) T { return f(x[0], x[1]) }}
}

func layerCases() map[string]layerCase {
	type attention = *nn.MultiHeadAttention
	embedding := nn.NewEmbedding(6, 3)
	embedding.Padding = new(1)
	postNorm := nn.TransformerConfig{Width: 8, Heads: 2, FeedForward: 12, Dropout: new(0.0)}
	bidirectional := postNorm
	bidirectional.Bidirectional = true
	preNorm := postNorm
	preNorm.NormFirst, preNorm.Causal, preNorm.Activation = true, true, nn.GELU
	decode := func(m *nn.TransformerDecoderLayer, x ...T) T { return m.Decode(x[0], x[1], x[2], x[3]) }
	return map[string]layerCase{
		"linear": plain(nn.NewLinear(5, 3)), "embedding": plain(embedding),
		"layer-norm": plain(nn.NewLayerNorm(5)), "rms-norm": plain(nn.NewRMSNorm(5)),
		"group-norm": plain(nn.NewGroupNorm(2, 4)), "batch-norm": plain(nn.NewBatchNorm(3)),
		"batch-norm-twice": with(nn.NewBatchNorm(3), func(m *nn.BatchNorm, x ...T) T { return m.Forward(m.Forward(x[0]).Tanh()) }),
		"conv1d": plain(nn.Sequential{
			nn.NewConv1d(4, 6, 3, tensor.ConvConfig{Stride: []int{2}, Groups: 2}), nn.NewMaxPool(2), nn.SiLU, nn.NewAvgPool(2),
		}),
		"conv2d": plain(nn.Sequential{
			nn.NewConv2d(2, 3, 3, tensor.ConvConfig{Padding: []int{1}}), nn.ReLU, nn.NewMaxPool(2), nn.GELU, nn.NewAvgPool(2),
			nn.Flatten, nn.NewLinear(6, 2), nn.Sigmoid,
		}),
		"attention": plain(nn.NewMultiHeadAttention(nn.MultiHeadAttentionConfig{Width: 8, Heads: 2})),
		"attention-cross": with(nn.NewMultiHeadAttention(nn.MultiHeadAttentionConfig{Width: 8, Heads: 2}), func(m attention, x ...T) T {
			return m.Attend(x[0], nn.AttentionInputs{Memory: x[1], Padding: x[2]})
		}),
		"attention-causal": with(nn.NewMultiHeadAttention(nn.MultiHeadAttentionConfig{Width: 8, Heads: 2, Causal: true}), func(m attention, x ...T) T {
			return m.Attend(x[0], nn.AttentionInputs{Padding: x[1]})
		}),
		"attention-rotary": plain(nn.NewMultiHeadAttention(nn.MultiHeadAttentionConfig{
			Width: 8, Heads: 4, KVHeads: 2, HeadWidth: 6, NoBias: true, Causal: true, Rotary: nn.NewRotary(6, 100),
		})),
		"lstm": plain(nn.NewLSTM(3, 4, 2)), "gru": plain(nn.NewGRU(3, 4, 2)),
		"lstm-state": with(nn.NewLSTM(3, 4, 2), func(m *nn.LSTM, x ...T) T {
			_, hidden, memory := m.Continue(x[0], x[1], x[2])
			return tensor.Cat(0, hidden, memory)
		}),
		"gru-state": with(nn.NewGRU(3, 4, 2), func(m *nn.GRU, x ...T) T {
			_, hidden := m.Continue(x[0], x[1])
			return hidden
		}),
		"lstm-both": plain(nn.NewBidirectionalLSTM(3, 4, 2)),
		"lstm-padded": with(nn.NewBidirectionalLSTM(3, 4, 2), func(m *nn.LSTM, x ...T) T {
			y, hidden, memory := m.Padded(x[0], x[1], x[2], x[3])
			return tensors{"0": y, "1": hidden, "2": memory}.joined()
		}),
		"gru-padded": with(nn.NewBidirectionalGRU(3, 4, 2), func(m *nn.GRU, x ...T) T {
			y, hidden := m.Padded(x[0], x[1], nil)
			return tensors{"0": y, "1": hidden}.joined()
		}),
		"encoder":          with(nn.NewTransformerEncoderLayer(postNorm), func(m *nn.TransformerEncoderLayer, x ...T) T { return m.Encode(x[0], x[1]) }),
		"encoder-pre-norm": plain(nn.NewTransformerEncoderLayer(preNorm)),
		"decoder":          with(nn.NewTransformerDecoderLayer(bidirectional), decode),
		"decoder-pre-norm": with(nn.NewTransformerDecoderLayer(preNorm), decode),
		"volumes": plain(nn.Sequential{
			nn.NewConv3d(2, 4, 2, tensor.ConvConfig{}), nn.NewPReLU(4), nn.NewConvTranspose3d(4, 2, 2, tensor.ConvTransposeConfig{Groups: 2}), nn.AdaptiveAvgPool(2),
		}),
		"generator": plain(nn.Sequential{
			nn.NewConvTranspose2d(3, 2, 4, tensor.ConvTransposeConfig{Stride: []int{2}, Padding: []int{1}}), nn.Mish, nn.Upsample(2, tensor.Linear), nn.NewPReLU(1),
		}),
		"conv-transpose1d":       plain(nn.Sequential{nn.NewConvTranspose1d(3, 2, 3, tensor.ConvTransposeConfig{}), nn.Softplus, nn.AdaptiveMaxPool(4)}),
		"cross-entropy":          loss(nn.CrossEntropy),
		"cross-entropy-ignored":  loss(nn.CrossEntropyConfig{Ignored: new(0)}.Loss),
		"cross-entropy-smoothed": loss(nn.CrossEntropyConfig{Smoothing: 0.2}.Loss),
		"cross-entropy-weighted": {nil, func(x ...T) T { return nn.CrossEntropyConfig{Smoothing: 0.1, Weights: x[2]}.Loss(x[0], x[1]) }},
		"mse":                    loss(nn.MSE), "l1": loss(nn.L1), "bce": loss(nn.BCEWithLogits),
		"huber": loss(func(x, targets T) T { return nn.Huber(x, targets, 0.7) }),
	}
}

// tensors is an nn.Source.
type tensors map[string]T

func (s tensors) Names() []string               { return slices.Sorted(maps.Keys(s)) }
func (s tensors) Tensor(name string) (T, error) { return s[name], nil }

func (s tensors) under(prefix string) tensors {
	found := make(tensors)
	for name, x := range s {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = x
		}
	}
	return found
}

// joined puts tensors end to end, so that one which should be zero is judged by the size of the others.
func (s tensors) joined() T {
	parts := []T{tensor.Zeros(0)}
	for _, name := range s.Names() {
		parts = append(parts, s[name].Flatten(0, -1))
	}
	return tensor.Cat(0, parts...)
}

func TestLayersAndLossesMatchPyTorch(t *testing.T) {
	const tolerance = 1e-5
	stored, _, err := tensor.Load("testdata/goldens.safetensors")
	testutil.Must(t, err)
	for name, c := range layerCases() {
		t.Run(name, func(t *testing.T) {
			want := tensors(stored).under(name + ":")
			testutil.Must(t, nn.LoadFrom(c.module, want.under("before.")))
			var inputs []T
			for i := 0; want[fmt.Sprint("in", i)] != nil; i++ {
				inputs = append(inputs, want[fmt.Sprint("in", i)])
			}
			if want["grad"] != nil {
				inputs[0] = inputs[0].RequireGrad()
			}
			out := c.forward(inputs...)
			testutil.Close(t, "output", out, want["out"], tolerance)
			objective, grads := out.Mul(want["cotangent"]).Sum(), make(tensors)
			if want["grad"] != nil {
				testutil.Close(t, "the input's gradient", autograd.Grad(objective, inputs[0])[0], want["grad"], tolerance)
			}
			for _, p := range nn.Params(c.module) {
				grads[p.Name()] = autograd.Grad(objective, p.Value())[0]
			}
			testutil.Close(t, "gradients", grads.joined(), want.under("grad.").joined(), tolerance)

			optimizer := optim.NewSGD(nn.Params(c.module), optim.SGDConfig{LR: 0.002})
			for range 20 * min(len(grads), 1) {
				testutil.Must(t, optimizer.Minimize(c.forward(inputs...).Mul(want["cotangent"]).Sum()))
			}
			testutil.Close(t, "state after 20 updates", tensors(nn.State(c.module)).joined(), want.under("after.").joined(), tolerance)
			nn.SetTraining(c.module, false)
			testutil.Close(t, "output in evaluation mode", c.forward(inputs...), want["eval"], tolerance)
		})
	}
}

func TestInitializersHaveTheirVariance(t *testing.T) {
	const in, out, window = 100, 300, 3
	for name, c := range map[string]struct {
		init     func(*tensor.Variable, float64)
		variance float64
	}{
		"normal":          {nn.InitNormal, 4},
		"xavier uniform":  {nn.InitXavierUniform, 4 * 2. / ((in + out) * window)},
		"xavier normal":   {nn.InitXavierNormal, 4 * 2. / ((in + out) * window)},
		"kaiming uniform": {nn.InitKaimingUniform, 4. / (in * window)},
		"kaiming normal":  {nn.InitKaimingNormal, 4. / (in * window)},
		"default":         {func(*tensor.Variable, float64) {}, 1. / (3 * in * window)},
	} {
		w := nn.NewConv1d(in, out, window, tensor.ConvConfig{}).Weight
		c.init(w, 2)
		if got := testutil.Values[float64](t, w.Value().Square().Mean())[0]; math.Abs(got/c.variance-1) > 0.03 {
			t.Errorf("%s has variance %v, want %v", name, got, c.variance)
		}
	}
	w := nn.NewLinear(7, 4).Weight
	testutil.Must(t, nn.InitOrthogonal(w, 2))
	testutil.Close(t, "W·Wᵀ", w.Value().MatMul(w.Value().T()), tensor.Eye(4).Mul(4), 1e-6)
}

func ExampleAddLoRA() {
	model := map[string]*nn.Linear{"query": nn.NewLinear(64, 64), "out": nn.NewLinear(64, 8)}
	nn.ToDType(model["out"], tensor.BFloat16)
	if err := nn.AddLoRA(model, nn.LoRAConfig{Rank: 2, Alpha: 4, Targets: []string{"query"}}); err != nil {
		panic(err)
	}
	fmt.Println(nn.Summary(model))
	// Output:
	// out.weight           [8 64]   bfloat16  frozen
	// out.bias             [8]      bfloat16  frozen
	// query.weight         [64 64]  float32   frozen
	// query.bias           [64]     float32   frozen
	// query.lora_A.weight  [2 64]   float32   trainable
	// query.lora_B.weight  [64 2]   float32   trainable
	// 4,936 parameters, 256 of them trainable
}
