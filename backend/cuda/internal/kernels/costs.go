package kernels

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Costs add up launches by name.
type Costs map[string]Cost

// A Cost is that of some launches. Time is 0 if they were not run.
type Cost struct {
	Launches, Bytes, FLOPs int
	Time                   time.Duration
}

func (c Cost) plus(d Cost) Cost {
	return Cost{c.Launches + d.Launches, c.Bytes + d.Bytes, c.FLOPs + d.FLOPs, c.Time + d.Time}
}

// Add counts a launch.
func (cs Costs) Add(l *Launch, elapsed time.Duration) {
	name := l.Name
	if p := l.Product; p != nil {
		depth := p.A.Cols
		if p.A.Transposed {
			depth = p.A.Rows
		}
		name = fmt.Sprintf("matmul %d×%d×%d to %v", p.D.Cols, p.D.Rows, depth, p.D.DType)
	}
	cs[name] = cs[name].plus(Cost{1, l.Bytes, l.FLOPs, elapsed})
}

// Total returns the sum of all.
func (cs Costs) Total() (total Cost) {
	for _, c := range cs {
		total = total.plus(c)
	}
	return total
}

// String returns a table, with the costliest first.
func (cs Costs) String() string {
	var table strings.Builder
	row := func(name string, c Cost) {
		fmt.Fprintf(&table, "%-44s %8d %9.3f %9.1f", name, c.Launches, float64(c.Bytes)/1e9, float64(c.FLOPs)/1e9)
		if seconds := c.Time.Seconds(); seconds > 0 {
			fmt.Fprintf(&table, " %8.3f %7.0f %7.0f", seconds*1e3, float64(c.Bytes)/1e9/seconds, float64(c.FLOPs)/1e12/seconds)
		}
		table.WriteString("\n")
	}
	fmt.Fprintf(&table, "%-44s %8s %9s %9s", "kernel", "launches", "GB", "GFLOP")
	if cs.Total().Time > 0 {
		fmt.Fprintf(&table, " %8s %7s %7s", "ms", "GB/s", "TFLOP/s")
	}
	table.WriteString("\n")
	for _, name := range slices.SortedFunc(maps.Keys(cs), func(a, b string) int {
		return cmp.Or(cmp.Compare(cs[b].Time, cs[a].Time), cmp.Compare(cs[b].Bytes, cs[a].Bytes), cmp.Compare(a, b))
	}) {
		row(name, cs[name])
	}
	row("total", cs.Total())
	return table.String()
}
