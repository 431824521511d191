// Package pool spreads loops over threads that stay awake between kernels.
package pool

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Waking a thread costs more than a small kernel, so an idle helper spins this
// long before it sleeps.
const spinFor = 500 * time.Microsecond

// A Pool is a set of helper goroutines. One loop has them at a time; loops that
// find them taken run on their own goroutine.
type Pool struct {
	threads int // or 0 to follow GOMAXPROCS
	mu      sync.Mutex
	helpers []*helper
	current atomic.Pointer[loop]
}

// A loop deals its items out in lanes. A thread empties its own lane, and then the others.
type loop struct {
	body    func(w *Worker, i int)
	count   int64
	helpers int
	lanes   []lane
	failure atomic.Pointer[error]
	drained atomic.Bool
	_       [64]byte // keeps the counter off the cache line that helpers poll
	done    atomic.Int64
}

type lane struct {
	next atomic.Int64
	end  int64
	_    [48]byte
}

type helper struct {
	Worker
	asleep atomic.Bool
	wake   chan struct{}
}

// New returns a pool that runs loops on that many threads, the caller's
// included, or on GOMAXPROCS if threads is 0.
func New(threads int) *Pool { return &Pool{threads: threads} }

// Threads returns how many threads a loop can have.
func (p *Pool) Threads() int {
	if p.threads > 0 {
		return p.threads
	}
	return runtime.GOMAXPROCS(0)
}

func (l *loop) work(w *Worker, thread int) {
	done := int64(0)
	for turn := 0; turn < len(l.lanes) && !l.drained.Load(); turn++ {
		lane := &l.lanes[(thread+turn)%len(l.lanes)]
		for lane.next.Load() < lane.end {
			if i := lane.next.Add(1) - 1; i < lane.end {
				if err := l.try(w, int(i)); err != nil {
					l.failure.Store(new(err))
				}
				done++
			}
		}
	}
	l.drained.Store(true)
	l.done.Add(done)
}

func (l *loop) try(w *Worker, i int) (err error) {
	defer Recover(&err)
	l.body(w, i)
	return nil
}

// run is called with p.mu held.
func (p *Pool) run(leader *Worker, l *loop) {
	for len(p.helpers) < l.helpers {
		h := &helper{wake: make(chan struct{}, 1)}
		go p.help(h, len(p.helpers))
		p.helpers = append(p.helpers, h)
	}
	p.current.Store(l)
	for _, h := range p.helpers[:l.helpers] {
		if h.asleep.CompareAndSwap(true, false) {
			h.wake <- struct{}{}
		}
	}
	l.work(leader, 0)
	for spins := 1; l.done.Load() < l.count; spins++ {
		if spins%spinsPerYield == 0 {
			runtime.Gosched()
		}
	}
	p.current.Store(nil)
}

const spinsPerYield = 1 << 12

func (p *Pool) help(h *helper, rank int) {
	pending := func() *loop {
		if l := p.current.Load(); l != nil && rank < l.helpers && !l.drained.Load() {
			return l
		}
		return nil
	}
	idleSince := time.Now()
	for spins := 1; ; spins++ {
		if l := pending(); l != nil {
			l.work(&h.Worker, rank+1)
			idleSince = time.Now()
		}
		if spins%spinsPerYield != 0 {
			continue
		}
		if time.Since(idleSince) < spinFor {
			runtime.Gosched()
			continue
		}
		h.asleep.Store(true)
		// A loop that began just now may not have seen the flag.
		if pending() == nil || !h.asleep.CompareAndSwap(true, false) {
			<-h.wake
		}
		idleSince = time.Now()
	}
}
