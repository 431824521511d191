package nvidia

import (
	"fmt"
	"path/filepath"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/windows"
)

func open(path string) (uintptr, error) {
	flags := uintptr(windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) // never the working directory
	if filepath.IsAbs(path) {
		flags |= windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
	}
	library, err := windows.LoadLibraryEx(path, 0, flags)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return uintptr(library), nil
}

func register(function any, library uintptr, symbol string) error {
	address, err := windows.GetProcAddress(windows.Handle(library), symbol)
	if err != nil {
		return fmt.Errorf("%s: %w", symbol, err)
	}
	purego.RegisterFunc(function, address)
	return nil
}
