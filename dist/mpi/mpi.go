// Package mpi joins the processes that mpirun or srun has started.
//
// It needs no cgo. Open MPI, or MPICH or a library with its ABI, is
// loaded only when a launcher has started more than one process.
package mpi

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/compiler/peers"
)

var started atomic.Bool // MPI cannot start twice

// Run calls f with the processes of the job, or with nil if this one is alone.
// Under a launcher it can be called once, and it is an error if no library works.
//
// If f succeeds, Run returns when it has in all the processes. After an error the
// program should report it, call [Abort], and exit with a status other than 0.
//
// Unless GOMAXPROCS is set, processes that have the same cores divide them.
func Run(f func(processes *dist.Group) error) error {
	job := findLauncher()
	if job == nil {
		return f(nil)
	}
	if started.Swap(true) {
		return errors.New("mpi: Run can be called only once")
	}
	l, err := connect(job)
	if err != nil {
		return fmt.Errorf("%s says that this is one of several processes, but %w", job.variable, err)
	}
	group, err := settle(l)
	if err != nil {
		return err
	}
	if err := f((*dist.Group)(group)); err != nil {
		failed.Store(l)
		return err
	}
	if err := group.Sum([]float64{0}); err != nil { // MPI_Finalize need not wait
		return err
	}
	return l.close()
}

var failed atomic.Pointer[link]

// Abort ends every process of the job, if Run has failed in this one. A launcher
// such as srun would otherwise leave the rest waiting. Without a launcher it does nothing.
func Abort(status int) {
	if l := failed.Load(); l != nil {
		time.Sleep(200 * time.Millisecond) // for the launcher to pass on what has been printed
		l.work <- func() { l.call.Abort(l.world, int32(status)) }
		time.Sleep(2 * time.Second) // the thread may be stuck in an exchange
	}
}

// settle finds this process's neighbours on its machine.
func settle(l *link) (*peers.Group, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	host += "\n"
	places, err := peers.NewGroup(l, l.rank, l.size, 0).Gather(host + allowedCores())
	if err != nil {
		return nil, err
	}
	localRank, sharing := 0, 0
	for rank, place := range places {
		if rank < l.rank && strings.HasPrefix(place, host) {
			localRank++
		}
		if place == places[l.rank] {
			sharing++
		}
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0)/sharing, 1))
	}
	return peers.NewGroup(l, l.rank, l.size, localRank), nil
}
