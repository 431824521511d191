package gemm

import (
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
)

// minShare is the fewest multiply-adds worth giving a thread.
const minShare = 1 << 18

// A task is the part of a product's result that one thread computes at a time.
type task struct{ row, rows, col, cols int }

// split cuts a result into tasks. Each packs its own columns of the right
// operand, so rows are divided only when the columns alone make too few. Tasks
// shrink towards the end, so that threads of unequal speed finish together.
func split(k *simd.Kernels, threads, rows, cols, depth, maxCols int) []task {
	const tasksPerThread, colsPerThread, leastRows = 8, 256, 48
	panels, widest := pool.Ceil(cols, k.TileCols), max(maxCols/k.TileCols, 1)
	bands := 1
	if threads > 1 {
		bands = max(min(pool.Ceil(min(tasksPerThread*k.TileCols, colsPerThread)*threads, panels*k.TileCols), rows/leastRows), 1)
	}
	height := roundUp(pool.Ceil(rows, bands), k.TileRows)
	narrowest := pool.Ceil(minShare, max(min(height, rows), 8)*k.TileCols*depth)
	left := pool.Ceil(rows, height) * panels
	tasks := make([]task, 0, left/widest+tasksPerThread*threads)
	for row := 0; row < rows; row += height {
		for panel := 0; panel < panels; {
			width := min(max(pool.Ceil(left, 2*threads-1), narrowest), widest, panels-panel)
			tasks = append(tasks, task{row, height, panel * k.TileCols, width * k.TileCols})
			panel, left = panel+width, left-width
		}
	}
	return tasks
}

// splitRows is split for tasks that take whole rows.
func splitRows(k *simd.Kernels, threads, rows, cols, depth int) []task {
	tasks := make([]task, 0, rows/packRows+8*threads)
	least := max(pool.Ceil(minShare, roundUp(cols, k.TileCols)*depth), 12)
	for row := 0; row < rows; {
		height := roundUp(max(min(pool.Ceil(rows-row, 2*threads-1), 2*packRows), least), k.TileRows)
		tasks, row = append(tasks, task{row, height, 0, cols}), row+height
	}
	return tasks
}
