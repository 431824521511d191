package tokenizer_test

import (
	"fmt"

	"github.com/scree-ml/scree/data/tokenizer"
)

// [tokenizer.Load] gives a model's own tokenizer, which is used in the same way.
func Example() {
	t := tokenizer.Bytes()
	ids, err := t.Encode("café")
	fmt.Println(ids, t.Decode(ids), err)
	// Output: [99 97 102 195 169] café <nil>
}
