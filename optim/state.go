package optim

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/scree-ml/scree/tensor"
)

// describe lists what saved state is for, a line for each parameter.
func (o *Optimizer) describe() []string {
	lines := make([]string, len(o.params))
	for i, p := range o.params {
		lines[i] = fmt.Sprint(p.Name(), " ", p.Value().Shape())
	}
	return lines
}

// Save writes the number of steps and the state of every parameter to a
// safetensors file. Gradients that have been accumulated are not part of that.
// Of several processes all must call it, and the first writes.
func (o *Optimizer) Save(path string) error {
	tensors := make(map[string]*tensor.Tensor)
	for i, s := range o.slots {
		for name, v := range s.state {
			tensors[fmt.Sprint(i, ".", name)] = v.Value()
		}
	}
	var err error
	if o.sharded() {
		err = o.collect(tensors)
	}
	if err != nil || o.Processes.Rank() > 0 {
		return err
	}
	return tensor.Save(tensors, path, map[string]string{"steps": strconv.Itoa(o.steps), "params": strings.Join(o.describe(), "\n")})
}

// Load continues from what Save wrote for the same parameters and rules, with
// any number of processes, sharded or not.
func (o *Optimizer) Load(path string) error {
	file, err := tensor.Open(path)
	if err != nil {
		return err
	}
	if err = o.load(file); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return errors.Join(err, file.Close())
}

func (o *Optimizer) load(file *tensor.File) error {
	steps, err := strconv.Atoi(file.Metadata()["steps"])
	if err != nil || steps < 0 {
		return errors.New("this is not an optimizer's state")
	}
	saved, ours := append(strings.Split(file.Metadata()["params"], "\n"), "nothing"), append(o.describe(), "nothing")
	for i := range min(len(saved), len(ours)) {
		if saved[i] != ours[i] {
			return fmt.Errorf("it has state for %s where this optimizer has %s", saved[i], ours[i])
		}
	}
	for _, s := range o.slots {
		clear(s.state)
	}
	for _, key := range file.Names() {
		number, name, _ := strings.Cut(key, ".")
		i, err := strconv.Atoi(number)
		if err != nil || i < 0 || i >= len(o.slots) {
			return fmt.Errorf("tensor %q belongs to no parameter", key)
		}
		if !o.owns(i) {
			continue
		}
		value, err := file.Tensor(key)
		if err != nil {
			return err
		}
		v := newState(o.params[i], name, tensor.ZerosLike(value))
		if err := v.Set(value); err != nil { // now, so that only one is held twice
			return err
		}
		o.slots[i].state[name] = v
	}
	o.steps, o.weight = steps, 0
	return nil
}
