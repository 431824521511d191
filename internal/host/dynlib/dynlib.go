// Package dynlib calls C libraries that are loaded at run time, without cgo.
package dynlib

import (
	"fmt"
	"reflect"
)

// A Library is a loaded shared library.
type Library struct {
	Path   string
	handle uintptr
}

// Open loads a library by its path or, from the system's folders, by its name.
// If global, its symbols serve the libraries that are loaded later.
func Open(path string, global bool) (*Library, error) {
	handle, err := open(path, global)
	return &Library{path, handle}, err
}

// Close unloads the library, which runs the handlers that it has given to atexit.
func (l *Library) Close() error { return unload(l.handle) }

// Address returns where a symbol is.
func (l *Library) Address(symbol string) (uintptr, error) { return address(l.handle, symbol) }

// Bind sets each field of the struct at api to the function named by its tag "c".
func (l *Library) Bind(api any) error {
	for field, function := range reflect.ValueOf(api).Elem().Fields() {
		at, err := l.Address(field.Tag.Get("c"))
		if err != nil {
			return fmt.Errorf("%s is too old: it has no %s", l.Path, field.Tag.Get("c"))
		}
		register(function.Addr().Interface(), at)
	}
	return nil
}
