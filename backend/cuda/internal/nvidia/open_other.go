//go:build !(linux && (amd64 || arm64)) && !(windows && amd64)

package nvidia

import (
	"fmt"
	"runtime"
)

var errPlatform = fmt.Errorf("there is no CUDA for %s/%s", runtime.GOOS, runtime.GOARCH)

func open(string) (uintptr, error) { return 0, errPlatform }

func register(any, uintptr, string) error { return errPlatform }
