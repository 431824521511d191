package backend

import (
	"errors"
	"fmt"
)

// ErrOutOfMemory is wrapped by the error of an evaluation that does not fit its device.
var ErrOutOfMemory = errors.New("out of memory")

// An IndexError reports an index, found in a tensor's data, that is negative or
// past the end of its axis.
type IndexError struct {
	Op    string // the operation that read the index
	Index int64
	Axis  int
	Shape []int // of the tensor that was indexed
}

// Error describes the error in one line.
func (e *IndexError) Error() string {
	return fmt.Sprintf("%s: index %d is out of range for axis %d of %v", e.Op, e.Index, e.Axis, e.Shape)
}
