// Package heap allocates tensor memory. Large blocks are mapped outside Go's
// heap, because the collector lets garbage grow as large as what is live, which
// would double the footprint of a model.
package heap

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/dustin/go-humanize"
	"github.com/edsrzf/mmap-go"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/internal/compiler/dtype"
)

const (
	smallest     = 256 << 10 // of a mapped block
	leastCounted = 16 << 10  // against the limit
	hugePage     = 2 << 20
	// maxSpare bounds the freed blocks that are kept for reuse.
	maxSpare = 64 << 20
	// minGrowth is how much is allocated, at least, between collections.
	minGrowth = 64 << 20
)

// A Block is memory that is valid while the Block is reachable.
type Block struct {
	Bytes   []byte
	mapping mmap.MMap
	cleanup runtime.Cleanup
}

var state struct {
	sync.Mutex
	live, growth int
	spare        []mmap.MMap
	spareBytes   int
}

var allocated atomic.Int64

// Allocated returns how many bytes Alloc has ever been asked for.
func Allocated() int64 { return allocated.Load() }

// Alloc returns a block with unspecified contents.
func Alloc(bytes int) (*Block, error) {
	allocated.Add(int64(bytes))
	return AllocScratch(bytes)
}

// AllocScratch is Alloc for a thread's own working memory, which is not counted
// by Allocated because it depends on which tasks the thread has met.
func AllocScratch(bytes int) (*Block, error) {
	if bytes >= leastCounted {
		if err := reserve(bytes); err != nil {
			return nil, err
		}
	}
	if bytes < smallest {
		return allocSmall(bytes), nil
	}
	mapping, err := obtain(bytes)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot get %s: %w", backend.ErrOutOfMemory, humanize.IBytes(uint64(bytes)), err)
	}
	start := 0
	if len(mapping) > bytes {
		start = int(-uintptr(unsafe.Pointer(&mapping[0])) % hugePage)
		adviseHugePages(mapping[start:][:bytes])
	}
	b := &Block{Bytes: mapping[start:][:bytes], mapping: mapping}
	b.cleanup = runtime.AddCleanup(b, release, mapping)
	return b, nil
}

func allocSmall(bytes int) *Block {
	b := &Block{Bytes: dtype.Bytes(make([]uint64, (bytes+7)/8))[:bytes]}
	if bytes >= leastCounted {
		count(bytes)
		runtime.AddCleanup(b, count, -bytes)
	}
	return b
}

func count(bytes int) {
	state.Lock()
	defer state.Unlock()
	state.live += bytes
}

// OnShortage frees what can be spared, before an allocation is refused.
var OnShortage = func() {}

// Free releases at once a block that nothing else refers to.
func (b *Block) Free() {
	if b.mapping != nil {
		b.cleanup.Stop()
		release(b.mapping)
	}
	b.Bytes, b.mapping = nil, nil
}

// reserve collects garbage as mapped memory grows, since the collector does not
// see it, and refuses to go past the limit.
func reserve(bytes int) error {
	limit, err := Limit()
	if err != nil {
		return err
	}
	state.Lock()
	if bytes >= smallest {
		state.growth += bytes
	}
	due := state.growth > max(minGrowth, state.live/32)
	state.Unlock()
	if due && bytes <= limit {
		Collect()
	}
	for try := 0; ; try++ {
		state.Lock()
		live := state.live
		state.Unlock()
		if bytes <= limit-live {
			return nil
		}
		if bytes > limit || try == 3 {
			return fmt.Errorf("%w: %s more is needed, %s is in use, and the limit is %s (%s, or else all memory)",
				backend.ErrOutOfMemory, humanize.IBytes(uint64(bytes)), humanize.IBytes(uint64(live)), humanize.IBytes(uint64(limit)), limitVariable)
		}
		OnShortage()
		Collect()
		time.Sleep(5 * time.Millisecond << (2 * try)) // cleanups run after the collection
	}
}

// Collect starts the release of unreachable blocks.
func Collect() {
	state.Lock()
	state.growth = 0
	state.Unlock()
	runtime.GC()
}

func obtain(bytes int) (mmap.MMap, error) {
	if bytes >= hugePage {
		bytes += hugePage // room to align it
	}
	state.Lock()
	defer state.Unlock()
	if i := slices.IndexFunc(state.spare, func(m mmap.MMap) bool { return len(m) == bytes }); i >= 0 {
		mapping := state.spare[i]
		state.spare = slices.Delete(state.spare, i, i+1)
		state.spareBytes -= bytes
		state.live += used(mapping)
		return mapping, nil
	}
	mapping, err := mmap.MapRegion(nil, bytes, mmap.COPY, mmap.ANON, 0)
	state.live += used(mapping)
	return mapping, err
}

// used leaves out the room for aligning, which is never touched and so takes no memory.
func used(mapping mmap.MMap) int {
	if len(mapping) >= 2*hugePage {
		return len(mapping) - hugePage
	}
	return len(mapping)
}

func release(mapping mmap.MMap) {
	state.Lock()
	defer state.Unlock()
	state.live -= used(mapping)
	state.spare = append(state.spare, mapping)
	state.spareBytes += len(mapping)
	unmapSpare(maxSpare)
}

// Trim returns to the system the freed blocks that are kept for reuse.
func Trim() {
	state.Lock()
	defer state.Unlock()
	unmapSpare(0)
}

func unmapSpare(keep int) {
	for state.spareBytes > keep {
		state.spareBytes -= len(state.spare[0])
		_ = state.spare[0].Unmap() // fails only for a range that is not mapped
		state.spare = slices.Delete(state.spare, 0, 1)
	}
}
