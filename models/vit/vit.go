// Package vit registers the model type "vit" with package models: the vision
// transformer, an encoder of an image's patches.
package vit

import (
	"cmp"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/encoder"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func init() {
	models.Register(models.Family{Type: "vit", NewNetwork: build, Fields: encoder.Fields(nil, "image_size", "patch_size", "num_channels", "qkv_bias")})
}

type body struct {
	Patches   *nn.Conv
	Class     *tensor.Variable // [1, 1, width], which goes before the patches
	Positions *tensor.Variable // [1, 1 + patches, width]
	Dropout   *nn.Dropout
	Stack     *encoder.Stack
}

// Encode returns the vector of each image's class token.
func (b *body) Encode(in models.Inputs) *tensor.Tensor {
	patches := b.Patches.Forward(in.Pixels).Flatten(2, 3).Transpose(1, 2)
	x := tensor.Cat(1, b.Class.Value().Broadcast(patches.Dim(0), 1, patches.Dim(2)), patches).Add(b.Positions)
	return b.Stack.Apply(b.Dropout.Forward(x), models.Inputs{Picked: tensor.Arange(x.Dim(0)).Mul(x.Dim(1))})
}

func build(fields models.Config, head models.Head) (*models.Network, error) {
	c := encoder.Base()
	c.PreNorm = true
	own := struct {
		Side     int  `json:"image_size"`
		Patch    int  `json:"patch_size"`
		Channels int  `json:"num_channels"`
		Bias     bool `json:"qkv_bias"`
	}{224, 16, 3, true}
	if err := cmp.Or(c.Read(fields, nil), fields.Decode(&own)); err != nil {
		return nil, err
	}
	if err := cmp.Or(models.CheckImageModel(head, own.Channels), models.Check(models.Between("image_size", own.Side, 1, 1<<12), models.Between("patch_size", own.Patch, 1, own.Side))); err != nil {
		return nil, err
	}
	random := func(positions int) *tensor.Variable {
		return tensor.NewVariable(tensor.SharedRNG().Normal(1, positions, c.Width).Mul(c.InitRange))
	}
	across := own.Side / own.Patch
	b := &body{
		Patches: nn.NewConv2d(own.Channels, c.Width, own.Patch, tensor.ConvConfig{Stride: []int{own.Patch}}),
		Class:   random(1), Positions: random(1 + across*across), Dropout: nn.NewDropout(c.Dropout), Stack: c.NewStack(),
	}
	names := models.Names{
		"embeddings": models.Names{"patch_embeddings.projection": b.Patches, "cls_token": b.Class, "position_embeddings": b.Positions},
		"layernorm":  b.Stack.Norm,
		"encoder.layer": b.Stack.Names(func(b *encoder.Block) models.Names {
			a := b.Attention
			if !own.Bias {
				a.Query.Bias, a.Key.Bias, a.Value.Bias = nil, nil, nil
			}
			return models.Names{
				"layernorm_before": b.AttentionNorm, "attention.attention": models.Names{"query": a.Query, "key": a.Key, "value": a.Value}, "attention.output.dense": a.Out,
				"layernorm_after": b.MLPNorm, "intermediate.dense": b.Up, "output.dense": b.Down,
			}
		}),
	}
	last := fields.NewClassifier(c.Width, c.InitRange)
	return &models.Network{
		Names: models.Names{"vit": names, "classifier": last}, Prefix: "vit", Body: b, Head: nn.Sequential{last}, Width: c.Width, Side: own.Side,
		Config: fields.With(models.Config{"architectures": []string{"ViTForImageClassification"}}),
	}, nil
}
