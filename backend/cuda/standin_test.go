//go:build linux && amd64

package cuda_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ebitengine/purego"
	"golang.org/x/sync/errgroup"

	"github.com/scree-ml/scree/backend/cuda"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/testutil"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/tensor"
	"github.com/scree-ml/scree/train/cli"
)

// toolkit holds NVIDIA's include and lib folders. If it is set, the tests run on
// the stand-in; if not, on a real GPU, and without one they are skipped.
var toolkit = os.Getenv("SCREE_TEST_TOOLKIT")

var (
	standInFolder string
	takeCount     func(which int32) int64
	takeCompiled  func() int64
)

const (
	kernelsLaunched = iota
	graphsLaunched
	bytesUploaded
	bytesDownloaded
	waits
)

const asCommand = "SCREE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		cli.Main()
	}
	if toolkit == "" {
		os.Exit(m.Run())
	}
	folder, err := os.MkdirTemp("", "standin")
	if err == nil {
		err = installStandIn(folder)
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	status := m.Run()
	_ = os.RemoveAll(folder) // it is only a temporary folder
	os.Exit(status)
}

func installStandIn(folder string) error {
	source, _ := filepath.Abs("testdata/standin")
	sources, _ := filepath.Glob(filepath.Join(source, "*.cpp"))
	library := filepath.Join(folder, "libcuda.so.1")
	flags := []string{"-std=c++17", "-O2", "-shared", "-fPIC", "-isystem", toolkit + "/include", `-DSTANDIN_SOURCE="` + source + `"`, "-o", library}
	if output, err := exec.Command("g++", append(flags, sources...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("building the stand-in: %w\n%s", err, output)
	}
	handle, err := purego.Dlopen(library, purego.RTLD_NOW)
	if err != nil {
		return err
	}
	purego.RegisterLibFunc(&takeCount, handle, "standin_count")
	purego.RegisterLibFunc(&takeCompiled, handle, "standin_compiled")
	standInFolder = folder
	return cmp.Or(
		os.Symlink(library, filepath.Join(folder, "libnvrtc.so.12")), os.Symlink(library, filepath.Join(folder, "libcublasLt.so.12")),
		os.Symlink(library, filepath.Join(folder, "libnccl.so.2")),
		os.Setenv("SCREE_CUDA_PATH", folder), os.Setenv("STANDIN_VERSION", "12040"), os.Setenv("XDG_CACHE_HOME", folder),
		os.Setenv("STANDIN_BUILD", cmp.Or(os.Getenv("STANDIN_BUILD"), folder)))
}

func needStandIn(t *testing.T) {
	t.Helper()
	if toolkit == "" {
		t.Skip("SCREE_TEST_TOOLKIT is not set")
	}
}

func TestAWarmStepIsGraphsABatchAndOneWait(t *testing.T) {
	needStandIn(t)
	for _, low := range []bool{false, true} {
		trainSmall(t, open(t, cuda.Config{BFloat16: low}), 0.1, func(step int) {
			kernels, graphs, waited := takeCount(kernelsLaunched), takeCount(graphsLaunched), takeCount(waits)
			// The weights are 170 kB. The batch and the scalars, 2 kB of each, go in,
			// and three numbers and the fault record come out.
			if in, out := takeCount(bytesUploaded), takeCount(bytesDownloaded); step > 2 && (kernels > 0 || graphs != 2 || waited != 1 || in > 8<<10 || out > 64) {
				t.Errorf("step %d launched %d kernels and %d graphs, waited %d times, and copied %d bytes in and %d out", step, kernels, graphs, waited, in, out)
			}
		})
	}
}

func TestAGeneratedTokenIsOneGraph(t *testing.T) {
	needStandIn(t)
	model, cache := smallGPT2(t, open(t, cuda.Config{}), 0), nn.NewCache(8)
	for token := range 8 {
		testutil.Must(t, cache.Commit(model.Logits(model.Hidden(tensor.FromSlice([]int{token}, 1, 1), cache))))
		if kernels, graphs := takeCount(kernelsLaunched), takeCount(graphsLaunched); token > 3 && (kernels > 0 || graphs != 1) {
			t.Errorf("token %d launched %d kernels and %d graphs", token, kernels, graphs)
		}
	}
}

func TestAWrongAttentionKernelIsPassedOver(t *testing.T) {
	needStandIn(t)
	t.Setenv("STANDIN_WRONG_TENSOR_CORES", "1")
	q := tensor.NewRNG(1).Normal(1, 1, 9, 16).Clone()
	attend := func(q *tensor.Tensor) *tensor.Tensor { return tensor.Attention(q, q, q, tensor.AttentionConfig{}) }
	gpu, logged := openLogged(t, cuda.Config{BFloat16: true})
	testutil.Close(t, "attention", attend(q.To(gpu)), attend(q), 0.02)
	if !strings.Contains(logged.String(), "failed its check") {
		t.Errorf("the log has %q", logged)
	}
}

func TestAProductThatCuBLASLtRefusesIsLogged(t *testing.T) {
	needStandIn(t)
	gpu, logged := openLogged(t, cuda.Config{})
	x := tensor.Ones(13, 17).Cast(tensor.Float16).To(gpu)
	testutil.Close(t, "the product", x.MatMul(x.T()), tensor.Full(tensor.Float16, 17, 13, 13), 0)
	if !strings.Contains(logged.String(), "no algorithm for some float16 matmuls") {
		t.Errorf("the log has %q", logged)
	}
}

func TestAT4TrainsInFloat32(t *testing.T) {
	needStandIn(t)
	t.Setenv("STANDIN_MAJOR", "7")
	t.Setenv("STANDIN_MINOR", "5")
	output := t.TempDir()
	if _, log, status := command(t, parityArgs(t, "train.device=cuda", "train.precision=auto", "output="+output)...); status != 0 {
		t.Fatal(log)
	}
	checkAgainstPyTorch(t, output)
	if _, log, status := command(t, parityArgs(t, "train.device=cuda", "train.precision=bf16")...); status != 1 || !strings.Contains(log, "use float32 precision") {
		t.Errorf("in bf16, got status %d and %q", status, log)
	}
}

func TestProcessesMatchPyTorchOverNCCL(t *testing.T) {
	needStandIn(t)
	t.Setenv("STANDIN_GPUS", "3")
	testutil.EachLauncher(t, func(t *testing.T, mpirun string) {
		for _, sharded := range []string{"optimizer.sharded=false", "optimizer.sharded=true"} {
			output := t.TempDir()
			args := parityArgs(t, "output="+output, "train.device=cuda", "train.batch_size=1", sharded)
			if log, err := testutil.Launch(t, mpirun, 3, asCommand+"=1", args...).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, log)
			}
			checkAgainstPyTorch(t, output)
		}
	})
}

