package config

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/scree-ml/scree/nn"
)

// LoRA is the section model.lora. The keys after the first four are peft's.
type LoRA struct {
	Rank    int      `yaml:"rank"`
	Alpha   float64  `yaml:"alpha,omitempty"`
	Targets []string `yaml:"targets"`
	Dropout float64  `yaml:"dropout"`

	RankStabilized bool               `yaml:"use_rslora,omitempty"`
	DoRA           bool               `yaml:"use_dora,omitempty"`
	Ranks          map[string]int     `yaml:"rank_pattern,omitempty"`
	Alphas         map[string]float64 `yaml:"alpha_pattern,omitempty"`
	Layers         []int              `yaml:"layers_to_transform,omitempty"`
	Whole          []string           `yaml:"modules_to_save,omitempty"`
	KeepTied       bool               `yaml:"ensure_weight_tying,omitempty"`
}

// Config takes a lone target that is no plain name as a regular expression.
func (l LoRA) Config() nn.LoRAConfig {
	c := nn.LoRAConfig{
		Rank: l.Rank, Alpha: l.Alpha, Targets: l.Targets, Dropout: l.Dropout, RankStabilized: l.RankStabilized, DoRA: l.DoRA,
		Ranks: l.Ranks, Alphas: l.Alphas, Layers: l.Layers, Whole: l.Whole, KeepTied: l.KeepTied,
	}
	if len(c.Targets) == 1 && strings.ContainsAny(c.Targets[0], `*+?|([\^$`) {
		c.Pattern, c.Targets = c.Targets[0], nil
	}
	return c
}

// String is as checkpoints of format 1 have it, with the later keys only if they are set.
func (l LoRA) String() string {
	text := fmt.Sprintf("{Rank:%v Alpha:%v Targets:%v Dropout:%v}", l.Rank, l.Alpha, l.Targets, l.Dropout)
	for field, value := range reflect.ValueOf(l).Fields() {
		if field.Index[0] >= 4 && !value.IsZero() {
			text += fmt.Sprintf(" %s:%v", field.Name, value)
		}
	}
	return text
}
