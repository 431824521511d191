package kernels

import "github.com/scree-ml/scree/internal/compiler/fused"

func (b *builder) rotary(op fused.Rotary, in fused.RotaryIn[operand], y operand) {
	half, direction := lastOf(in.Cos.Shape), 1.0
	if op.Inverse {
		direction = -1
	}
	halves := []operand{y, in.X, in.Cos, in.Sin}
	var views []any
	for i, o := range halves {
		halves[i].Layout = o.Slice(3, 0, 1, half).Permute([]int{0, 2, 1, 3})
		views = append(views, b.view(halves[i]))
	}
	n, count := vectorFor(perAccess(in.X.DType), halves...), y.Size()/2
	k := newKernel("rotary", "rotary.cu", typedef("X", in.X.DType), typedef("Y", y.DType), macro("VECTOR", n))
	b.each(k, count/n, views, count, half, direction).Bytes += (bytesOf(in.X) + bytesOf(y)) / 2
}
