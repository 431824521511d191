//go:build (linux || darwin) && (amd64 || arm64)

package dynlib

import "github.com/ebitengine/purego"

func open(path string, global bool) (uintptr, error) {
	if global {
		return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	}
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func address(library uintptr, symbol string) (uintptr, error) { return purego.Dlsym(library, symbol) }

func register(function any, address uintptr) { purego.RegisterFunc(function, address) }

func unload(library uintptr) error { return purego.Dlclose(library) }
