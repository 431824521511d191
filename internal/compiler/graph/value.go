package graph

import (
	"runtime"
	"sync/atomic"

	"github.com/scree-ml/scree/internal/compiler/layout"
)

// A Value is the elements of an evaluated node.
type Value struct {
	Storage *Storage
	Layout  layout.Layout
}

// evaluation is what evaluating has left in a node.
type evaluation struct {
	value    atomic.Pointer[Value]
	computed atomic.Int32
	deferred atomic.Bool
}

// Value returns the node's elements, or nil if it has not been evaluated.
func (n *Node) Value() *Value { return n.value.Load() }

// SetValue gives the node its elements, unless it has them already.
func (n *Node) SetValue(v *Value) { n.value.CompareAndSwap(nil, v) }

// TimesComputed returns how many evaluations have called CountComputed.
func (n *Node) TimesComputed() int { return int(n.computed.Load()) }

// CountComputed notes that an evaluation computed n without keeping it.
func (n *Node) CountComputed() { n.computed.Add(1) }

// Defer lets the evaluation that has n among its outputs return while a device still works on it.
func (n *Node) Defer() { n.deferred.Store(true) }

// Deferred reports whether Defer has been called.
func (n *Node) Deferred() bool { return n.deferred.Load() }

// A Storage is one version of a buffer's contents. An update that writes over
// the buffer ends this version and starts another.
type Storage struct {
	Buffer any // an engine.Buffer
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
