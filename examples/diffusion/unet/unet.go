// Package unet is a small U-Net that maps a noisy image of one channel, and how noisy it is, to another image.
package unet

import (
	"math"

	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

const timeWidth = 64

// A block is two convolutions with a residual connection. The time shifts the channels between them.
type block struct {
	First, Second nn.Sequential
	Time          *nn.Linear
	Shortcut      nn.Sequential // empty if the width stays
}

func newBlock(in, out int) *block {
	half := func(in int) nn.Sequential {
		return nn.Sequential{nn.NewGroupNorm(4, in), nn.SiLU, nn.NewConv2d(in, out, 3, tensor.ConvConfig{Padding: []int{1}})}
	}
	b := &block{First: half(in), Second: half(out), Time: nn.NewLinear(timeWidth, out)}
	if in != out {
		b.Shortcut = nn.Sequential{nn.NewConv2d(in, out, 1, tensor.ConvConfig{})}
	}
	return b
}

func (b *block) forward(x, time *tensor.Tensor) *tensor.Tensor {
	h := b.First.Forward(x).Add(b.Time.Forward(time).Unsqueeze(-1).Unsqueeze(-1))
	return b.Second.Forward(h).Add(b.Shortcut.Forward(x))
}

// A UNet halves the image twice, and doubles it again beside what it had at each size.
type UNet struct {
	time, in, out nn.Layer
	down, up      [2]*block
	halve, double [2]nn.Layer
	middle        *block
}

// New returns a network with that many channels at full size, and twice as many below.
func New(width int) *UNet {
	same := tensor.ConvConfig{Padding: []int{1}}
	u := &UNet{
		time:   nn.Sequential{nn.NewLinear(timeWidth, timeWidth), nn.SiLU},
		in:     nn.NewConv2d(1, width, 3, same),
		middle: newBlock(2*width, 2*width),
		out:    nn.Sequential{nn.NewGroupNorm(4, width), nn.SiLU, nn.NewConv2d(width, 1, 3, same)},
	}
	for level, channels := range []int{width, 2 * width} {
		u.down[level], u.up[level] = newBlock(channels, channels), newBlock(2*channels, channels)
		u.halve[level] = nn.NewConv2d(channels, 2*width, 3, tensor.ConvConfig{Stride: []int{2}, Padding: []int{1}})
		u.double[level] = nn.NewConvTranspose2d(2*width, channels, 2, tensor.ConvTransposeConfig{Stride: []int{2}})
	}
	return u
}

// Forward maps images, [batch, 1, height, width], and their times in [0, 1], [batch], to the shape of the images.
func (u *UNet) Forward(x, times *tensor.Tensor) *tensor.Tensor {
	angles := times.Unsqueeze(1).Mul(tensor.Arange(timeWidth / 2).Mul(math.Log(100) / (timeWidth / 2)).Exp())
	time := u.time.Forward(tensor.Cat(1, angles.Sin(), angles.Cos()))
	var skips [2]*tensor.Tensor
	x = u.in.Forward(x)
	for level := range skips {
		skips[level] = u.down[level].forward(x, time)
		x = u.halve[level].Forward(skips[level])
	}
	x = u.middle.forward(x, time)
	for level := len(skips) - 1; level >= 0; level-- {
		x = u.up[level].forward(tensor.Cat(1, u.double[level].Forward(x), skips[level]), time)
	}
	return u.out.Forward(x)
}
