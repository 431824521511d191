package backend_test

import (
	"fmt"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/tensor"
)

func ExampleDevice() {
	total := func(device backend.Device) *tensor.Tensor { return tensor.Arange(5).To(device).Sum() }
	fmt.Println(total(cpu.Default()))
	// Output: 10
}
