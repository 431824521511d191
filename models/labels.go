package models

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/scree-ml/scree/nn"
)

// maxLabels is the most outputs that a head can have.
const maxLabels = 1 << 20

// Labels returns the name of each output of a classifier's head. Outputs that the config does not name are LABEL_0 and so on.
func (c Config) Labels() ([]string, error) {
	var fields struct {
		Names     map[int]string `json:"id2label"`
		Count     int            `json:"num_labels"`
		TimmNames []string       `json:"label_names"`
		TimmCount int            `json:"num_classes"`
	}
	if err := c.Decode(&fields); err != nil {
		return nil, err
	}
	count := cmp.Or(fields.Count, len(fields.Names), len(fields.TimmNames), fields.TimmCount, 2)
	if err := Check(Between("num_labels", count, 1, maxLabels)); err != nil {
		return nil, err
	}
	labels := make([]string, count)
	for id := range labels {
		name, named := fields.Names[id]
		switch {
		case len(fields.Names) == count && !named:
			return nil, &FieldError{"id2label", fmt.Sprintf("it has %d labels, and none of them is number %d", count, id)}
		case len(fields.Names) == count:
			labels[id] = name
		case len(fields.TimmNames) == count:
			labels[id] = fields.TimmNames[id]
		default:
			labels[id] = "LABEL_" + strconv.Itoa(id)
		}
	}
	return labels, nil
}

// WithLabels returns a copy of c whose head has an output for each label.
func (c Config) WithLabels(labels []string) Config {
	names, ids := make(map[int]string), make(map[string]int)
	for id, label := range labels {
		names[id], ids[label] = label, id
	}
	labelled := c.With(Config{"id2label": names, "label2id": ids})
	for _, other := range []string{"num_labels", "_num_labels", "label_names", "label_descriptions", "num_classes"} {
		delete(labelled, other)
	}
	return labelled
}

// NewClassifier returns the last layer of a head, with an output for each of the config's labels. Its weights are
// normal with that deviation, as in transformers, or as in [nn.NewLinear] if that is 0.
func (c Config) NewClassifier(width int, deviation float64) *nn.Linear {
	labels, _ := c.Labels() // they are checked before a family is asked
	layer := nn.NewLinear(width, len(labels))
	if deviation > 0 {
		InitLinears(layer, deviation)
	}
	return layer
}

// InitLinears starts the linear layers of m again as transformers does: weights from a normal distribution, and biases of 0.
func InitLinears(m nn.Module, deviation float64) {
	for _, layer := range nn.Find[nn.Linear](m) {
		nn.InitNormal(layer.Weight, deviation)
		if layer.Bias != nil {
			nn.InitConstant(layer.Bias, 0)
		}
	}
}
