package image

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"image"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scree-ml/scree/internal/testing/testutil"
)

func read(t *testing.T, name string) []byte {
	content, err := os.ReadFile(filepath.Join("testdata", name))
	testutil.Must(t, err)
	return content
}

func pixelsOf(t *testing.T, name string, a Augmentation) []float32 {
	p, err := Load(t.Context(), "testdata")
	testutil.Must(t, err)
	picture, err := Source{Name: filepath.Join("testdata", name)}.Decode()
	testutil.Must(t, err)
	pixels, err := p.Pixels(picture, a)
	testutil.Must(t, err)
	return pixels
}

func TestPixelsMatchTransformers(t *testing.T) {
	var goldens map[string][]float32
	testutil.Must(t, json.Unmarshal(read(t, "pixels.json"), &goldens))
	for name, want := range goldens {
		t.Run(name, func(t *testing.T) {
			tolerance := 0.0
			if strings.HasPrefix(name, "lossy") || strings.HasSuffix(name, ".jpg") { // whose decoders may round, and spread colour, otherwise
				tolerance = 2
			}
			for i, got := range pixelsOf(t, name, Augmentation{}) {
				if math.Abs(float64(got-want[i])) > tolerance {
					t.Fatalf("value %d is %v, want %v", i, got, want[i])
				}
			}
		})
	}
}

func TestTilesMatchTransformers(t *testing.T) {
	var goldens []struct {
		Settings json.RawMessage
		SHA256   string
	}
	testutil.Must(t, json.Unmarshal(read(t, "tiles.json"), &goldens))
	stripes := image.NewNRGBA(image.Rect(0, 0, 200, 150))
	for i := range 200 * 150 {
		x, y := i%200, i/200
		copy(stripes.Pix[4*i:], []uint8{uint8(x * y), uint8(7*x + y*y), uint8(x*x + 3*y), 0xff})
	}
	for _, want := range goldens {
		tiler, err := NewTiler(map[string][]byte{configFile: want.Settings}, 0)
		testutil.Must(t, err)
		pixels, err := tiler.Pixels(stripes)
		testutil.Must(t, err)
		levels := make([]byte, len(pixels))
		for i, value := range pixels {
			levels[i] = byte(value)
		}
		if fmt.Sprintf("%x", sha256.Sum256(levels)) != want.SHA256 {
			t.Errorf("the pixels differ with %s", want.Settings)
		}
	}
}

func TestAugmentationRepeatsFromItsSeed(t *testing.T) {
	plain, flips := pixelsOf(t, "alpha.png", Augmentation{}), 0
	mirrored := slices.Clone(plain)
	for row := range slices.Chunk(mirrored, 6) {
		slices.Reverse(row)
	}
	for seed := range uint64(40) {
		cropped := func(seed uint64) []float32 {
			return pixelsOf(t, "alpha.png", Augmentation{Crop: true, Random: rand.New(rand.NewPCG(seed, 0))})
		}
		if first := cropped(seed); !slices.Equal(first, cropped(seed)) || slices.Equal(first, cropped(seed+1)) {
			t.Errorf("seed %d does not decide its crop", seed)
		}
		if got := pixelsOf(t, "alpha.png", Augmentation{Flip: true, Random: rand.New(rand.NewPCG(seed, 0))}); slices.Equal(got, mirrored) {
			flips++
		} else if !slices.Equal(got, plain) {
			t.Errorf("seed %d gives neither the picture nor its mirror", seed)
		}
	}
	if flips < 10 || flips > 30 {
		t.Errorf("%d of 40 were mirrored", flips)
	}
}

func TestBadImagesAreNamed(t *testing.T) {
	huge := read(t, "grey.png")
	binary.BigEndian.PutUint64(huge[16:], 20_000<<32|20_000)
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	testutil.Fails(t, Source{"huge", huge}.Check(), "huge is 20000×20000", "100 million")
	testutil.Fails(t, Source{"page", []byte("<html>")}.Check(), "page is not a JPEG")
	for _, name := range []string{"turned.jpg", "alpha.png", "lossy.webp"} {
		content := read(t, name)
		_, err := Source{name, content[:len(content)-40]}.Decode()
		testutil.Fails(t, err, name+" is damaged")
		if name != "lossy.webp" {
			testutil.Fails(t, Source{name, content[:len(content)-20]}.Check(), name+" is damaged")
		}
		testutil.Must(t, Source{name, append(content, "a trailer"...)}.Check())
	}
	p, err := Load(t.Context(), "testdata")
	testutil.Must(t, err)
	p.Shortest = 256
	_, err = p.Pixels(image.NewGray(image.Rect(0, 0, 1, 30_000)), Augmentation{})
	testutil.Fails(t, err, "would become")
}
