package nn

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/scree-ml/scree/internal/suggest"
	"github.com/scree-ml/scree/tensor"
)

// LoRAConfig describes low-rank adapters, which add (Alpha/Rank)·B·A to weights.
type LoRAConfig struct {
	Rank  int
	Alpha float64
	// Targets picks the Linear layers whose names are, or end with a dot and, one
	// of these.
	Targets []string
	// Dropout applies to the adapters' inputs.
	Dropout float64
}

// An adapter has the names that Python's peft gives it.
type adapter struct {
	down    *Linear `nn:"lora_A"`
	up      *Linear `nn:"lora_B"`
	dropout Dropout
	scale   float64
}

// project returns the input of the up projection.
func (a *adapter) project(x *tensor.Tensor) *tensor.Tensor {
	return a.down.Forward(a.dropout.Forward(x)).Mul(a.scale)
}

// AddLoRA freezes m and gives trainable adapters to the targeted layers. They
// start at zero, so m computes what it did. Make optimizers afterwards.
func AddLoRA(m Module, c LoRAConfig) error {
	if c.Rank <= 0 || !(c.Alpha > 0) || !(c.Dropout >= 0 && c.Dropout < 1) || len(c.Targets) == 0 {
		return errors.New("LoRA needs a positive rank and alpha, some targets, and a dropout that is at least 0 and less than 1")
	}
	layers, err := c.pick(m)
	if err != nil {
		return err
	}
	SetTrainable(m, false)
	for _, l := range layers {
		weight := l.Weight.Value()
		out, in := weight.Dim(0), weight.Dim(1)
		if l.Transposed {
			out, in = in, out
		}
		l.lora = &adapter{
			down: &Linear{Weight: uniformByFanIn(in, c.Rank, in)}, up: &Linear{Weight: tensor.NewVariable(tensor.Zeros(out, c.Rank))},
			dropout: Dropout{P: c.Dropout}, scale: c.Alpha / float64(c.Rank),
		}
		ToDType(l.lora, weight.DType())
		ToDevice(l.lora, weight.Device())
	}
	return nil
}

func (c LoRAConfig) pick(m Module) (layers []*Linear, err error) {
	// A weight that another layer has too could not be merged.
	users := make(map[*tensor.Variable]int)
	for _, e := range Find[Embedding](m) {
		users[e.Weight]++
	}
	var known []string
	for name, l := range Find[Linear](m) {
		users[l.Weight]++
		known = append(known, name[strings.LastIndex(name, ".")+1:])
	}
	for _, target := range c.Targets {
		found := false
		for name, l := range Find[Linear](m) {
			switch {
			case !strings.HasSuffix("."+name, "."+target):
				continue
			case l.lora != nil:
				return nil, fmt.Errorf("%s has an adapter already", name)
			case users[l.Weight] > 1:
				return nil, fmt.Errorf("%s shares its weight with another layer, so its adapter could not be merged", name)
			case !slices.Contains(layers, l):
				layers = append(layers, l)
			}
			found = true
		}
		if !found {
			return nil, errors.New(suggest.Unknown("linear layer", target, known))
		}
	}
	return layers, nil
}

// Adapters returns a module that holds only the adapters of m, under the same
// names, for saving and loading them by themselves.
func Adapters(m Module) Module {
	adapters := make(map[string]*adapter)
	for name, a := range Find[adapter](m) {
		adapters[name] = a
	}
	return adapters
}

// MergedState is [State] with each adapter added into its layer's weight, for a
// model that has none. It does not change m.
func MergedState(m Module) map[string]*tensor.Tensor {
	state, names := State(m), make(map[*tensor.Variable]string)
	for _, v := range Variables(m) {
		names[v.Variable] = v.Name
	}
	for _, l := range Find[Linear](m) {
		if l.lora == nil {
			continue
		}
		down, up := l.lora.down.Weight, l.lora.up.Weight
		change := up.Value().MatMul(down).Mul(l.lora.scale)
		if l.Transposed {
			change = change.T()
		}
		state[names[l.Weight]] = l.Weight.Value().Add(change).Detach()
		delete(state, names[down])
		delete(state, names[up])
	}
	return state
}