func TestAKilledRunResumes(t *testing.T) {
	open(t, cuda.Config{})
	output := t.TempDir()
	args := parityArgs(t, "output="+output, "train.device=cuda", "train.save_every=2")
	killed := exec.CommandContext(t.Context(), os.Args[0], args...)
	killed.Env = append(os.Environ(), asCommand+"=1")
	testutil.Must(t, killed.Start())
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if records, _ := os.ReadFile(filepath.Join(output, "metrics.jsonl")); strings.Count(string(records), "\n") >= 3 {
			break
		}
	}
	_, _ = killed.Process.Kill(), killed.Wait() // a fast GPU may have finished
	if _, log, status := command(t, append(args, "-resume")...); status != 0 || !strings.Contains(log, "resuming after step") {
		t.Fatalf("got status %d and %q", status, log)
	}
	checkAgainstPyTorch(t, output)
}

func TestKernelsAreCachedOnDisk(t *testing.T) {
	needStandIn(t)
	cache := t.TempDir()
	t.Setenv("XDG_CACHE_HOME", cache)
	compiles := func() int64 {
		takeCompiled()
		x := tensor.Arange(3).To(open(t, cuda.Config{})).Mul(2)
		testutil.Close(t, "result", x, tensor.FromSlice([]int{0, 2, 4}), 0)
		return takeCompiled()
	}
	cold, warm := compiles(), compiles()
	files, _ := filepath.Glob(filepath.Join(cache, "scree", "cuda", "*"))
	testutil.Must(t, os.WriteFile(files[0], []byte(strings.Repeat("damaged", 9)), 0o666))
	if damaged := compiles(); cold != 3 || warm != 0 || damaged != 1 {
		t.Errorf("compiled %d kernels cold, %d warm and %d with one damaged", cold, warm, damaged)
	}
}

// install puts the stand-in's compiler and BLAS in two folders below root.
func install(t *testing.T, root string, folders [2]string) {
	for i, name := range []string{"libnvrtc.so.12", "libcublasLt.so.13"} {
		testutil.Must(t, os.MkdirAll(filepath.Join(root, folders[i]), 0o777))
		testutil.Must(t, os.Symlink(filepath.Join(standInFolder, "libcuda.so.1"), filepath.Join(root, folders[i], name)))
	}
}

