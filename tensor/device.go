package tensor

import (
	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/internal/compiler/graph"
	"github.com/scree-ml/scree/internal/eval"
)

// Device returns where t is computed.
//
// Variables, moved tensors and all that is computed from them belong to one
// device, and combining two devices panics. Any other tensor, such as a batch
// made from a slice, goes wherever it is used, and is on the CPU until then.
func (t *Tensor) Device() backend.Device { return eval.DeviceOf(t.node()) }

// To returns t on the given device. Gradients flow back across the move.
func (t *Tensor) To(device backend.Device) *Tensor {
	if u := checkOperands("to", t); device == nil {
		u.fail("the device is nil")
	}
	if t.node().Device() == graph.Device(device) {
		return t
	}
	return (*Tensor)(graph.NewPlaced(t.node(), device))
}

func sameDevice(op string, inputs ...*Tensor) {
	var device graph.Device
	for _, in := range inputs {
		switch own := in.node().Device(); {
		case device == nil:
			device = own
		case own != nil && own != device:
			checkOperands(op, inputs...).fail("the operands are on different devices, %v and %v; move one with To", device, own)
		}
	}
}
