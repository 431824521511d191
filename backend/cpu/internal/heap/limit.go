package heap

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/pbnjay/memory"
)

const limitVariable = "SCREE_MEMORY_LIMIT"

// Limit returns the most bytes that tensors may take: what SCREE_MEMORY_LIMIT
// says, or else all the memory of the machine or container.
var Limit = sync.OnceValues(func() (int, error) {
	if text := os.Getenv(limitVariable); text != "" {
		limit, err := humanize.ParseBytes(text)
		if err != nil {
			return 0, fmt.Errorf("%s=%q is not a size such as 8GiB", limitVariable, text)
		}
		return int(min(limit, math.MaxInt)), nil
	}
	limit := memory.TotalMemory()
	if limit == 0 {
		limit = math.MaxInt // unknown on this system
	}
	if text, err := os.ReadFile("/sys/fs/cgroup/memory.max"); err == nil {
		if container, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			limit = min(limit, container)
		}
	}
	return int(min(limit, math.MaxInt)), nil
})
