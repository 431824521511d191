package models

import (
	"reflect"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// Inputs is what the body of a model takes.
type Inputs struct {
	// IDs are the tokens, [batch, positions].
	IDs *tensor.Tensor
	// Positions has the shape of IDs. If it is nil, each row counts on from the cache, or from 0.
	Positions *tensor.Tensor
	// Segments, if not nil, has the shape of IDs. Each run of equal numbers is an
	// example of its own, which sees no other.
	Segments *tensor.Tensor
	// Cache, if not nil, holds the positions before these. It does not go with Segments.
	Cache *nn.Cache
	// Padding, if not nil, is a Bool [batch, keys] that is true at the positions that none may see.
	// With a cache it covers the whole capacity.
	Padding *tensor.Tensor
	// Mask, if not nil, is a Bool [batch, positions, positions] that is false where a position may not
	// see another. It does not go with a cache, and a body gets one only within its [Parts.MaskedUpTo].
	Mask *tensor.Tensor

	// The rest are for a [Network].

	// Types, if not nil, has the shape of IDs. It is 1 in the second text of a pair.
	Types *tensor.Tensor
	// Pixels, [batch, channels, height, width], take the place of all those for a model of images.
	Pixels *tensor.Tensor
	// Picked, if not nil, lists the only tokens whose vectors are wanted, counted along one row after another.
	Picked *tensor.Tensor
}

// Pick turns a vector for each token, [batch, positions, width], into [wanted tokens, width].
func (in Inputs) Pick(x *tensor.Tensor) *tensor.Tensor {
	if x = x.Flatten(0, 1); in.Picked != nil {
		return x.IndexSelect(0, in.Picked)
	}
	return x
}

// PositionIDs returns Positions or, if that is nil, the vector that it stands for.
func (in Inputs) PositionIDs() *tensor.Tensor {
	if in.Positions != nil {
		return in.Positions
	}
	return in.Cache.Positions(in.IDs.Dim(1))
}

// Parts is a model's body and its head, apart. With those, examples of uneven
// length train without padding, and the logits are never held whole.
type Parts struct {
	// Of is the model that they are parts of. A model that embeds another gets its
	// Parts method too, but may compute something else, and this tells them apart.
	Of Model
	// Body maps inputs to [batch, positions, width]. It must honour all their fields, and depend on nothing else
	// that changes, since generation replays its plan.
	Body func(Inputs) *tensor.Tensor
	// Head maps that to the logits.
	Head *nn.Linear
	// MaskedUpTo is the length of the longest segment in which a token depends on nothing but its position and what
	// the Mask lets it see, as it does not past a sliding window. Within that, answers can share one copy of their prompt.
	MaskedUpTo int
}

// PartsOf returns the parts of a model that has a method Parts() Parts of its own.
func PartsOf(model Model) (parts Parts, ok bool) {
	if separable, ok := model.(interface{ Parts() Parts }); ok {
		parts = separable.Parts()
	}
	return parts, reflect.ValueOf(model).Comparable() && parts.Of == model
}
