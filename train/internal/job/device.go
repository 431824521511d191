package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/backend/cuda"
	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/progress"
)

// OpenDevice returns this process's device, and says why if it passes over a GPU.
func OpenDevice(ctx context.Context, name, precision string, processes *dist.Group) (backend.Device, error) {
	low := precision == "bf16"
	config := cuda.Config{Ordinal: processes.LocalRank(), BFloat16: low, TF32: precision == "tf32"}
	if visible := os.Getenv("CUDA_VISIBLE_DEVICES"); visible != "" && !strings.Contains(visible, ",") {
		config.Ordinal = 0 // the launcher has given each process its own
	}
	switch name {
	case "cuda":
		return cuda.Open(config)
	case "auto":
		gpu, err := cuda.Open(config)
		if err == nil {
			progress.Notef(ctx, "using %v", gpu)
			return gpu, nil
		}
		if !errors.Is(err, cuda.ErrNoGPU) {
			progress.Notef(ctx, "using the CPU, because %v", err)
		}
	case "cpu":
	default:
		return nil, fmt.Errorf("%q is not auto, cpu or cuda", name)
	}
	if !low {
		return cpu.Default(), nil
	}
	if !cpu.HasBFloat16() {
		progress.Notef(ctx, "bf16 will be no faster on this CPU: operands are rounded to bfloat16, but multiplied with float32 instructions")
	}
	return cpu.New(cpu.Config{Level: os.Getenv("SCREE_CPU"), BFloat16: true})
}
