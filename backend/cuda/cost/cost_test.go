package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/scree-ml/scree/backend/cuda/internal/kernels"
	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
	"github.com/scree-ml/scree/internal/testing/testutil"
	"github.com/scree-ml/scree/models"
)

func TestGPT2StaysWithinItsBudget(t *testing.T) {
	r, err := rehearse(workloads["gpt2"], kernels.H100(true))
	testutil.Must(t, err)
	costs := r.costs()
	// Each weight of a product takes six operations for each token, and attention takes
	// nine products of half its scores, where seven would need them stored.
	const tokens, weights, attention = 16 * 1024, 12*12*768*768 + 50257*768, 12 * 9 * 1024 * 768
	if total := costs.Total(); total.Launches >= 500 || total.Bytes > 55e9 || total.FLOPs != tokens*(6*weights+attention) || r.memory > 8<<30 {
		t.Errorf("a step takes %d bytes of memory, and\n%v", r.memory, costs)
	}
	for _, l := range r.launches {
		if p := l.Product; p != nil && (p.A.Leading|p.B.Leading|p.D.Leading)%8 != 0 {
			t.Errorf("%+v is not aligned for tensor cores", *p)
		}
	}
}

// shallow returns the workload with some fields of its config replaced.
func shallow(name string, fields models.Config) workload {
	w := workloads[name]
	w.config = maps.Clone(w.config)
	maps.Copy(w.config, fields)
	return w
}

var (
	localAccess = regexp.MustCompile(`\b(LDL|STL)\b`)
	wideLoad    = regexp.MustCompile(`\b(LDG?|LDGSTS)\.\S*128`)
	wideStore   = regexp.MustCompile(`\bSTG?\.\S*128`)
)

func TestHotKernelsKeepToRegistersAndWideAccesses(t *testing.T) {
	toolkit, disassembler := os.Getenv("SCREE_TEST_TOOLKIT"), os.Getenv("SCREE_TEST_NVDISASM")
	if toolkit == "" || disassembler == "" {
		t.Skip("SCREE_TEST_TOOLKIT and SCREE_TEST_NVDISASM are not both set")
	}
	t.Setenv("SCREE_CUDA_PATH", filepath.Join(toolkit, "lib"))
	nvrtc, err := nvidia.LoadNVRTC(13, 90)
	testutil.Must(t, err)
	small := models.Config{"num_hidden_layers": 2, "vocab_size": 8192}
	wide := models.Config{"num_hidden_layers": 1, "vocab_size": 8192, "num_attention_heads": 16}
	for architecture, way := range map[int]kernels.TensorCores{80: kernels.ByWarp, 90: kernels.ByWarpGroup} {
		gpu := kernels.H100(true)
		gpu.TensorCores = func() kernels.TensorCores { return way }
		hot := make(map[kernels.Kernel]string)
		for _, w := range []workload{shallow("gpt2", models.Config{"n_layer": 2}), shallow("lora", small), shallow("lora", wide)} {
			r, err := rehearse(w, gpu)
			testutil.Must(t, err)
			for _, l := range r.launches {
				if l.Blocks > 0 && l.Bytes > 4<<20 {
					hot[l.Kernel] = l.Name
				}
			}
		}
		if len(hot) < 20 {
			t.Errorf("only %d kernels are hot", len(hot))
		}
		for kernel, name := range hot {
			t.Run(fmt.Sprint("sm_", architecture, "/", name), func(t *testing.T) {
				t.Parallel()
				binary, err := nvrtc.Compile(kernel.Source(), nvidia.Options(architecture))
				testutil.Must(t, err)
				path := filepath.Join(t.TempDir(), "kernel.cubin")
				testutil.Must(t, os.WriteFile(path, binary, 0o666))
				code, err := exec.CommandContext(t.Context(), disassembler, "--print-code", path).Output()
				testutil.Must(t, err)
				checkCode(t, kernel, architecture, code)
			})
		}
	}
}

func checkCode(t *testing.T, kernel kernels.Kernel, architecture int, code []byte) {
	if localAccess.Match(code) {
		t.Error("it spills to local memory")
	}
	if !wideLoad.Match(code) {
		t.Error("it has no 128-bit load")
	}
	switch products := map[int]string{80: `\bHMMA\.`, 90: `\bHGMMA\.`}; {
	case kernel.Shared > 0: // attention
		if !regexp.MustCompile(products[architecture]).Match(code) {
			t.Error("it does not use the tensor cores as it should")
		}
	case kernel.Name != "reduce" && !wideStore.Match(code):
		t.Error("it has no 128-bit store")
	}
}
