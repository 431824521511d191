package main

import "strings"

// linear returns the routine that reads the slices named in from, and writes what f makes of them to the slices in to.
func linear(name, slices, to, from string, f func(r *routine, x []value) []value) *routine {
	return newRoutine(name, slices, "", func(r *routine) {
		var x []value
		for slice := range strings.FieldsSeq(from) {
			x = append(x, r.get(slice))
		}
		for i, y := range f(r, x) {
			r.set(strings.Fields(to)[i], y)
		}
	})
}

func winograd() []*routine {
	const inputs, points, taps, results = "d0 d1 d2 d3", "m0 m1 m2 m3", "g0 g1 g2", "y0 y1"
	half := func(r *routine, x value) value { return r.mul(x, r.num(0.5)) }
	return []*routine{
		linear("WinogradInput", points+" "+inputs, points, inputs, func(r *routine, d []value) []value {
			return []value{r.sub(d[0], d[2]), r.add(d[1], d[2]), r.sub(d[2], d[1]), r.sub(d[1], d[3])}
		}),
		linear("WinogradFilter", points+" "+taps, points, taps, func(r *routine, g []value) []value {
			ends := r.add(g[0], g[2])
			return []value{g[0], half(r, r.add(ends, g[1])), half(r, r.sub(ends, g[1])), g[2]}
		}),
		linear("WinogradFilterGrad", points+" "+taps, taps, points, func(r *routine, m []value) []value {
			mean := half(r, r.add(m[1], m[2]))
			return []value{r.add(m[0], mean), half(r, r.sub(m[1], m[2])), r.add(mean, m[3])}
		}),
		linear("WinogradOutput", results+" "+points, results, points, func(r *routine, m []value) []value {
			return []value{r.add(r.add(m[0], m[1]), m[2]), r.sub(r.sub(m[1], m[2]), m[3])}
		}),
		linear("WinogradOutputGrad", results+" "+points, points, results, func(r *routine, y []value) []value {
			return []value{y[0], r.add(y[0], y[1]), r.sub(y[0], y[1]), r.sub(r.num(0), y[1])}
		}),
	}
}
