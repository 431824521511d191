package run

import (
	"cmp"
	"fmt"
	"image/color"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/scree-ml/scree/train"
)

// drawConfusion shades each cell by its share of its row. Of many labels it shows the labels that are confused most.
func drawConfusion(path, title string, c *train.Confusion) error {
	const most = 30
	m, mistakes := confusionGrid{Confusion: c, totals: make(map[int]int)}, make(map[int]int)
	for cell, count := range c.Counts {
		m.totals[cell[0]] += count
		if cell[0] == cell[1] {
			count = 0
		}
		mistakes[cell[0]] += count
		mistakes[cell[1]] += count
	}
	m.shown = slices.Sorted(maps.Keys(mistakes))
	p := plot.New()
	if p.Title.Text = title; len(m.shown) > most {
		slices.SortStableFunc(m.shown, func(a, b int) int { return cmp.Compare(mistakes[b], mistakes[a]) })
		m.shown = slices.Sorted(slices.Values(m.shown[:most]))
		p.Title.Text += fmt.Sprintf(" (the %d most confused of %d labels)", most, len(mistakes))
	}
	var names []string
	for _, i := range m.shown {
		names = append(names, drawable(c.Labels[i], i, p.Y.Tick.Label))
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

// drawable shortens a label. If the font lacks some of its characters, it starts with the label's number in id2label.
func drawable(label string, id int, style text.Style) string {
	face := style.Handler.Cache().Lookup(style.Font, style.Font.Size).Face
	label = fmt.Sprintf("%.24s", strings.Join(strings.Fields(label), " "))
	drawn := strings.Map(func(char rune) rune {
		if glyph, _ := face.GlyphIndex(nil, char); glyph == 0 {
			return -1
		}
		return char
	}, label)
	if drawn != label {
		return strings.TrimSpace(fmt.Sprintf("#%d %s", id, drawn))
	}
	return label
}

type confusionGrid struct {
	*train.Confusion
	totals map[int]int // of each true label
	shown  []int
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
		for column, j := range m.shown {
			count := m.Counts[[2]int{i, j}]
			x, y, share := float64(column), float64(len(m.shown)-1-row), float64(count)/float64(max(m.totals[i], 1))
			corner := func(dx, dy float64) vg.Point { return vg.Point{X: toX(x + dx), Y: toY(y + dy)} }
			shade := color.NRGBA{R: blue.R, G: blue.G, B: blue.B, A: uint8(15 + 185*share)}
			canvas.FillPolygon(shade, []vg.Point{corner(-0.48, -0.48), corner(0.48, -0.48), corner(0.48, 0.48), corner(-0.48, 0.48)})
			if count > 0 {
				canvas.FillText(style, corner(0, 0), fmt.Sprint(count))
			}
		}
	}
}
