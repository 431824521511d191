package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/backend/cuda"
)

// openDevice says why, if it passes over a GPU.
func (c *console) openDevice(name, precision string) (backend.Device, error) {
	low := precision == "bf16"
	switch name {
	case "cuda":
		return cuda.Open(cuda.Config{BFloat16: low})
	case "auto":
		gpu, err := cuda.Open(cuda.Config{BFloat16: low})
		if err == nil {
			c.logf("using %v", gpu)
			return gpu, nil
		}
		if !errors.Is(err, cuda.ErrNoGPU) {
			c.logf("using the CPU, because %v", err)
		}
	case "cpu":
	default:
		return nil, fmt.Errorf("%q is not auto, cpu or cuda", name)
	}
	if !low {
		return cpu.Default(), nil
	}
	c.logf("bf16 will be no faster on this CPU: operands are rounded to bfloat16, but multiplied with float32 instructions")
	return cpu.New(cpu.Config{Level: os.Getenv("SCREE_CPU"), BFloat16: true})
}
