package run

import (
	"image/color"
	"io"
	"path/filepath"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/scree-ml/scree/internal/host/atomicfile"
)

var blue, orange = color.RGBA{R: 31, G: 119, B: 180, A: 255}, color.RGBA{R: 230, G: 110, B: 10, A: 255}

// plot draws the losses above the learning rate. A long run is averaged in groups of steps.
func (l *metricsLog) plot() error {
	const maxPoints = 500
	l.plotted = time.Now()
	if len(l.records) == 0 {
		return nil
	}
	var losses, rates, validation plotter.XYs
	for group := range slices.Chunk(l.records, (len(l.records)+maxPoints-1)/maxPoints) {
		last, mean := group[len(group)-1], 0.0
		for _, r := range group {
			mean += r.Loss / float64(len(group))
			if r.ValLoss != nil {
				validation = append(validation, plotter.XY{X: float64(r.Step), Y: *r.ValLoss})
			}
		}
		losses, rates = append(losses, plotter.XY{X: float64(last.Step), Y: mean}), append(rates, plotter.XY{X: float64(last.Step), Y: last.LR})
	}

	top, bottom := panel("loss", losses), panel("learning rate", rates)
	bottom.X.Label.Text, bottom.Y.Min = "step", 0
	if len(validation) > 0 {
		dots := &plotter.Scatter{XYs: validation, GlyphStyle: draw.GlyphStyle{Color: orange, Radius: 3, Shape: draw.CircleGlyph{}}}
		top.Add(dots)
		top.Legend.Add("validation", dots)
		top.Legend.Top = true
	}
	image := vgimg.New(8*vg.Inch, 6*vg.Inch)
	const margin = 10
	tiles := draw.Tiles{Rows: 2, Cols: 1, PadY: margin, PadTop: margin, PadBottom: margin, PadLeft: margin, PadRight: margin}
	canvases := plot.Align([][]*plot.Plot{{top}, {bottom}}, tiles, draw.New(image))
	top.Draw(canvases[0][0])
	bottom.Draw(canvases[1][0])
	return savePNG(filepath.Join(l.folder, "loss.png"), image)
}

func savePNG(path string, image *vgimg.Canvas) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := vgimg.PngCanvas{Canvas: image}.WriteTo(w)
		return err
	})
}

func panel(title string, points plotter.XYs) *plot.Plot {
	p := plot.New()
	p.Y.Label.Text = title
	p.Add(plotter.NewGrid(), &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: blue, Width: 1}})
	return p
}
