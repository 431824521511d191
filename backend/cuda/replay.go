package cuda

import (
	"cmp"
	"slices"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
)

// A replay runs a program as CUDA graphs, which cost one launch however many
// kernels they hold.
//
// A graph has its addresses built in. The addresses of weights and optimizer state stay
// put, but each run has a new batch and new outputs. So a port that is seen to
// move gets a fixed place in the workspace, and is copied in and out of it. So does
// one that is not aligned as kernels need.
type replay struct {
	previous     []nvidia.Address
	staged       []stagedPort
	stagingBytes int

	graphs   [2]nvidia.Handle // before the first update, and from it on
	captured []nvidia.Address // the addresses that they were captured with, and the workspace's
}

// A stagedPort has an offset in the staging area.
type stagedPort struct{ port, offset int }

const (
	minReplayed = 4        // launches
	maxStaging  = 64 << 20 // past this, copying costs more than launching
)

// observe stages the ports that need it, and reports whether to replay. A plan with exchanges is
// never replayed: NCCL needs all processes to capture an exchange together, and with uneven
// examples each has plans of its own.
func (g *replay) observe(r *run) bool {
	previous, moved, bytes := g.previous, []int(nil), g.stagingBytes
	g.previous = r.homes
	for i, home := range r.homes {
		misaligned, moves := home%kernels.Alignment != 0, previous != nil && home != previous[i]
		switch {
		case !misaligned && !moves || slices.ContainsFunc(g.staged, func(s stagedPort) bool { return s.port == i }):
		case misaligned:
			g.stage(r, i)
		default:
			moved, bytes = append(moved, i), bytes+aligned(r.program.ports[i].bytes)
		}
	}
	// Much has moved when weights were just copied on write; the next run tells.
	if previous == nil || r.program.launches < minReplayed || bytes > maxStaging || len(r.program.exchanges) > 0 {
		return false
	}
	for _, i := range moved {
		g.stage(r, i)
	}
	return true
}

func (g *replay) stage(r *run, port int) {
	g.staged = append(g.staged, stagedPort{port, g.stagingBytes})
	g.stagingBytes += aligned(r.program.ports[port].bytes)
}

// stageIn sets the run's addresses.
func (r *run) stageIn() (err error) {
	r.addresses = slices.Clone(r.homes)
	for _, s := range r.program.replay.staged {
		r.addresses[s.port] = r.staging + nvidia.Address(s.offset)
		err = cmp.Or(err, r.copyPort(r.addresses, r.homes, s.port))
	}
	return err
}

func (r *run) stageOut() (err error) {
	for _, s := range r.program.replay.staged {
		if r.program.ports[s.port].lastWrite >= 0 {
			err = cmp.Or(err, r.copyPort(r.homes, r.addresses, s.port))
		}
	}
	return err
}

func (r *run) copyPort(dst, src []nvidia.Address, port int) error {
	bytes := r.program.ports[port].bytes
	if bytes == 0 {
		return nil
	}
	return r.driver.Check("staging", r.driver.CopyWithin(dst[port], src[port], uint64(bytes), r.stream))
}

func (g *replay) discard(d *device) {
	for i, graph := range g.graphs {
		if graph != 0 {
			d.driver.DestroyExec(graph)
		}
		g.graphs[i] = 0
	}
}

func (g *replay) launch(r *run, part, first, end int) error {
	if addresses := append(slices.Clip(r.addresses), r.header); !slices.Equal(addresses, g.captured) {
		g.discard(r.device)
		g.captured = addresses
	}
	if g.graphs[part] == 0 {
		if err := g.capture(r, part, first, end); err != nil {
			return err
		}
	}
	return r.driver.Check("launching a graph", r.driver.LaunchGraph(g.graphs[part], r.stream))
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
