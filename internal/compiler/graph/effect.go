package graph

import "sync/atomic"

// An Effect assigns to a variable, once.
type Effect struct {
	// Variable is the supplier of any version of it.
	Variable Supplier
	// Next builds its new value.
	Next func(old *Node) *Node
	// Taken is set by the evaluation that carries the effect out.
	Taken atomic.Bool
}

// NewTrigger returns a view of x whose first evaluation carries out an effect.
func NewTrigger(x *Node, effect *Effect) *Node {
	n := Apply(Trigger, nil, x)
	n.attrs = &attributes{effect: effect}
	return n
}

// Effect returns that of a Trigger.
func (n *Node) Effect() *Effect { return n.attrs.effect }
