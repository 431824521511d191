package resnet

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/nn"
)

func init() {
	register(models.Family{
		Type: "timm_wrapper", New: fromTimm, Fields: []string{"architecture", "pretrained_cfg"}, OtherHeads: []string{"fc"},
		Recognizes: func(config models.Config) bool { return config["pretrained_cfg"] != nil },
	})
}

var (
	timmName   = regexp.MustCompile(`^(?:resnet(18|34|26|50|101|152|200)|wide_resnet(50|101)_(2)|resnext(50|101)_(32|64)x(4|8|16|32)d)$`)
	timmDepths = map[string][]int{
		"18": {2, 2, 2, 2}, "34": {3, 4, 6, 3}, "26": {2, 2, 2, 2}, "50": {3, 4, 6, 3}, "101": {3, 4, 23, 3}, "152": {3, 8, 36, 3}, "200": {3, 24, 36, 3},
	}
)

// timmShape reads the shape from an architecture's name.
func timmShape(architecture string) (s shape, ok bool) {
	parts := timmName.FindStringSubmatch(architecture)
	if parts == nil {
		return s, false
	}
	number := func(part int) int {
		n, _ := strconv.Atoi(parts[part]) // 0 if the name lacks it
		return n
	}
	layers := parts[1] + parts[2] + parts[4]
	s = shape{Channels: 3, Stem: 64, Widths: []int{256, 512, 1024, 2048}, Depths: timmDepths[layers], Kind: "bottleneck"}
	s.groups, s.widening = cmp.Or(number(5), 1), cmp.Or(number(3), number(5)*number(6)/64, 1)
	if layers == "18" || layers == "34" {
		s.Kind, s.Widths = "basic", []int{64, 128, 256, 512}
	}
	return s, true
}

func fromTimm(fields models.Config, _ models.Kind) (models.Model, error) {
	s, known := timmShape(fmt.Sprint(fields["architecture"]))
	pooling := fields["global_pool"]
	err := models.Check(
		models.Condition{Field: "architecture", Value: fields["architecture"], OK: known, Want: "a ResNet such as resnet18, wide_resnet50_2 or resnext50_32x4d"},
		models.Condition{Field: "model_args", Value: fields["model_args"], OK: fields["model_args"] == nil, Want: "supported"},
		models.Condition{Field: "global_pool", Value: pooling, OK: pooling == nil || pooling == "avg", Want: "avg"},
	)
	if err != nil {
		return nil, err
	}
	b := s.newBody()
	names := models.Names{"conv1": b.Stem.Conv, "bn1": b.Stem.Norm}
	for i, stage := range b.Stages {
		for j, block := range stage {
			path := fmt.Sprintf("layer%d.%d.", i+1, j)
			if u := block.Shortcut; u != nil {
				names[path+"downsample"] = []nn.Module{u.Conv, u.Norm}
			}
			for k, u := range block.Units {
				names[fmt.Sprint(path, "conv", k+1)], names[fmt.Sprint(path, "bn", k+1)] = u.Conv, u.Norm
			}
		}
	}
	width := s.Widths[len(s.Widths)-1]
	last := fields.NewClassifier(width, 0)
	labels, err := fields.Labels()
	return models.Assemble(models.Names{"timm_model": names, "fc": last}, b, models.Head{last}, models.Info{
		Prefix: "timm_model", Unprefixed: true, Width: width,
		Config: fields.With(models.Config{"architectures": []string{"TimmWrapperForImageClassification"}, "num_classes": len(labels), "label_names": labels}),
	}), err
}
