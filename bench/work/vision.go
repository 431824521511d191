package main

import (
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

// normed is a convolution that keeps an image's size but for its stride, and a batch norm.
func normed(in, out, size, stride, groups int) nn.Sequential {
	conv := nn.NewConv2d(in, out, size, tensor.ConvConfig{Stride: []int{stride}, Padding: []int{size / 2}, Groups: groups})
	conv.Bias = nil
	return nn.Sequential{conv, nn.NewBatchNorm(out)}
}

type residual struct{ Main, Shortcut nn.Sequential }

func (r *residual) Forward(x *tensor.Tensor) *tensor.Tensor {
	return r.Main.Forward(x).Add(r.Shortcut.Forward(x)).ReLU()
}

func classifier(body nn.Sequential, width int) (func() error, error) {
	mean := nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Mean(2, 3) })
	return images(append(body, mean, nn.NewLinear(width, 10)), 8, 3, 224, 224)
}

// resnet is ResNet-18.
func resnet([]string) (func() error, error) {
	body, in := nn.Sequential{normed(3, 64, 7, 2, 1), nn.ReLU, &nn.MaxPool{Size: []int{3}, Stride: []int{2}, Padding: []int{1}}}, 64
	for _, out := range []int{64, 64, 128, 128, 256, 256, 512, 512} {
		block := &residual{Main: nn.Sequential{normed(in, out, 3, out/in, 1), nn.ReLU, normed(out, out, 3, 1, 1)}}
		if out != in {
			block.Shortcut = normed(in, out, 1, 2, 1)
		}
		body, in = append(body, block), out
	}
	return classifier(body, in)
}

// depthwise is MobileNet v1.
func depthwise([]string) (func() error, error) {
	body, in := nn.Sequential{normed(3, 32, 3, 2, 1), nn.ReLU}, 32
	for _, out := range []int{64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024} {
		stride := 1
		if out > max(in, 64) {
			stride = 2
		}
		body, in = append(body, normed(in, in, 3, stride, in), nn.ReLU, normed(in, out, 1, 1, 1), nn.ReLU), out
	}
	return classifier(body, in)
}
