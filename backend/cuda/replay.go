package cuda

import (
	"cmp"
	"slices"

	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/plan"
)

// A replay runs a program as CUDA graphs, which cost one launch however many
// kernels they hold.
//
// A graph has its addresses built in. Those of weights and optimizer state stay
// put, but each run has a new batch and new outputs. So a binding that is seen to
// move gets a fixed place in the workspace, and is copied in and out of it.
type replay struct {
	sizes   []int
	written []bool

	previous     []nvidia.Address
	staged       map[int]int // each moving binding's offset in the staging area
	stagingBytes int

	graphs    [2]nvidia.Handle // before the first update, and from it on
	workspace nvidia.Address   // that they were captured in
}

const (
	minReplaySteps = 4
	maxStaging     = 64 << 20 // past this, copying costs more than launching
)

func newReplay(p *plan.Plan) *replay {
	return &replay{sizes: p.Bindings, written: p.Written(), staged: make(map[int]int)}
}

// observe notes which bindings have moved, and reports whether to replay.
func (g *replay) observe(r *run) bool {
	previous := g.previous
	g.previous = slices.Clone(r.bindings)
	if previous == nil || len(r.program.commands) < minReplaySteps {
		return false
	}
	var moved []int
	bytes := g.stagingBytes
	for i, address := range r.bindings {
		if _, staged := g.staged[i]; !staged && address != previous[i] {
			moved, bytes = append(moved, i), bytes+aligned(g.sizes[i])
		}
	}
	if len(moved) > 0 {
		g.discard(r.device)
	}
	if bytes > maxStaging { // as when weights were just copied on write; the next run tells
		return false
	}
	for _, i := range moved {
		g.staged[i], g.stagingBytes = g.stagingBytes, g.stagingBytes+aligned(g.sizes[i])
	}
	return true
}

func (g *replay) discard(d *device) {
	for i, graph := range g.graphs {
		if graph != 0 {
			d.driver.DestroyExec(graph)
		}
		g.graphs[i] = 0
	}
}

func (g *replay) run(r *run) (int, error) {
	if g.workspace != r.header {
		g.discard(r.device)
		g.workspace = r.header
	}
	move := func(dst, src nvidia.Address, i int) error {
		return r.driver.Check("staging", r.driver.CopyWithin(dst, src, uint64(g.sizes[i]), r.stream))
	}
	for i, offset := range g.staged {
		r.bindings[i] = r.staging + nvidia.Address(offset)
		if g.sizes[i] > 0 {
			if err := move(r.bindings[i], g.previous[i], i); err != nil {
				return 0, err
			}
		}
	}
	finished, err := r.inTwoParts(func(part, first, end int) error {
		if g.graphs[part] == 0 {
			if err := g.capture(r, part, first, end); err != nil {
				return err
			}
		}
		return r.driver.Check("launching a graph", r.driver.LaunchGraph(g.graphs[part], r.stream))
	})
	for i := range g.staged {
		if g.written[i] && err == nil {
			err = move(g.previous[i], r.bindings[i], i)
		}
	}
	return finished, err
}

func (g *replay) capture(r *run, part, first, end int) error {
	check := func(result nvidia.Result) error { return r.driver.Check("capturing a graph", result) }
	if err := check(r.driver.BeginCapture(r.stream, nvidia.CaptureThreadLocal)); err != nil {
		return err
	}
	var graph nvidia.Handle
	err := cmp.Or(r.enqueue(first, end), check(r.driver.EndCapture(r.stream, &graph)))
	if err == nil {
		err = check(r.driver.Instantiate(&g.graphs[part], graph, 0))
	}
	if graph != 0 {
		r.driver.DestroyGraph(graph)
	}
	return err
}
