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
	origin  atomic.Pointer[Node]
	retired atomic.Bool // of an origin: an update has replaced it
}

// MakeOrigin lets gradients be taken with respect to n, a new node.
func (n *Node) MakeOrigin() *Node {
	n.origin.Store(n)
	return n
}

// Retire ends n's time as an origin.
func (n *Node) Retire() { n.retired.Store(true) }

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
