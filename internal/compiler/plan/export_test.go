package plan

import "slices"

// After prints the plan as it stands after the named pass, or after lowering if there is no such pass.
func After(name string, r *Request, target Target) string {
	b := lower(r, target)
	b.run(passes[:1+slices.IndexFunc(passes, func(p pass) bool { return p.name == name })])
	return b.String()
}

// Passes returns the names of the passes.
func Passes() (names []string) {
	for _, p := range passes {
		names = append(names, p.name)
	}
	return names
}
