package graph

import (
	"cmp"
	"slices"
	"sync/atomic"
)

// history is what a node knows of the gradients that may flow through it.
//
// Gradients are taken with respect to origins: Watch nodes, and the current
// versions of trainable variables. Each node remembers one origin that it
// depends on, which is enough to know that its inputs may still be needed.
type history struct {
	origin    atomic.Pointer[Node]
	retired   atomic.Bool // of an origin: an update has replaced it, or it is suspended
	suspended atomic.Bool // of an origin: its variable is frozen, and may be thawed
	severed   atomic.Bool // its inputs have been replaced by the suspended origins behind them
}

// keptHistories counts the evaluated nodes that have kept their inputs since an origin last retired.
var keptHistories atomic.Int64

// KeptHistories returns that count. In training it stays small.
func KeptHistories() int { return int(keptHistories.Load()) }

// MakeOrigin lets gradients be taken with respect to n, a new node.
func (n *Node) MakeOrigin() *Node {
	n.origin.Store(n)
	return n
}

// Retire ends n's time as an origin.
func (n *Node) Retire() {
	n.suspended.Store(false)
	if !n.retired.Swap(true) && n.origin.Load() == n {
		keptHistories.Store(0)
	}
}

// Suspend retires n until Resume.
func (n *Node) Suspend() {
	n.Retire()
	n.suspended.Store(true)
}

// Resume makes a suspended node an origin again.
func (n *Node) Resume() {
	n.retired.Store(false)
	n.suspended.Store(false)
}

// Severed reports whether n dropped its history while the origins behind it were
// suspended. The origins are now its inputs, and no gradient can reach them through it.
func (n *Node) Severed() bool { return n.severed.Load() }

// IsOrigin reports whether n is an origin that has not been retired.
func (n *Node) IsOrigin() bool { return n.origin.Load() == n && !n.retired.Load() }

// Tracked reports whether a gradient may reach an origin through n.
func (n *Node) Tracked() bool { return n.origin.Load() != nil }

func (n *Node) inheritOrigin(inputs []*Node) {
	if n.op == Detach || !n.dtype.IsFloat() {
		return
	}
	for _, in := range inputs {
		if origin := in.origin.Load(); origin != nil {
			n.origin.Store(origin)
			if !origin.retired.Load() {
				return
			}
		}
	}
}

// Forget ends the history of n, which has a value, unless a gradient can still
// flow through it to an origin.
func (n *Node) Forget() {
	if n.op == Data {
		return
	}
	if !n.Tracked() {
		n.inputs.Store(nil)
		return
	}
	live, tracked := findOrigin(n.Inputs())
	if live != nil {
		if !n.IsOrigin() {
			n.origin.Store(live)
		}
		keptHistories.Add(1)
		return
	}
	if suspended := slices.DeleteFunc(slices.Clone(tracked), func(m *Node) bool { return !m.suspended.Load() }); len(suspended) > 0 {
		n.severed.Store(true)
		n.inputs.Store(&suspended)
		return
	}
	for _, m := range append(tracked, n) {
		if m.op != Data && !m.IsOrigin() {
			m.origin.Store(nil)
		}
		if m.Value() != nil {
			m.inputs.Store(nil)
		}
	}
}

// ReachesOrigin reports whether n depends on an origin that is not retired.
func (n *Node) ReachesOrigin() bool {
	if n.IsOrigin() {
		return true
	}
	live, _ := findOrigin([]*Node{n})
	return live != nil
}

// findOrigin returns an origin behind the nodes, or else all their tracked history.
func findOrigin(nodes []*Node) (live *Node, tracked []*Node) {
	tracked = Walk(nodes, func(m *Node) []*Node {
		origin := m.origin.Load()
		if origin != nil && !origin.retired.Load() {
			live = origin
		}
		if origin == nil || live != nil {
			return nil
		}
		return m.Inputs()
	})
	return live, tracked
}

// Walk returns the nodes that are reached from roots by following next, each
// once, inputs before their users.
func Walk(roots []*Node, next func(*Node) []*Node) []*Node {
	var nodes []*Node
	seen := make(map[*Node]struct{})
	visit := func(found []*Node) {
		for _, n := range found {
			if _, ok := seen[n]; !ok {
				seen[n] = struct{}{}
				nodes = append(nodes, n)
			}
		}
	}
	visit(roots)
	for i := 0; i < len(nodes); i++ {
		visit(next(nodes[i]))
	}
	slices.SortFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.id, b.id) })
	return nodes
}
