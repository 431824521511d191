package encoder_test

import (
	"fmt"

	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/models/encoder"
	"github.com/scree-ml/scree/tensor"
)

func ExampleConfig_NewText() {
	c := encoder.Base()
	c.Layers, c.Vocabulary, c.Positions = 2, 100, 16
	vectors := c.NewText().Forward(models.Inputs{IDs: tensor.Arange(5).Unsqueeze(0)}).Hidden
	fmt.Println(vectors.Shape())
	// Output: [1 5 768]
}
