package plan

import (
	"slices"

	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/graph"
	"github.com/scree-ml/scree/internal/layout"
)

// A Target is what the planner asks of a device.
type Target interface {
	// HasKernel reports whether the device has a kernel for the named composite
	// with these inputs, whose floats are Float32 and none of which is empty.
	HasKernel(name string, inputs []graph.Type) bool
	// MatMulType returns what the Float32 operands of a matmul are rounded to.
	MatMulType() dtype.DType
}

func hasKernel(target Target, name string, inputs []graph.Type) bool {
	unusual := func(t graph.Type) bool {
		return t.DType.IsFloat() && t.DType != dtype.Float32 || layout.Size(t.Shape) == 0
	}
	return !slices.ContainsFunc(inputs, unusual) && target.HasKernel(name, inputs)
}

// A convention is how the kernels for a composite take their operands, on every device.
type convention struct {
	// strided lists the inputs that can have any layout, and rows those that need
	// only a contiguous last axis. The rest are made dense.
	strided, rows []int
	// order, for results of its rank, lists their axes from outermost in memory.
	order []int
	// reusable lists {result, input} pairs that may share memory.
	reusable [][2]int
}

// Attention's results are laid out by position and then by head, which is how
// the next matmul wants them.
var byPosition = []int{0, 2, 1, 3}

var conventions = map[string]convention{
	graph.Softmax:          {reusable: [][2]int{{0, 0}}},
	graph.LogSoftmax:       {reusable: [][2]int{{0, 0}}},
	graph.CrossEntropyGrad: {reusable: [][2]int{{0, 0}}},
	graph.GELUTanh:         {reusable: [][2]int{{0, 0}}},
	graph.GELUTanhGrad:     {reusable: [][2]int{{0, 0}, {0, 1}}},
	graph.LayerNormGrad:    {reusable: [][2]int{{0, 0}, {0, 4}}},
	graph.AdamW:            {reusable: [][2]int{{0, 0}, {1, 1}, {2, 2}}},
	graph.Attention:        {rows: []int{0, 1, 2}, strided: []int{5}, order: byPosition},
	graph.AttentionGrad:    {rows: []int{0, 1, 2, 6, 8}, strided: []int{5}, order: byPosition},
}
