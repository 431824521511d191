//go:build linux && amd64

package cuda_test

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/scree-ml/scree/backend/cuda/internal/nvidia"
)

// checkSources has the real NVRTC compile every source that the tests gave the stand-in.
// Unless only some tests ran, it also checks that they used every kernel.
func checkSources() error {
	paths, _ := filepath.Glob(filepath.Join(standInFolder, "*.cu"))
	var sources []string
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		sources = append(sources, string(source))
	}
	if err := compileAll(sources, filepath.Join(toolkit, "lib"), 13, false); err != nil {
		return err
	}
	if oldest := os.Getenv("SCREE_TEST_OLDEST_NVRTC"); oldest != "" {
		if err := compileAll(sources, oldest, 12, true); err != nil {
			return err
		}
	}
	if flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String() != "" {
		return nil
	}
	all := strings.Join(sources, "")
	files, _ := filepath.Glob("internal/kernels/*.cu")
	for _, path := range files {
		if source, err := os.ReadFile(path); err != nil || !strings.Contains(all, string(source)) {
			return fmt.Errorf("no test used %s", path)
		}
	}
	return nil
}

// compileAll uses the NVRTC in a folder, and skips what that has compiled in an earlier run.
func compileAll(sources []string, folder string, major int, sample bool) error {
	if err := os.Setenv("SCREE_CUDA_PATH", folder); err != nil {
		return err
	}
	nvrtc, err := nvidia.LoadNVRTC(major, 90)
	if err != nil {
		return err
	}
	var version [2]int32
	nvrtc.Version(&version[0], &version[1])
	if int(version[0]) != major {
		return fmt.Errorf("%s has NVRTC %v, and not %d", folder, version, major)
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, source := range sources {
		for _, architecture := range architecturesFor(source, sample) {
			options := nvidia.Options(architecture)
			passed := filepath.Join(kernelCache, fmt.Sprintf("%.16x.passed", sha256.Sum256(fmt.Append(nil, version, options, source))))
			if _, err := os.Stat(passed); err == nil {
				continue
			}
			group.Go(func() error {
				if binary, err := nvrtc.Compile(source, options); !bytes.HasPrefix(binary, []byte("\x7fELF")) {
					return fmt.Errorf("NVRTC %v: %w\n%.600s", version, err, source)
				}
				return os.WriteFile(passed, nil, 0o666)
			})
		}
	}
	return group.Wait()
}

// architecturesFor leaves out a T4 for bfloat16 tiles, which it cannot run, and for most generated
// kernels, which differ little. With sample, a generated kernel gets only one architecture.
func architecturesFor(source string, sample bool) []int {
	all := []int{75, 80, 90}
	switch lot := int(sha256.Sum256([]byte(source))[0]); {
	case strings.Contains(source, "bf16 Element"):
		return all[1:]
	case !strings.Contains(source, "struct Operands"):
		return all
	case sample:
		return all[lot%3:][:1]
	case lot%8 != 0:
		return all[1:]
	}
	return all
}
