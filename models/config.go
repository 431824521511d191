package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// A Config holds the fields of a Hugging Face config.json.
type Config map[string]any

// A FieldError is a field of a Config that is unknown, wrong or not supported.
type FieldError struct{ Field, Reason string }

// Error names the field and the reason.
func (e *FieldError) Error() string { return e.Field + ": " + e.Reason }

// Decode sets the fields of the struct that v points to, by their JSON tags, and
// leaves alone the fields that the config lacks.
func (c Config) Decode(v any) error {
	for field, value := range c {
		encoded, err := json.Marshal(Config{field: value})
		if err == nil {
			err = json.Unmarshal(encoded, v)
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return &FieldError{field, fmt.Sprintf("%v is not of type %v", value, wrong.Type)}
		} else if err != nil {
			return &FieldError{field, err.Error()}
		}
	}
	return nil
}

// With returns a copy of c that also has the fields of v: another Config, or a struct by its
// JSON tags. It panics if v cannot be encoded.
func (c Config) With(v any) Config {
	merged, more := make(Config), Config(nil)
	encoded, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(encoded, &more)
	}
	maps.Copy(merged, c)
	maps.Copy(merged, more)
	if err != nil {
		panic(err)
	}
	return merged
}

// A Condition is a condition on one field, for [Check].
type Condition struct {
	Field string
	Value any
	OK    bool
	Want  string // completes "the value is not …"
}

// Check returns a [*FieldError] for the first condition that does not hold.
func Check(conditions ...Condition) error {
	for _, condition := range conditions {
		if !condition.OK {
			return &FieldError{condition.Field, fmt.Sprintf("%v is not %s", condition.Value, condition.Want)}
		}
	}
	return nil
}

// Between is the condition that a field is in [lo, hi].
func Between[T int | float64](field string, value, lo, hi T) Condition {
	return Condition{field, value, value >= lo && value <= hi, fmt.Sprint("between ", lo, " and ", hi)}
}

// Activation returns the function that a config names, and the condition that there is one.
func Activation(field, name string) (func(*tensor.Tensor) *tensor.Tensor, Condition) {
	return activations[name], Condition{field, name, activations[name] != nil, fmt.Sprint("one of ", slices.Sorted(maps.Keys(activations)))}
}

var activations = map[string]func(*tensor.Tensor) *tensor.Tensor{
	"gelu_new": (*tensor.Tensor).GELUTanh, "gelu_pytorch_tanh": (*tensor.Tensor).GELUTanh, "gelu_fast": (*tensor.Tensor).GELUTanh,
	"gelu": (*tensor.Tensor).GELU, "relu": (*tensor.Tensor).ReLU, "tanh": (*tensor.Tensor).Tanh,
	"silu": (*tensor.Tensor).SiLU, "swish": (*tensor.Tensor).SiLU,
}

// Tokens returns a field that holds no id, one, or a list of them.
func (c Config) Tokens(field string) []int32 {
	var list struct{ IDs []int32 }
	if (Config{"ids": c[field]}).Decode(&list) != nil {
		_ = Config{"ids": []any{c[field]}}.Decode(&list) // anything else names no token
	}
	return list.IDs
}
