package resnet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/scree-ml/scree/models"
)

func init() {
	register(models.Family{Type: "resnet", New: fromTransformers, Fields: slices.Collect(maps.Keys(models.Config{}.With(shape{})))})
}

func (s *shape) check() error {
	within := func(values []int, lo, hi int) bool {
		return len(values) > 0 && slices.Min(values) >= lo && slices.Max(values) <= hi
	}
	return models.Check(
		models.Between("embedding_size", s.Stem, 1, 1<<16),
		models.Condition{Field: "hidden_sizes", Value: s.Widths, OK: within(s.Widths, 4, 1<<16) && len(s.Widths) <= 16, Want: "up to 16 numbers between 4 and 65536"},
		models.Condition{Field: "depths", Value: s.Depths, OK: within(s.Depths, 1, 1<<10) && len(s.Depths) == len(s.Widths), Want: "1 to 1024 for each of hidden_sizes"},
		models.Condition{Field: "layer_type", Value: s.Kind, OK: s.Kind == "basic" || s.Kind == "bottleneck", Want: "basic or bottleneck"},
	)
}

func fromTransformers(fields models.Config, _ models.Kind) (models.Model, error) {
	s := shape{Channels: 3, Stem: 64, Widths: []int{256, 512, 1024, 2048}, Depths: []int{3, 4, 6, 3}, Kind: "bottleneck", widening: 1, groups: 1}
	if err := fields.Decode(&s); err != nil {
		return nil, err
	}
	relu := models.Condition{Field: "hidden_act", Value: fields["hidden_act"], OK: fields["hidden_act"] == nil || fields["hidden_act"] == "relu", Want: "relu"}
	if err := cmp.Or(s.check(), models.Check(relu, models.Between("num_channels", s.Channels, 3, 3))); err != nil {
		return nil, err
	}
	b, names := s.newBody(), make(models.Names)
	name := func(path string, u *unit) {
		if u != nil {
			names[path] = models.Names{"convolution": u.Conv, "normalization": u.Norm}
		}
	}
	name("embedder.embedder", b.Stem)
	for i, stage := range b.Stages {
		for j, block := range stage {
			path := fmt.Sprintf("encoder.stages.%d.layers.%d", i, j)
			name(path+".shortcut", block.Shortcut)
			for k, u := range block.Units {
				name(fmt.Sprint(path, ".layer.", k), u)
			}
		}
	}
	width := s.Widths[len(s.Widths)-1]
	last := fields.NewClassifier(width, 0)
	return models.Assemble(models.Names{"resnet": names, "classifier": models.Names{"1": last}}, b, models.Head{last}, models.Info{
		Prefix: "resnet", Width: width,
		Config: fields.With(models.Config{"architectures": []string{"ResNetForImageClassification"}}),
	}), nil
}
