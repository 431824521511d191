package optim

import "math"

// A Plateau lowers the learning rate when a loss stops falling, as PyTorch's ReduceLROnPlateau does.
// Its Rate is a [Schedule]. A checkpoint does not hold it: all its state is in fields, to store as JSON.
type Plateau struct {
	Factor    float64 // by which each reduction multiplies the rate
	Patience  int     // how many losses in a row may fail to improve, without a reduction
	Threshold float64 // the share of the best loss by which a loss must be lower, to improve
	Cooldown  int     // how many losses after a reduction do not count against the patience
	MinLR     float64

	Best                         float64
	Reductions, Stalled, Cooling int
}

// NewPlateau returns PyTorch's defaults: a factor of 0.1, a patience of 10 and a threshold of 1e-4.
func NewPlateau() *Plateau {
	return &Plateau{Factor: 0.1, Patience: 10, Threshold: 1e-4, Best: math.MaxFloat64}
}

// Observe takes the next validation loss.
func (p *Plateau) Observe(loss float64) {
	p.Stalled++
	if loss < p.Best*(1-p.Threshold) {
		p.Best, p.Stalled = loss, 0
	}
	if p.Cooling > 0 {
		p.Cooling, p.Stalled = p.Cooling-1, 0
	}
	if p.Stalled > p.Patience {
		p.Reductions, p.Cooling, p.Stalled = p.Reductions+1, p.Cooldown, 0
	}
}

// Rate returns peak after the reductions so far.
func (p *Plateau) Rate(peak float64, _ int) float64 {
	return max(peak*math.Pow(p.Factor, float64(p.Reductions)), min(p.MinLR, peak))
}
