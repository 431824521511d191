// Package engine defines what a device does for package eval: it holds buffers
// and runs plans.
package engine

import (
	"time"

	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/peers"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A Device holds buffers and runs plans. It is safe for concurrent use.
type Device interface {
	Sealed
	plan.Target

	// String names the device, as in "cpu".
	String() string
	// Alloc returns a buffer with unspecified contents, which the garbage
	// collector frees, or an error if memory does not allow it.
	Alloc(bytes int) (Buffer, error)
	// Compile prepares a plan for running.
	Compile(p *plan.Plan) (Program, error)
}

// Sealed is implemented by embedding Seal. It lets the public type of a device
// hide the methods above, so that they can change.
type Sealed interface{ sealed() }

// Seal implements Sealed.
type Seal struct{}

func (Seal) sealed() {}

// A Buffer is memory on a device.
type Buffer interface {
	// Read copies the bytes that start at offset into dst.
	Read(dst []byte, offset int) error
	// Write copies src to the bytes that start at offset.
	Write(src []byte, offset int) error
}

// A Program is a compiled plan. It is safe for concurrent use.
type Program interface {
	// Run runs the steps in order, and returns how many were finished.
	Run(args Args) (int, error)
}

// Args is what differs between runs of a plan.
type Args struct {
	Bindings []Binding
	Scalars  []dtype.Scalar
	Group    *peers.Group // of a plan with exchanges
	// Deferred lets Run return before it is known that the steps succeed. If they do not, no variable
	// changes, and the error is that of the device's next run and of reading the results.
	Deferred bool

	// AfterStep, if not nil, is told of each finished step, and can read its
	// operands. An error from it ends the run.
	AfterStep func(step int, elapsed time.Duration, read SlotReader) error
}

// A SlotReader returns a copy of the bytes in a slot of the running plan.
type SlotReader func(slot int) ([]byte, error)

// A Binding is the memory behind one of a plan's bound slots.
type Binding struct {
	Buffer Buffer
	Offset int // in bytes
}
