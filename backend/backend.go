// Package backend names what all devices have in common. Packages cpu and cuda
// provide them.
package backend

import "github.com/scree-ml/scree/internal/compiler/engine"

// A Device is where tensors are held and computed. Its String names it, as in
// "cpu". It is safe for concurrent use.
type Device interface {
	String() string
	engine.Sealed // only this module's packages implement it
}
