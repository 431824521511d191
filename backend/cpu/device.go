// Package cpu is the device that runs plans on the machine's own cores.
//
// Tensors are on [Default] unless they are moved. Two environment variables
// adjust it: SCREE_CPU forces a lower instruction set (see [Levels]), and
// SCREE_MEMORY_LIMIT, a size such as 8GiB, bounds the memory of tensors.
package cpu

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu/internal/gemm"
	"github.com/scree-ml/scree/backend/cpu/internal/pool"
	"github.com/scree-ml/scree/backend/cpu/internal/simd"
	"github.com/scree-ml/scree/internal/compiler/dtype"
	"github.com/scree-ml/scree/internal/compiler/engine"
	"github.com/scree-ml/scree/internal/compiler/plan"
)

// Config describes a CPU device. The zero value is the fastest one.
type Config struct {
	// Level is one of [Levels]; empty means the first.
	Level string
	// Threads is how many threads a kernel uses; 0 follows GOMAXPROCS. Results
	// do not depend on it.
	Threads int
	// BFloat16 makes Float32 products in bfloat16, and stores the activations between
	// them in it, as PyTorch's autocast does. Sums, weights and the results that are
	// read stay Float32. It is faster only if [HasBFloat16].
	BFloat16 bool
	// Int16 makes the large Float32 products of linear layers, convolutions and long unmasked attention in 16-bit
	// integers, with a scale for each block of 256. All that is stored stays Float32.
	// It is more accurate than BFloat16, and faster only if [HasInt16].
	Int16 bool
}

// Levels returns the instruction sets that this machine can run, fastest first:
// some of "avx512", "avx2", "neon" and "portable".
func Levels() []string {
	var names []string
	for _, k := range simd.Levels() {
		names = append(names, k.Name)
	}
	return names
}

// HasBFloat16 reports whether the fastest level has instructions that multiply
// bfloat16s: AMX on Linux, or AVX512-BF16.
func HasBFloat16() bool { return simd.Levels()[0].BFloat16()[0].Operands == simd.Pairs }

// HasInt16 reports whether there is assembly for products of 16-bit integers, as there is on x86 with AVX2.
func HasInt16() bool { return len(simd.Levels()[0].Int16()) > 1 }

// New returns a device of its own, which lives as long as the program.
func New(config Config) (backend.Device, error) {
	d, err := newDevice(config)
	if err != nil {
		return nil, err
	}
	d.name = fmt.Sprintf("cpu(%s)", d.kernels.Name)
	return d, nil
}

func newDevice(config Config) (*device, error) {
	d := &device{name: "cpu", kernels: simd.Levels()[0], pool: pool.New(config.Threads)}
	if config.Level != "" {
		i := slices.Index(Levels(), strings.ToLower(strings.TrimSpace(config.Level)))
		if i < 0 {
			return d, fmt.Errorf("this CPU has no level %q; it has %s", config.Level, strings.Join(Levels(), ", "))
		}
		d.kernels = simd.Levels()[i]
	}
	d.precision.Floats = d.kernels
	switch {
	case config.BFloat16 && config.Int16:
		return d, errors.New("a device multiplies in BFloat16 or in Int16, and not both")
	case config.BFloat16:
		d.precision.Floats = d.kernels.BFloat16()[0]
	case config.Int16:
		d.precision.Int16 = d.kernels.Int16()[0]
	}
	return d, nil
}

// Default returns the device of tensors that have not been moved.
func Default() backend.Device { return defaultDevice() }

var defaultDevice = sync.OnceValue(func() *device {
	d, err := newDevice(Config{Level: os.Getenv("SCREE_CPU")})
	if err != nil {
		d.err = fmt.Errorf("SCREE_CPU: %w", err)
	}
	return d
})

var _ engine.Device = (*device)(nil)

type device struct {
	engine.Seal
	name      string
	kernels   *simd.Kernels
	pool      *pool.Pool
	precision gemm.Precision
	err       error // why it cannot run anything
}

func (d *device) String() string { return d.name }

func (d *device) isMixed() bool { return d.precision.Floats != d.kernels }

func (d *device) Traits() plan.Traits {
	if d.isMixed() {
		return plan.Traits{Activations: dtype.BFloat16, RoundsOperands: true}
	}
	return plan.Traits{DotsBlocks: d.precision.Int16 != nil}
}
