// Package fault holds the errors with which data stops a run, on any device.
package fault

import (
	"errors"
	"math"

	"github.com/scree-ml/scree/backend"
)

// A graph stops its own run with one of these indices.
const (
	NotFiniteIndex  = math.MinInt64 + 1 // a number that it checks is not finite
	BadWeightsIndex = math.MinInt64 + 2 // weights to draw by are no distribution
)

// ErrNotFinite is the error of NotFiniteIndex.
var ErrNotFinite = errors.New("the loss or a gradient is not finite, so no weight was changed; if training diverged, lower the learning rate")

// OfIndex returns the error of a run that met an index out of range.
func OfIndex(found *backend.IndexError) error {
	switch found.Index {
	case NotFiniteIndex:
		return ErrNotFinite
	case BadWeightsIndex:
		return errors.New("multinomial: a weight is negative or not finite, or too few are above 0; if they are logits, take their softmax")
	}
	return found
}
