package nn

import "github.com/scree-ml/scree/tensor"

// Dropout zeroes elements at random while training, and scales up the rest.
type Dropout struct {
	Mode
	P float64 // the probability of zeroing
}

// NewDropout returns a layer that zeroes with probability p.
func NewDropout(p float64) *Dropout { return &Dropout{P: p} }

// Rate returns P while training, and 0 otherwise.
func (d *Dropout) Rate() float64 {
	if d.Training() {
		return d.P
	}
	return 0
}

// Forward draws from the layer's [Mode.RNG].
func (d *Dropout) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Dropout(d.Rate(), d.RNG()) }
