package image

import (
	"encoding/binary"
	"image"
	"math"
	"runtime"

	"github.com/disintegration/imaging"
	"golang.org/x/sync/errgroup"
)

// resize gives the very bytes of Pillow 13. The bytes of imaging.Resize are 1 away now and then, which moves a loss by 1e-4.
func resize(source *image.NRGBA, size image.Point, filter imaging.ResampleFilter) *image.NRGBA {
	switch shrinks := source.Rect.Size().Sub(size); {
	case shrinks == image.Point{}:
		return source
	case filter.Support == 0:
		return imaging.Resize(source, size.X, size.Y, filter)
	case shrinks.Y > max(2*shrinks.X, 0): // it then takes the columns first
		return imaging.Transpose(resizeRows(resizeRows(imaging.Transpose(source), size.Y, filter), size.X, filter))
	}
	return resizeRows(resizeRows(source, size.X, filter), size.Y, filter)
}

// precision is the number of bits after the point in a weight.
const precision = 22

// resizeRows gives each row a new length, and returns the rows as columns.
func resizeRows(source *image.NRGBA, length int, filter imaging.ResampleFilter) *image.NRGBA {
	if source.Rect.Dx() == length {
		return imaging.Transpose(source)
	}
	rows := source.Rect.Dy()
	turned, taps := image.NewNRGBA(image.Rect(0, 0, rows, length)), tapsFor(source.Rect.Dx(), length, filter)
	const bandRows = 64
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for first := 0; first < rows; first += bandRows {
		group.Go(func() error {
			for y := first; y < min(first+bandRows, rows); y++ {
				resizeRow(turned.Pix[4*y:], turned.Stride, source.Pix[y*source.Stride:], taps)
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return turned
}

// resizeRow writes pixels that are stride bytes apart.
func resizeRow(dst []uint8, stride int, row []uint8, taps []taps) {
	for x, t := range taps {
		var r, g, b int32
		from, to := row[4*t.first:], dst[x*stride:][:4]
		for i, weight := range t.weights {
			pixel := binary.LittleEndian.Uint32(from[4*i:])
			r, g, b = r+weight*int32(uint8(pixel)), g+weight*int32(uint8(pixel>>8)), b+weight*int32(uint8(pixel>>16))
		}
		to[0], to[1], to[2], to[3] = toByte(r), toByte(g), toByte(b), 0xff
	}
}

func toByte(sum int32) uint8 { return uint8(min(max((sum+1<<(precision-1))>>precision, 0), 255)) }

// taps are the weights of the pixels that make a new one.
type taps struct {
	first   int
	weights []int32
}

// tapsFor widens the filter when the row shrinks, so that every pixel counts.
func tapsFor(from, to int, filter imaging.ResampleFilter) []taps {
	all, step := make([]taps, to), float64(from)/float64(to)
	width := max(step, 1)
	for x := range all {
		center, reach := (float64(x)+0.5)*step, filter.Support*width
		first, end := max(int(center-reach+0.5), 0), min(int(center+reach+0.5), from)
		weights, total := make([]float64, end-first), 0.0
		for i := range weights {
			weights[i] = filter.Kernel((float64(first+i) - center + 0.5) / width)
			total += weights[i]
		}
		all[x].first = first
		for _, weight := range weights {
			all[x].weights = append(all[x].weights, int32(math.Round(weight/total*(1<<precision))))
		}
	}
	return all
}
