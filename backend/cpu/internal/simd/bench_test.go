package simd

import (
	"reflect"
	"testing"
)

// BenchmarkRoutines runs each loop from the first-level cache.
func BenchmarkRoutines(b *testing.B) {
	const n = 1024
	for field, routine := range reflect.ValueOf(*Levels()[0]).Fields() {
		if !isLoop(routine) {
			continue
		}
		args, _ := arguments(routine, n)
		b.Run(field.Name, func(b *testing.B) {
			for b.Loop() {
				routine.Call(args)
			}
		})
	}
}
