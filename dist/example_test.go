package dist_test

import (
	"fmt"

	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/tensor"
)

// A nil group is one process alone, so the same code runs with a launcher or without. Package mpi makes the others.
func ExampleGroup_AllReduce() {
	var processes *dist.Group
	sums, err := processes.AllReduce(tensor.Scalar(processes.Rank() + 1))
	fmt.Println(processes.Size(), sums, err)
	// Output: 1 [1] <nil>
}
