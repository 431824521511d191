package tensor

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/compiler/plan"
	"github.com/scree-ml/scree/internal/eval"
)

// CheckFinite turns on or off, for the whole program, a check that makes
// evaluation fail at the first operation to produce NaN, or Inf from finite
// inputs. The error names it. Nothing is fused meanwhile, so it is slow.
func CheckFinite(on bool) { eval.CheckFinite(on) }

// WriteDOT draws the graphs behind some tensors in Graphviz's language. Tensors
// that have a value are shaded.
func WriteDOT(w io.Writer, tensors ...*Tensor) error {
	checkOperands("write-dot", tensors...)
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", "")
	numbers := make(map[*graph.Node]int)
	var dot strings.Builder
	dot.WriteString("digraph {\n\tnode [shape=box];\n")
	for i, n := range graph.Walk(nodesOf(tensors), (*graph.Node).Inputs) {
		label, style := n.Label(), ""
		if v := eval.VariableOf(n); v != nil {
			label = v.Name()
		} else if n.Op() == graph.Constant {
			label = formatScalar(n.Scalar().Float(n.DType()), max(8*n.DType().Size(), 32))
		}
		if n.ResultTypes() == nil {
			label += fmt.Sprintf("\n%v %v", n.DType(), n.Shape())
		}
		if n.Value() != nil {
			style = ", style=filled"
		}
		numbers[n] = i
		fmt.Fprintf(&dot, "\tn%d [label=\"%s\"%s];\n", i, escape.Replace(label), style)
		for _, in := range n.Inputs() {
			fmt.Fprintf(&dot, "\tn%d -> n%d;\n", numbers[in], i)
		}
	}
	_, err := io.WriteString(w, dot.String()+"}\n")
	return err
}

// A Report says where the time and memory of some evaluations went.
type Report struct {
	Ops []OpCost // slowest first
	// ArenaBytes is the most memory that one plan needed for its intermediate results.
	ArenaBytes int
	// Plans prints each plan that ran, once, with a line for each kernel launch.
	Plans []string
}

// An OpCost adds up the runs of one operation, or of one fused chain.
type OpCost struct {
	Name  string
	Calls int
	Time  time.Duration
	Bytes int // of the results written
}

// Profile calls f and reports on every evaluation meanwhile, on any goroutine.
func Profile(f func()) Report {
	var (
		mu     sync.Mutex
		report Report
		costs  = make(map[string]OpCost)
		plans  []*plan.Plan
	)
	defer eval.Observe(func(p *plan.Plan, step int, elapsed time.Duration) {
		name := p.Steps[step].Name()
		mu.Lock()
		defer mu.Unlock()
		if step == 0 && !slices.Contains(plans, p) {
			plans = append(plans, p)
		}
		cost := costs[name]
		cost.Name, cost.Calls, cost.Time = name, cost.Calls+1, cost.Time+elapsed
		for _, out := range p.Steps[step].Out {
			cost.Bytes += out.Size() * out.DType.Size()
		}
		costs[name], report.ArenaBytes = cost, max(report.ArenaBytes, p.ArenaBytes)
	})()
	f()
	mu.Lock()
	defer mu.Unlock()
	report.Ops = slices.SortedFunc(maps.Values(costs), func(a, b OpCost) int { return cmp.Compare(b.Time, a.Time) })
	for _, p := range plans {
		report.Plans = append(report.Plans, p.String())
	}
	return report
}

// String formats the report as a table.
func (r Report) String() string {
	var total time.Duration
	for _, op := range r.Ops {
		total += op.Time
	}
	rows := "operation\tcalls\ttime\tshare\twritten\n"
	for _, op := range r.Ops {
		rows += fmt.Sprintf("%s\t%d\t%v\t%.1f%%\t%s\n", op.Name, op.Calls, op.Time.Round(time.Microsecond),
			100*op.Time.Seconds()/total.Seconds(), humanize.IBytes(uint64(op.Bytes)))
	}
	var table strings.Builder
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(w, rows) // a Builder cannot fail
	_ = w.Flush()
	return fmt.Sprintf("%stotal %v, arena %s\n", &table, total.Round(time.Microsecond), humanize.IBytes(uint64(r.ArenaBytes)))
}
