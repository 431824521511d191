package testutil

import (
	"math/rand/v2"
	"slices"
)

// Mutants returns a seed of a fuzz test, and some damaged copies that are the same on
// every run. With them, a plain go test fuzzes briefly and repeatably.
func Mutants(seed string) []string {
	rng, mutants := rand.New(rand.NewPCG(1, uint64(len(seed)))), []string{seed}
	for len(mutants) < 30 && seed != "" {
		b := []byte(seed)
		at, from := rng.IntN(len(b)), rng.IntN(len(b))
		switch rng.IntN(4) {
		case 0:
			b[at] = byte(rng.Uint32())
		case 1:
			b = slices.Delete(b, at, at+1)
		case 2:
			b = slices.Insert(b, at, []byte(seed[from:min(from+4, len(seed))])...)
		default:
			b = b[:at]
		}
		mutants = append(mutants, string(b))
	}
	return mutants
}
