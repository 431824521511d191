package nn

import (
	"fmt"
	"maps"
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// A Snapshot is the values that a module's variables once had, by name. Later updates
// leave it as it is. It is a [Source], so [LoadFrom] brings it back.
type Snapshot map[string]*tensor.Tensor

// NewSnapshot returns the current values of m.
func NewSnapshot(m Module) Snapshot {
	snapshot := Snapshot(State(m))
	for name, value := range snapshot {
		snapshot[name] = value.Detach().Clone()
	}
	return snapshot
}

// Names returns the names in order.
func (s Snapshot) Names() []string { return slices.Sorted(maps.Keys(s)) }

// Tensor returns one of the values.
func (s Snapshot) Tensor(name string) (*tensor.Tensor, error) {
	if s[name] == nil {
		return nil, fmt.Errorf("the snapshot has no tensor %s", name)
	}
	return s[name], nil
}

// Copy gives each variable of dst the value of the one with its name in src, as a target network needs.
// If their variables do not match, it changes nothing and returns a [*MismatchError].
func Copy(dst, src Module) error { return MoveAverage(dst, src, 0) }

// MoveAverage keeps average an exponential moving average of m: each parameter becomes decay times
// itself plus 1-decay times that of m. Buffers are copied. Start with [Copy], which this otherwise
// resembles, and keep the average in Float32, since a half type would lose its small steps.
func MoveAverage(average, m Module, decay float64) error {
	if !(0 <= decay && decay <= 1) {
		return fmt.Errorf("decay %v is not in [0, 1]", decay)
	}
	source := Snapshot(State(m))
	var assignments []tensor.Assignment
	err := eachMatch(average, source, func(v NamedVariable, next *tensor.Tensor) error {
		old := v.Variable.Value()
		next = next.To(old.Device())
		if decay > 0 && !v.Buffer && old.DType().IsFloat() {
			next = old.Add(next.FullPrecision().Sub(old).Mul(1 - decay))
		}
		assignments = append(assignments, v.Variable.Assign(next.Detach()))
		return nil
	})
	if err != nil {
		return err
	}
	return tensor.Commit(assignments)
}
