//go:build !((linux || darwin) && (amd64 || arm64)) && !(windows && amd64)

package dynlib

import (
	"fmt"
	"runtime"
)

var errPlatform = fmt.Errorf("libraries cannot be loaded on %s/%s", runtime.GOOS, runtime.GOARCH)

func open(string, bool) (uintptr, error) { return 0, errPlatform }

func address(uintptr, string) (uintptr, error) { return 0, errPlatform }

func register(any, uintptr) {}

func unload(uintptr) error { return errPlatform }
