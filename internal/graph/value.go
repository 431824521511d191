package graph

import (
	"runtime"
	"sync/atomic"

	"github.com/scree-ml/scree/internal/layout"
)

// A Value is the elements of an evaluated node.
type Value struct {
	Storage *Storage
	Layout  layout.Layout
}

// A Storage is one version of a buffer's contents. An update that writes over
// the buffer ends this version and starts another.
type Storage struct {
	Buffer any // a backend.Buffer
	Device Device
	// Owner is the name of the variable whose updates may write over the buffer.
	Owner func() string

	state atomic.Int64 // the number of readers, plus pinned; or overwritten
}

const (
	pinned      = 1 << 40
	overwritten = -1
)

// Acquire keeps the contents as they are until Release. It reports false if
// they have been overwritten.
func (s *Storage) Acquire() bool {
	return s.change(func(state int64) int64 { return state + 1 })
}

// Release undoes Acquire.
func (s *Storage) Release() { s.state.Add(-1) }

// Pin keeps the contents for good, so the next update writes to a copy. It
// reports false if they have been overwritten.
func (s *Storage) Pin() bool {
	return s.change(func(state int64) int64 { return state | pinned })
}

func (s *Storage) change(next func(int64) int64) bool {
	for {
		state := s.state.Load()
		if state == overwritten {
			return false
		}
		if s.state.CompareAndSwap(state, next(state)) {
			return true
		}
		runtime.Gosched()
	}
}

// Claim takes the buffer for writing, if nobody reads it and it is not pinned.
func (s *Storage) Claim() bool { return s.state.CompareAndSwap(0, overwritten) }

// Unclaim undoes Claim, when nothing was written.
func (s *Storage) Unclaim() { s.state.Store(0) }
