package cli

import (
	"cmp"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/scree-ml/scree/train"
)

// drawConfusion shades each cell by its share of its row. Of many labels it shows those that are confused most.
func drawConfusion(path, title string, c *train.Confusion) error {
	const most = 30
	m := confusionGrid{c, make([]int, len(c.Labels))}
	mistakes := make([]int, len(c.Labels))
	for i, row := range c.Counts {
		m.shown[i] = i
		for j, count := range row {
			if i != j {
				mistakes[i], mistakes[j] = mistakes[i]+count, mistakes[j]+count
			}
		}
	}
	p := plot.New()
	if p.Title.Text = title; len(m.shown) > most {
		slices.SortStableFunc(m.shown, func(a, b int) int { return cmp.Compare(mistakes[b], mistakes[a]) })
		m.shown = slices.Sorted(slices.Values(m.shown[:most]))
		p.Title.Text += fmt.Sprintf(" (the %d most confused of %d labels)", most, len(c.Labels))
	}
	var names []string
	for _, i := range m.shown {
		names = append(names, fmt.Sprintf("%.24s", strings.Join(strings.Fields(printable(c.Labels[i])), " ")))
	}
	p.Add(m)
	p.NominalX(names...)
	slices.Reverse(names)
	p.NominalY(names...)
	p.X.Label.Text, p.Y.Label.Text = "predicted", "true"
	p.X.Tick.Label.Rotation, p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = math.Pi/2, draw.XRight, draw.YCenter
	side := 3.5*vg.Inch + vg.Length(len(names))*vg.Inch*0.4
	image := vgimg.New(side, side)
	const margin = 10
	p.Draw(draw.Crop(draw.New(image), margin, -margin, margin, -margin))
	return savePNG(path, image)
}

type confusionGrid struct {
	*train.Confusion
	shown []int
}

// DataRange implements [plot.DataRanger].
func (m confusionGrid) DataRange() (xmin, xmax, ymin, ymax float64) {
	end := float64(len(m.shown)) - 0.5
	return -0.5, end, -0.5, end
}

// Plot implements [plot.Plotter].
func (m confusionGrid) Plot(canvas draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&canvas)
	style := p.Y.Tick.Label
	style.XAlign, style.YAlign = draw.XCenter, draw.YCenter
	for row, i := range m.shown {
		total := 0
		for _, count := range m.Counts[i] {
			total += count
		}
		for column, j := range m.shown {
			x, y, share := float64(column), float64(len(m.shown)-1-row), float64(m.Counts[i][j])/float64(max(total, 1))
			corner := func(dx, dy float64) vg.Point { return vg.Point{X: toX(x + dx), Y: toY(y + dy)} }
			shade := color.NRGBA{R: blue.R, G: blue.G, B: blue.B, A: uint8(15 + 185*share)}
			canvas.FillPolygon(shade, []vg.Point{corner(-0.48, -0.48), corner(0.48, -0.48), corner(0.48, 0.48), corner(-0.48, 0.48)})
			if count := m.Counts[i][j]; count > 0 {
				canvas.FillText(style, corner(0, 0), fmt.Sprint(count))
			}
		}
	}
}
