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
// A precision of auto is bf16 on a device that has instructions for it, and otherwise f32.
func OpenDevice(ctx context.Context, name, precision string, processes *dist.Group) (backend.Device, error) {
	switch name {
	case "cuda":
		return openGPU(ctx, precision, processes)
	case "auto":
		gpu, err := openGPU(ctx, precision, processes)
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
	return openCPU(ctx, precision)
}

func openGPU(ctx context.Context, precision string, processes *dist.Group) (backend.Device, error) {
	config := cuda.Config{Ordinal: processes.LocalRank(), BFloat16: precision == "bf16" || precision == "auto", TF32: precision == "tf32"}
	if visible := os.Getenv("CUDA_VISIBLE_DEVICES"); visible != "" && !strings.Contains(visible, ",") {
		config.Ordinal = 0 // the launcher has given each process its own
	}
	gpu, err := cuda.Open(config)
	switch {
	case precision != "auto":
	case errors.Is(err, errors.ErrUnsupported):
		return openGPU(ctx, "f32", processes)
	case err == nil:
		progress.Notef(ctx, "precision auto is bf16 here")
	}
	return gpu, err
}

func openCPU(ctx context.Context, precision string) (backend.Device, error) {
	level := os.Getenv("SCREE_CPU")
	switch {
	case precision == "auto" && level == "" && cpu.HasBFloat16():
		progress.Notef(ctx, "precision auto is bf16 here")
	case precision != "bf16":
		return cpu.Default(), nil
	case !cpu.HasBFloat16():
		progress.Notef(ctx, "bf16 will be no faster on this CPU: operands are rounded to bfloat16, but multiplied with float32 instructions")
	}
	return cpu.New(cpu.Config{Level: level, BFloat16: true})
}
