package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/backend/cuda"
	"github.com/scree-ml/scree/dist"
	"github.com/scree-ml/scree/internal/host/progress"
)

// A placement is a device, and the precision that it multiplies in.
type placement struct {
	device           backend.Device
	precision, asked string
	isAuto           bool // the device was not named
}

func (p placement) isGPU() bool { return strings.HasPrefix(p.device.String(), "cuda") }

// openDevice returns this process's device, and says why if it skips a GPU.
func openDevice(ctx context.Context, name, precision string, processes *dist.Group) (placement, error) {
	switch name {
	case "cuda":
		return openGPU(precision, processes)
	case "auto":
		gpu, err := openGPU(precision, processes)
		if err == nil {
			gpu.isAuto = true
			return gpu, nil
		}
		if !errors.Is(err, cuda.ErrNoGPU) {
			progress.Notef(ctx, "using the CPU, because %v", err)
		}
	case "cpu":
	default:
		return placement{}, fmt.Errorf("%q is not auto, cpu or cuda", name)
	}
	return openCPU(ctx, precision)
}

// openGPU takes auto for bf16, if the GPU has that, and int16 for f32.
func openGPU(asked string, processes *dist.Group) (p placement, err error) {
	p = placement{precision: cmp.Or(map[string]string{"auto": "bf16", "int16": "f32"}[asked], asked), asked: asked}
	config := cuda.Config{Ordinal: processes.LocalRank(), BFloat16: p.precision == "bf16", TF32: p.precision == "tf32"}
	if visible := os.Getenv("CUDA_VISIBLE_DEVICES"); visible != "" && !strings.Contains(visible, ",") {
		config.Ordinal = 0 // the launcher has given each process its own
	}
	p.device, err = cuda.Open(config)
	if asked == "auto" && errors.Is(err, errors.ErrUnsupported) {
		p.precision, config.BFloat16 = "f32", false
		p.device, err = cuda.Open(config)
	}
	return p, err
}

// openCPU takes auto for int16, if there is assembly for that, and tf32 for f32.
func openCPU(ctx context.Context, asked string) (p placement, err error) {
	level := os.Getenv("SCREE_CPU")
	hasInt16 := cpu.HasInt16() && !strings.EqualFold(level, "portable")
	p = placement{precision: asked, asked: asked}
	switch {
	case asked == "auto" && hasInt16:
		p.precision = "int16"
	case asked == "int16" && !hasInt16:
		progress.Notef(ctx, "int16 is much slower than f32 on this CPU")
	case asked == "bf16" && !cpu.HasBFloat16():
		progress.Notef(ctx, "bf16 will be no faster on this CPU: operands are rounded to bfloat16, but multiplied with float32 instructions")
	case asked != "bf16" && asked != "int16":
		p.precision = "f32"
	}
	p.device, err = cpu.New(cpu.Config{Level: level, BFloat16: p.precision == "bf16", Int16: p.precision == "int16"})
	return p, err
}
