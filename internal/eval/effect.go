package eval

import (
	"slices"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// NewEffect returns the effect that assigns next(its value) to v.
func NewEffect(v *Variable, next func(old *graph.Node) *graph.Node) *graph.Effect {
	return &graph.Effect{Variable: &version{variable: v}, Next: next}
}

// takeEffects returns the request's effects that no evaluation has taken yet, in
// the order that they were made.
func takeEffects(request *plan.Request) (effects []*graph.Effect) {
	for _, entry := range request.Entries {
		if n := entry.Node; n.Op() == graph.Trigger && !n.Effect().Taken.Swap(true) {
			effects = append(effects, n.Effect())
		}
	}
	return effects
}

// giveBack leaves effects to a later evaluation, after one that failed.
func giveBack(effects []*graph.Effect) {
	for _, effect := range effects {
		effect.Taken.Store(false)
	}
}

// withEffects adds effects to the assignments. Effects on one variable follow each other.
func withEffects(assignments []Assignment, effects []*graph.Effect) []Assignment {
	all := slices.Clone(assignments)
	for _, effect := range effects {
		variable := effect.Variable.(*version).variable
		i := slices.IndexFunc(all, func(a Assignment) bool { return a.Variable == variable })
		if i < 0 {
			i, all = len(all), append(all, Assignment{variable, variable.Node()})
		}
		all[i].Value = effect.Next(all[i].Value)
	}
	return all
}
