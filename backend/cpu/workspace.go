package cpu

import (
	"sync"
	"time"

	"github.com/scree-ml/scree/backend/cpu/internal/heap"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
)

// arenaPatience is how long an arena is kept while no plan needs a quarter of it.
var arenaPatience = 10 * time.Second

// A workspace is the memory that one run at a time works in.
type workspace struct {
	worker pool.Worker
	arena  *heap.Block

	busy    bool
	expired bool // the patience ran out while it was busy
	timer   *time.Timer
}

// workspaces guards their state, and holds the idle ones of all devices.
var workspaces struct {
	sync.Mutex
	idle []*workspace
}

func init() {
	heap.OnShortage = func() {
		freeArenas()
		stopPacking()
	}
}

// ReleaseMemory gives back the working memory that CPU devices keep between evaluations.
// That also happens when memory runs short, and ten seconds after it was last needed.
func ReleaseMemory() {
	freeArenas()
	heap.Trim()
}

// MemoryLimit returns the most bytes that tensors may take: SCREE_MEMORY_LIMIT, or else all that the machine or container has.
func MemoryLimit() (int, error) { return heap.Limit() }

func freeArenas() {
	workspaces.Lock()
	defer workspaces.Unlock()
	for _, ws := range workspaces.idle {
		ws.arena.Free()
	}
}

// checkOut returns a workspace whose arena has at least that many bytes.
func checkOut(threads *pool.Pool, arenaBytes int) (*workspace, error) {
	ws := &workspace{arena: new(heap.Block)}
	workspaces.Lock()
	if last := len(workspaces.idle) - 1; last >= 0 {
		ws, workspaces.idle = workspaces.idle[last], workspaces.idle[:last]
	}
	ws.busy = true
	workspaces.Unlock()
	if len(ws.arena.Bytes) < arenaBytes {
		ws.arena.Free()
		arena, err := heap.Alloc(max(arenaBytes, leastArena))
		if err != nil {
			return nil, err
		}
		ws.arena = arena
	}
	ws.worker.Lead(threads)
	return ws, nil
}

const leastArena = 1 << 20

func (ws *workspace) checkIn(arenaBytes int) {
	workspaces.Lock()
	defer workspaces.Unlock()
	switch size := len(ws.arena.Bytes); {
	case size <= leastArena:
	case 4*arenaBytes >= size && ws.timer == nil:
		ws.timer = time.AfterFunc(arenaPatience, ws.expire)
	case 4*arenaBytes >= size:
		ws.timer.Reset(arenaPatience)
	case ws.expired:
		ws.arena.Free()
	}
	ws.busy, ws.expired = false, false
	workspaces.idle = append(workspaces.idle, ws)
}

func (ws *workspace) expire() {
	workspaces.Lock()
	defer workspaces.Unlock()
	ws.expired = ws.busy
	if !ws.busy {
		ws.arena.Free()
	}
}
