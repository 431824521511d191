package graph

import (
	"cmp"
	"slices"
)

// Gradients are taken with respect to origins: Watch nodes, and the current
// versions of trainable variables. Each node remembers one origin that it
// depends on, which is enough to know that its history may still be needed.

// MakeOrigin lets gradients be taken with respect to n, a new node.
func (n *Node) MakeOrigin() *Node {
	n.source.Store(n)
	return n
}

// Retire ends n's time as an origin.
func (n *Node) Retire() { n.retired.Store(true) }

// IsOrigin reports whether n is an origin that has not been retired.
func (n *Node) IsOrigin() bool { return n.source.Load() == n && !n.retired.Load() }

// MarkLearning notes that a gradient was taken with respect to n.
func (n *Node) MarkLearning() { n.learning.Store(true) }

// IsLearning reports whether a gradient was taken with respect to n, which
// suggests that it is about to be replaced.
func (n *Node) IsLearning() bool { return n.learning.Load() }

// Tracked reports whether a gradient may reach an origin through n.
func (n *Node) Tracked() bool { return n.source.Load() != nil }

func (n *Node) inheritSource(inputs []*Node) {
	if n.op == Detach || !n.dtype.IsFloat() {
		return
	}
	for _, in := range inputs {
		if source := in.source.Load(); source != nil {
			n.source.Store(source)
			if !source.retired.Load() {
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
	live, history := findOrigin(n.Inputs())
	if live != nil {
		if !n.IsOrigin() {
			n.source.Store(live)
		}
		return
	}
	for _, m := range append(history, n) {
		if m.op != Data && !m.IsOrigin() {
			m.source.Store(nil)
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
func findOrigin(nodes []*Node) (live *Node, history []*Node) {
	history = Walk(nodes, func(m *Node) []*Node {
		source := m.source.Load()
		if source != nil && !source.retired.Load() {
			live = source
		}
		if source == nil || live != nil {
			return nil
		}
		return m.Inputs()
	})
	return live, history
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
