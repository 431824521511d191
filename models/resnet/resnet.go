// Package resnet is residual networks: transformers'
// model type "resnet", and timm's ResNets, wide ResNets and ResNeXts.
package resnet

import (
	"math"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// A shape describes a network. The fields with tags come from transformers' config.json.
type shape struct {
	Channels int    `json:"num_channels"`
	Stem     int    `json:"embedding_size"`
	Widths   []int  `json:"hidden_sizes"` // of each stage's results
	Depths   []int  `json:"depths"`
	Kind     string `json:"layer_type"` // basic or bottleneck

	StrideFirstStage bool `json:"downsample_in_first_stage"`
	StrideFirstUnit  bool `json:"downsample_in_bottleneck"` // of a bottleneck, and not its second

	// A bottleneck is widening times a quarter of its block's width, in that many groups.
	widening, groups int
}

// A unit is a convolution and its norm.
type unit struct {
	Conv *nn.Conv
	Norm *nn.BatchNorm
}

func newUnit(in, out, size, stride, groups int) *unit {
	conv := nn.NewConv2d(in, out, size, tensor.ConvConfig{Stride: []int{stride}, Padding: []int{size / 2}, Groups: groups})
	conv.Bias = nil
	nn.InitNormal(conv.Weight, math.Sqrt(2/float64(out*size*size)))
	return &unit{conv, nn.NewBatchNorm(out)}
}

func (u *unit) forward(x *tensor.Tensor) *tensor.Tensor { return u.Norm.Forward(u.Conv.Forward(x)) }

type block struct {
	Units    []*unit
	Shortcut *unit // nil if the input has the result's shape
}

func (b *block) forward(x *tensor.Tensor) *tensor.Tensor {
	y := b.Units[0].forward(x)
	for _, u := range b.Units[1:] {
		y = u.forward(y.ReLU())
	}
	if b.Shortcut != nil {
		x = b.Shortcut.forward(x)
	}
	return y.Add(x).ReLU()
}

type body struct {
	Stem   *unit
	Stages [][]*block

	Recompute nn.Recompute // of each block
}

// register adds what both ways to store a ResNet have in common.
func register(f models.Family) {
	f.Kinds, f.Optional = []models.Kind{models.SequenceClassifier}, []string{"num_batches_tracked"}
	models.Register(f)
}

// Forward gives the mean of each image's last features.
func (b *body) Forward(in models.Inputs) models.Outputs {
	x := b.Stem.forward(in.Pixels).ReLU().MaxPool2d(tensor.PoolConfig{Size: []int{3}, Stride: []int{2}, Padding: []int{1}})
	for _, stage := range b.Stages {
		for _, block := range stage {
			x = b.Recompute.Call(func() *tensor.Tensor { return block.forward(x) })
		}
	}
	return models.Outputs{Hidden: x.Mean(2, 3)}
}

func (s *shape) newBody() *body {
	b, in := &body{Stem: newUnit(s.Channels, s.Stem, 7, 2, 1), Stages: make([][]*block, len(s.Widths))}, s.Stem
	for stage, out := range s.Widths {
		for i := range s.Depths[stage] {
			stride := 1
			if i == 0 && (stage > 0 || s.StrideFirstStage) {
				stride = 2
			}
			b.Stages[stage], in = append(b.Stages[stage], s.newBlock(in, out, stride)), out
		}
	}
	return b
}

func (s *shape) newBlock(in, out, stride int) *block {
	b, inner, first := new(block), out/4*s.widening, 1
	if s.StrideFirstUnit {
		first = stride
	}
	if s.Kind == "basic" {
		b.Units = []*unit{newUnit(in, out, 3, stride, 1), newUnit(out, out, 3, 1, 1)}
	} else {
		b.Units = []*unit{newUnit(in, inner, 1, first, 1), newUnit(inner, inner, 3, stride/first, s.groups), newUnit(inner, out, 1, 1, 1)}
	}
	if in != out || stride != 1 {
		b.Shortcut = newUnit(in, out, 1, stride, 1)
	}
	return b
}
