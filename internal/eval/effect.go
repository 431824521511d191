package eval

import (
	"slices"
	"sync/atomic"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/plan"
)

// An Effect is the payload of a node whose first evaluation updates a variable.
type Effect struct {
	variable *Variable
	next     atomic.Pointer[func(old *graph.Node) *graph.Node] // nil once it has been taken
}

// NewEffect returns the effect that assigns next(its value) to v.
func NewEffect(v *Variable, next func(old *graph.Node) *graph.Node) *Effect {
	e := &Effect{variable: v}
	e.next.Store(&next)
	return e
}

// withEffects adds the request's effects to the assignments. Those on one
// variable follow each other, in the order that they were made.
func withEffects(request *plan.Request, assignments []Assignment) (all []Assignment, found bool) {
	for _, entry := range request.Entries {
		effect, ok := entry.Node.Payload().(*Effect)
		if !ok {
			continue
		}
		next := effect.next.Swap(nil)
		if next == nil {
			continue
		}
		if !found {
			all, found = slices.Clone(assignments), true
		}
		i := slices.IndexFunc(all, func(a Assignment) bool { return a.Variable == effect.variable })
		if i < 0 {
			i, all = len(all), append(all, Assignment{effect.variable, effect.variable.Node()})
		}
		all[i].Value = (*next)(all[i].Value)
	}
	return all, found
}
