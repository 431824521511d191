//go:build amd64 || arm64

package nvidia

import "github.com/ebitengine/purego"

func open(path string) (uintptr, error) {
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func register(function any, library uintptr, symbol string) error {
	address, err := purego.Dlsym(library, symbol)
	if err == nil {
		purego.RegisterFunc(function, address)
	}
	return err
}
