package main

import (
	"bytes"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

// Rings are bright in a sixth of the picture, and dark at the corners. Noise is half bright everywhere.
func TestTheSamplesLookLikeTheData(t *testing.T) {
	path := filepath.Join(t.TempDir(), "samples.png")
	testutil.Must(t, run(100, path))
	file, err := os.ReadFile(path)
	testutil.Must(t, err)
	picture, err := png.Decode(bytes.NewReader(file))
	testutil.Must(t, err)
	sheet := picture.(*image.Gray)
	var all, corners float64
	for i, pixel := range sheet.Pix {
		all += float64(pixel) / 255 / float64(len(sheet.Pix))
		if cell := sheet.Stride / grid; i%cell == 0 && i/sheet.Stride%cell == 0 {
			corners += float64(pixel) / 255 / (grid * grid)
		}
	}
	if math.Abs(all-1./6) > 0.08 || corners > 0.08 {
		t.Errorf("the brightness is %.2f in all, and %.2f at the corners", all, corners)
	}
}
