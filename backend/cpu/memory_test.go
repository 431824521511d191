package cpu_test

import (
	"errors"
	"testing"
	"time"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/backend/cpu"
	"github.com/scree-ml/scree/backend/cpu/internal/heap"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
)

const mebibyte = 1 << 20

func limitMemory(t *testing.T, bytes int) {
	old := heap.Limit
	heap.Limit = func() (int, error) { return bytes, nil }
	t.Cleanup(func() { heap.Limit = old })
}

// useArena evaluates something that takes 64 MiB of it.
func useArena(t *testing.T) {
	testutil.Must(t, tensor.Eval(tensor.Arange(8*mebibyte).Flip(0).Max()))
	if kept := cpu.IdleArenaBytes(); kept < 64*mebibyte && *cpu.ArenaPatience > time.Second {
		t.Fatalf("the arena has %d bytes", kept)
	}
}

func TestTheArenaIsGivenBack(t *testing.T) {
	useArena(t)
	cpu.ReleaseMemory()
	if kept := cpu.IdleArenaBytes(); kept > 0 {
		t.Errorf("%d bytes are kept on request", kept)
	}

	useArena(t)
	limitMemory(t, 100*mebibyte)
	testutil.Must(t, tensor.Eval(tensor.FromSlice(make([]uint8, 60*mebibyte))))

	defer func(old time.Duration) { *cpu.ArenaPatience = old }(*cpu.ArenaPatience)
	*cpu.ArenaPatience = 10 * time.Millisecond
	useArena(t)
	for deadline := time.Now().Add(5 * time.Second); cpu.IdleArenaBytes() > 4*mebibyte; {
		testutil.Must(t, tensor.Eval(tensor.Arange(3).Flip(0).Sum()))
		if time.Now().After(deadline) {
			t.Fatal("it is kept for small plans")
		}
	}
}

func TestArgMaxOfBytesIsNotWidenedWhole(t *testing.T) {
	bytes := make([]uint8, 16*mebibyte)
	bytes[9_999_999], bytes[15_000_000] = 3, 3
	limitMemory(t, 100*mebibyte)
	testutil.Close(t, "the index", tensor.FromSlice(bytes).ArgMax(), tensor.Scalar(9_999_999), 0)
}

func TestRunningOutOfMemoryInInferenceNamesTheCause(t *testing.T) {
	limitMemory(t, 100*mebibyte)
	model, sum := nn.NewLinear(128, 1), tensor.Zeros()
	var err error
	for batch := 0; batch < 3000 && !errors.Is(err, backend.ErrOutOfMemory); batch++ {
		sum = sum.Add(model.Forward(tensor.FromSlice(make([]float32, 128*128), 128, 128)).Mean())
		err = tensor.Eval(sum)
	}
	testutil.Fails(t, err, "kept their history", "nn.Inference")
}
