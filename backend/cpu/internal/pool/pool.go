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

type loop struct {
	body    func(w *Worker, i int)
	count   int64
	helpers int
	failure atomic.Pointer[error]
	next    atomic.Int64
	_       [64]byte // keeps the two counters on different cache lines
	done    atomic.Int64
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

func (l *loop) work(w *Worker) {
	for i := l.next.Add(1) - 1; i < l.count; i = l.next.Add(1) - 1 {
		if err := l.try(w, int(i)); err != nil {
			failure := err
			l.failure.Store(&failure)
		}
		l.done.Add(1)
	}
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
	l.work(leader)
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
		if l := p.current.Load(); l != nil && rank < l.helpers && l.next.Load() < l.count {
			return l
		}
		return nil
	}
	idleSince := time.Now()
	for spins := 1; ; spins++ {
		if l := pending(); l != nil {
			l.work(&h.Worker)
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
