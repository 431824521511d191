package kernels

import (
	"math"
	"slices"

	"github.com/scree-ml/scree/internal/compiler/plan"
)

// A job is a launch of a generated kernel that can share it with others of the same
// source. So an optimizer's hundreds of like steps take a few launches.
type job struct {
	Launch
	step int
	wave int // later than that of every job that it depends on
}

// An access is the bytes that a waiting job reads or writes.
type access struct {
	lo, hi, wave int
	writes       bool
}

// A jobQueue holds the jobs since the last launch of another kind.
type jobQueue struct {
	jobs     []job
	accesses map[int][]access // by the region of memory
}

const (
	maxWaiting    = 2048 // bounds the search for dependencies
	maxParamWords = 4096 / 8
	arenaRegion   = math.MinInt
)

// enqueue adds a job. Its first parameter, its first block, is left out.
func (b *builder) enqueue(name string, k Kernel, blocks, threads int, in, out []operand, params ...any) {
	if len(b.queue.jobs) == maxWaiting {
		b.flush()
	}
	if b.queue.accesses == nil {
		b.queue.accesses = make(map[int][]access)
	}
	j := job{Launch: Launch{Name: name, Kernel: k, Blocks: blocks, Threads: threads}, step: b.step}
	j.add(0, params)
	j.Bytes = j.bytes()
	operands := slices.Concat(in, out)
	for i, o := range operands {
		region, own := b.accessTo(o, i >= len(in))
		for _, other := range b.queue.accesses[region] {
			if (own.writes || other.writes) && own.lo < other.hi && other.lo < own.hi {
				j.wave = max(j.wave, other.wave+1)
			}
		}
	}
	for i, o := range operands {
		if region, own := b.accessTo(o, i >= len(in)); o.Slot < 0 || b.plan.Slots[o.Slot].Place != plan.Scalars {
			own.wave = j.wave
			b.queue.accesses[region] = append(b.queue.accesses[region], own)
		}
	}
	b.queue.jobs = append(b.queue.jobs, j)
}

func (b *builder) accessTo(o operand, writes bool) (region int, a access) {
	lo, hi := o.Span()
	region, start := o.Slot, 0
	if o.Slot >= 0 && b.plan.Slots[o.Slot].Place == plan.Temporary {
		region, start = arenaRegion, b.plan.Slots[o.Slot].Index
	}
	return region, access{lo: start + lo*o.DType.Size(), hi: start + hi*o.DType.Size(), writes: writes}
}

// flush launches the waiting jobs, wave by wave, as part of the last one's step.
func (b *builder) flush() {
	jobs := b.queue.jobs
	if len(jobs) == 0 {
		return
	}
	b.queue = jobQueue{}
	step := jobs[len(jobs)-1].step
	slices.SortStableFunc(jobs, func(a, b job) int { return a.wave - b.wave })
	type kind struct {
		wave   int
		kernel Kernel
	}
	var batches [][]job
	open := make(map[kind]int)
	for _, j := range jobs {
		at, ok := open[kind{j.wave, j.Kernel}]
		if !ok || len(batches[at]) == j.capacity() {
			at, batches = len(batches), append(batches, nil)
			open[kind{j.wave, j.Kernel}] = at
		}
		batches[at] = append(batches[at], j)
	}
	for _, batch := range batches {
		b.Steps[step] = append(b.Steps[step], join(batch))
	}
}

// capacity returns how many such jobs fit a launch's parameters.
func (j job) capacity() int { return max(maxParamWords/len(j.Words), 1) }

// join returns one launch of the jobs. A source has room for one job or for all that fit, so there are few.
func join(jobs []job) Launch {
	l, room := Launch{Name: jobs[0].Name, Kernel: jobs[0].Kernel}, 1
	if len(jobs) > 1 {
		room = jobs[0].capacity()
	}
	l.Kernel.definitions += "\n" + macro("JOBS", room)
	size := len(jobs[0].Words)
	l.Words = make([]uint64, room*size)
	for i := range room {
		l.Words[i*size] = math.MaxInt64 // no block is this late
	}
	for i, j := range jobs {
		copy(l.Words[i*size:], j.Words)
		l.Words[i*size] = uint64(l.Blocks)
		for _, place := range j.Places {
			l.Places = append(l.Places, Place{i*size + place.Word, place.Operand})
		}
		l.Blocks, l.Threads, l.Bytes = l.Blocks+j.Blocks, max(l.Threads, j.Threads), l.Bytes+j.Bytes
	}
	return l
}
