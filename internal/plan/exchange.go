package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/peers"
)

// Await is the Kernel of a step that waits until the first Ints[0] exchanges of
// the run have ended. Its inputs are the memory that they held.
//
// A step whose Kernel is [graph.Exchange] only starts one, in place in its
// outputs, so that the steps after it run meanwhile.
const Await = "await"

// Exchange returns what a step whose Kernel is [graph.Exchange] does.
func (s *Step) Exchange() peers.Exchange {
	return peers.Exchange{Kind: peers.Kind(s.Settings[0]), Root: int(s.Settings[1]), DType: s.Out[0].DType}
}

func (l *lowering) exchange(call *graph.Invocation, in []Operand) []lowered {
	step := Step{Op: graph.Call, In: in, Kernel: graph.Exchange, Settings: call.Settings}
	var results []lowered
	for _, t := range call.Results {
		step.Out = append(step.Out, l.temporary(t))
		results = append(results, lowered{Operand: step.Out[len(step.Out)-1]})
	}
	step.Out = step.Out[:len(in)] // nothing writes the receipt
	l.Steps = append(l.Steps, step)
	return results
}

// awaitExchanges waits for each exchange just before the first step that touches
// its memory, or else at the end.
func (b *builder) awaitExchanges() {
	var steps []Step
	var running [][]Operand // of each exchange that has not been waited for
	ended := 0
	holder := make([]int, len(b.Slots)) // the last exchange to hold each, counted from 1
	await := func(count int) {
		if count > ended {
			steps = append(steps, Step{Op: graph.Call, Kernel: Await, Ints: []int{count}, In: slices.Concat(running[:count-ended]...)})
			running, ended = running[count-ended:], count
		}
	}
	for _, step := range b.Steps {
		needed := 0
		for _, o := range slices.Concat(step.In, step.Out) {
			needed = max(needed, holder[o.Slot])
		}
		await(needed)
		if steps = append(steps, step); step.Kernel == graph.Exchange {
			running = append(running, step.Out)
			for _, o := range step.Out {
				holder[o.Slot] = ended + len(running)
			}
		}
	}
	await(ended + len(running))
	b.Steps = steps
}
