// Package fault holds the errors with which data stops a run, on any device.
package fault

import (
	"errors"
	"math"

	"github.com/scree-ml/scree/backend"
)

// NotFiniteIndex is the index with which a graph stops its own run, when a number that it checks is not finite.
const NotFiniteIndex = math.MinInt64 + 1

// ErrNotFinite is the error of such a run.
var ErrNotFinite = errors.New("the loss or a gradient is not finite, so no weight was changed; if training diverged, lower the learning rate")

// OfIndex returns the error of a run that met an index out of range.
func OfIndex(found *backend.IndexError) error {
	if found.Index == NotFiniteIndex {
		return ErrNotFinite
	}
	return found
}
