package optim

import "math"

// A Schedule gives the learning rate of an update, counted from 1, from the
// rate that its rule was configured with.
type Schedule func(peak float64, step int) float64

// Rate calls s. A nil schedule keeps the rate constant.
func (s Schedule) Rate(peak float64, step int) float64 {
	if s == nil {
		return peak
	}
	return s(peak, step)
}

// Constant rises in a line over the first warmup updates, and then stays.
func Constant(warmup int) Schedule {
	return decaying(warmup, math.MaxInt, 0, func(float64) float64 { return 1 })
}

// Linear rises over the first warmup updates, and then falls in a line that
// would reach floor just after the last of steps.
func Linear(warmup, steps int, floor float64) Schedule {
	return decaying(warmup, steps, floor, func(done float64) float64 { return 1 - done })
}

// Cosine is Linear with a fall in the shape of half a cosine.
func Cosine(warmup, steps int, floor float64) Schedule {
	return decaying(warmup, steps, floor, halfCosine)
}

func decaying(warmup, steps int, floor float64, left func(done float64) float64) Schedule {
	return func(peak float64, step int) float64 {
		if step <= warmup {
			return peak * float64(step) / float64(warmup)
		}
		return floor + (peak-floor)*left(min(float64(step-1-warmup)/float64(max(steps-warmup, 1)), 1))
	}
}

// OneCycle is PyTorch's OneCycleLR with its defaults, but leaves the momentum alone. By halves of a cosine, it
// rises from 1/25 of the peak over 30% of the steps, and then falls to 1/10,000 of where it began.
func OneCycle(steps int) Schedule {
	return func(peak float64, step int) float64 {
		start, turn, at := peak/25, 0.3*float64(steps)-1, float64(min(step, steps)-1)
		if at < turn {
			return peak + (start-peak)*halfCosine(at/turn)
		}
		end := start / 1e4
		return end + (peak-end)*halfCosine((at-turn)/(float64(steps-1)-turn))
	}
}

// halfCosine falls from 1 to 0 as done goes from 0 to 1.
func halfCosine(done float64) float64 { return (1 + math.Cos(math.Pi*done)) / 2 }
