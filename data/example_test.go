package data_test

import (
	"fmt"

	"github.com/scree-ml/scree/data"
)

func ExampleLoader() {
	tokenizer := data.ByteTokenizer()
	tokens, err := tokenizer.Encode("loose stones")
	if err != nil {
		panic(err)
	}
	loader := data.Loader[data.Sequence]{Dataset: data.Windows{Tokens: tokens, Length: 5}, BatchSize: 1}
	for batch, err := range loader.Epoch() {
		if err != nil {
			panic(err)
		}
		fmt.Printf("%q → %q\n", tokenizer.Decode(batch[0].Inputs), tokenizer.Decode(batch[0].Targets))
	}
	// Output:
	// "loose" → "oose "
	// " ston" → "stone"
}
