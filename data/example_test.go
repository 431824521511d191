package data_test

import (
	"fmt"

	"github.com/scree-ml/scree/data"
)

func ExampleLoader() {
	loader := data.Loader[string]{Dataset: data.Slice[string]{"sand", "gravel", "cobble"}, BatchSize: 2}
	for batch, err := range loader.Epoch() {
		fmt.Println(batch, err)
	}
	// Output:
	// [sand gravel] <nil>
	// [cobble] <nil>
}
