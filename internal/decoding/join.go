package decoding

import (
	"slices"

	"github.com/scree-ml/scree/tensor"
)

// A Row is one row of a cache.
type Row struct {
	*Cache
	Index int
}

// Join returns a new cache with a copy of each row. They must all be of one model.
func Join(capacity int, rows []Row) (*Cache, error) {
	c := New(capacity)
	for _, row := range rows {
		c.columns, c.incomplete = max(c.columns, row.RowLen(row.Index)), c.incomplete || row.incomplete
	}
	padding := make([]int, len(rows))
	for i, row := range rows {
		padding[i] = c.columns - row.RowLen(row.Index)
	}
	if slices.Max(padding) > 0 {
		c.padding, c.paddingTensor = padding, tensor.FromSlice(padding, len(rows), 1)
	}
	for use, like := range rows[0].layers {
		_, needed := c.sizeFor(like.window)
		joined := &kept{isState: like.isState, first: c.columns - needed, window: like.window}
		for i := range like.variables {
			parts := make([]*tensor.Tensor, len(rows))
			for j, row := range rows {
				parts[j] = c.copyOf(row, row.layers[use], i)
			}
			whole := tensor.Cat(0, parts...)
			if err := tensor.Eval(whole); err != nil { // now, since the rows' caches go on changing
				return nil, err
			}
			joined.variables = append(joined.variables, tensor.NewState(whole))
		}
		c.layers[use] = joined
	}
	return c, nil
}

// copyOf returns one row of a layer's variable, with keys and values moved to the columns of c.
func (c *Cache) copyOf(row Row, from *kept, variable int) *tensor.Tensor {
	x := from.variables[variable].Value().IndexSelect(0, tensor.FromSlice([]int{row.Index}))
	if from.isState {
		return x
	}
	size, needed := c.sizeFor(from.window)
	sources, used := make([]int, size), make([]bool, size)
	for i := range needed {
		sources[i], used[i] = max(row.columns-needed+i-from.first, 0), true // what is before the row's start is padding
	}
	return tensor.Where(tensor.FromSlice(used, size, 1), x.IndexSelect(-2, tensor.FromSlice(sources)), 0)
}

// Fork is documented as that of nn.Cache.
func (c *Cache) Fork(indices ...int) (*Cache, error) {
	rows := make([]Row, len(indices))
	for i, index := range indices {
		rows[i] = Row{c, index}
	}
	return Join(c.capacity, rows)
}
