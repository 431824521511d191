// Package vit is the vision transformer: an encoder of an image's patches.
package vit

import (
	"cmp"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/block"
	"github.com/scree-ml/scree/models/encoder"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

func init() {
	models.Register(models.Family{Type: "vit", New: build, Kinds: []models.Kind{models.SequenceClassifier}, Optional: []string{"pooler.dense", "mask_token"}, Fields: encoder.Fields(nil, "image_size", "patch_size", "num_channels", "qkv_bias")})
}

type body struct {
	Patches   *nn.Conv
	Class     *tensor.Variable // [1, 1, width], which goes before the patches
	Positions *tensor.Variable // [1, 1 + patches, width]
	Dropout   *nn.Dropout
	Stack     *block.Stack
}

// Forward gives the vector of each image's class token.
func (b *body) Forward(in models.Inputs) models.Outputs {
	patches := b.Patches.Forward(in.Pixels).Flatten(2, 3).Transpose(1, 2)
	x := tensor.Cat(1, b.Class.Value().Broadcast(patches.Dim(0), 1, patches.Dim(2)), patches).Add(b.Positions)
	classes := models.Inputs{Picked: tensor.Arange(x.Dim(0)).Mul(x.Dim(1))}
	return models.Outputs{Hidden: b.Stack.Forward(b.Dropout.Forward(x), classes)}
}

func build(fields models.Config, _ models.Kind) (models.Model, error) {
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
	err := models.Check(
		models.Between("num_channels", own.Channels, 3, 3), models.Between("image_size", own.Side, 1, 1<<12), models.Between("patch_size", own.Patch, 1, own.Side),
	)
	if err != nil {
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
		"encoder.layer": encoder.BlockNames(b.Stack, func(b *block.Block, a block.Attention, mlp *block.MLP) models.Names {
			if !own.Bias {
				a.Query.Bias, a.Key.Bias, a.Value.Bias = nil, nil, nil
			}
			return models.Names{
				"layernorm_before": b.MixerNorm, "attention.output.dense": a.Out,
				"attention.attention": models.Names{"query": a.Query, "key": a.Key, "value": a.Value},
				"layernorm_after":     b.FeedForwardNorm, "intermediate.dense": mlp.Up, "output.dense": mlp.Down,
			}
		}),
	}
	last := fields.NewClassifier(c.Width, c.InitRange)
	return models.Assemble(models.Names{"vit": names, "classifier": last}, b, models.Head{last}, models.Info{
		Config: fields.With(models.Config{"architectures": []string{"ViTForImageClassification"}}),
		Prefix: "vit", Width: c.Width, HeadWidth: c.Width / c.Heads, ImageSide: own.Side,
	}), nil
}