func TestLibrariesAreFoundWhereUsersHaveThem(t *testing.T) {
	needStandIn(t)
	t.Setenv("STANDIN_VERSION", "13000")
	wheels := func(packages string) [2]string {
		return [2]string{packages + "/nvidia/cuda_nvrtc/lib", packages + "/nvidia/cu13/lib"}
	}
	for _, c := range []struct {
		variable string
		folders  [2]string
	}{
		{"CUDA_HOME", [2]string{"lib64", "lib64"}},
		{"CONDA_PREFIX", [2]string{"lib", "targets/x86_64-linux/lib"}},
		{"VIRTUAL_ENV", wheels("lib/python3.12/site-packages")},
		{"VIRTUAL_ENV", wheels("lib64/python3.12/site-packages")},
		{"PYTHONPATH", wheels(".")}, // which only Python itself can tell of, as with pyenv's shims
	} {
		t.Run(c.variable, func(t *testing.T) {
			root := t.TempDir()
			onlyTheDriver(t)
			t.Setenv(c.variable, root)
			install(t, root, c.folders)
			_, err := cuda.Open(cuda.Config{})
			testutil.Must(t, err)
		})
	}
}

func TestAnOldLibraryDoesNotHideAGoodOne(t *testing.T) {
	needStandIn(t)
	old := t.TempDir()
	for _, name := range []string{"libnvrtc.so.12", "libcublasLt.so.12"} {
		testutil.Must(t, exec.CommandContext(t.Context(), "g++", "-shared", "-x", "c++", os.DevNull, "-o", filepath.Join(old, name)).Run())
	}
	t.Setenv("SCREE_CUDA_PATH", old+string(filepath.ListSeparator)+standInFolder)
	_, err := cuda.Open(cuda.Config{})
	testutil.Must(t, err)
	if _, err := nvidia.LoadNVRTC(12, 1000); err == nil || !strings.Contains(err.Error(), "cannot compile for sm_1000") {
		t.Errorf("a GPU that is newer than the compiler gave %v", err)
	}
}

func onlyTheDriver(t *testing.T) {
	folder := t.TempDir()
	testutil.Must(t, os.Symlink(filepath.Join(standInFolder, "libcuda.so.1"), filepath.Join(folder, "libcuda.so.1")))
	t.Setenv("SCREE_CUDA_PATH", folder)
}

func TestMessagesSayWhatToDo(t *testing.T) {
	needStandIn(t)
	for _, c := range []struct{ variable, value, want string }{
		{"STANDIN_INIT", "100", "check CUDA_VISIBLE_DEVICES"},
		{"STANDIN_INIT", "803", "reinstall the driver"},
		{"STANDIN_VERSION", "11080", "install version 525 or later"},
		{"STANDIN_MAJOR", "6", "compute capability is 6.0"},
		{"STANDIN_MEMORY", "1000000000", "lower train.batch_size"},
	} {
		t.Run(c.variable+"="+c.value, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			_, log, status := command(t, parityArgs(t, "train.device=cuda", "train.batch_size=20000")...)
			if status != 1 || !strings.Contains(log, c.want) {
				t.Errorf("got status %d and %q, want %q", status, log, c.want)
			}
		})
	}
	onlyTheDriver(t)
	if _, err := nvidia.LoadNVRTC(12, 80); err == nil {
		t.Skip("this machine has an NVRTC of its own")
	}
	_, log, status := command(t, parityArgs(t, "train.steps=1")...)
	if status != 0 || !strings.Contains(log, "using the CPU, because cuda:0 (stand-in) cannot be used") || !strings.Contains(log, "pip install -U nvidia-cuda-nvrtc-cu12") {
		t.Errorf("with no NVRTC, got status %d and %q", status, log)
	}
}

// This file comes last, and this test last in it, so it sees every source that
// the others made.
func TestTheRealNVRTCCompilesEveryKernel(t *testing.T) {
	needStandIn(t)
	t.Setenv("SCREE_CUDA_PATH", filepath.Join(toolkit, "lib"))
	nvrtc, err := nvidia.LoadNVRTC(13, 90)
	testutil.Must(t, err)
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("STANDIN_BUILD"), "*.cu"))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	var seen strings.Builder
	for i, path := range paths {
		source, err := os.ReadFile(path)
		testutil.Must(t, err)
		seen.Write(source)
		architectures := []int{75, 80, 90}
		// A T4 has no bfloat16 attention, and generated kernels differ too little for it to need them all.
		if text := string(source); strings.Contains(text, "bf16 Element") || strings.Contains(text, "struct Operands") && i%8 != 0 {
			architectures = architectures[1:]
		}
		for _, architecture := range architectures {
			group.Go(func() error {
				if binary, err := nvrtc.Compile(string(source), nvidia.Options(architecture)); !strings.HasPrefix(string(binary), "\x7fELF") {
					return fmt.Errorf("%w\n%s", err, source)
				}
				return nil
			})
		}
	}
	testutil.Must(t, group.Wait())
	files, _ := filepath.Glob("internal/kernels/*.cu")
	for _, path := range files {
		if source, err := os.ReadFile(path); err != nil || !strings.Contains(seen.String(), string(source)) {
			t.Errorf("no test used %s (%v)", path, err)
		}
	}
	t.Logf("%d sources", len(paths))
}
