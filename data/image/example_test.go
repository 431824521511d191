package image_test

import (
	"fmt"
	stdimage "image"
	"log"

	"github.com/scree-ml/scree/data/image"
)

// [image.Load] gives a model's own processor.
func ExampleProcessor_Pixels() {
	processor, err := image.NewProcessor(32)
	if err != nil {
		log.Fatal(err)
	}
	pixels, err := processor.Pixels(stdimage.NewGray(stdimage.Rect(0, 0, 640, 480)), image.Augmentation{})
	fmt.Println(len(pixels) == 3*32*32, err)
	// Output: true <nil>
}
