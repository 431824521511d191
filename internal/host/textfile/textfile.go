// Package textfile reads text as editors save it.
package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

// Read returns a whole file as NewReader gives it.
func Read(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(NewReader(bytes.NewReader(raw), path))
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}

// ReadJSON decodes a JSON file into v.
func ReadJSON(path string, v any) error {
	text, err := Read(path)
	if err != nil {
		return err
	}
	return DecodeJSON(path, text, v)
}

// DecodeJSON is ReadJSON for a file that has been read.
func DecodeJSON(path string, text []byte, v any) error {
	err := json.Unmarshal(text, v)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s:%d: not JSON: %w", path, lineAt(text, int(syntax.Offset)), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s:%d: %q cannot be a JSON %s", path, lineAt(text, int(wrong.Offset)), wrong.Field, wrong.Value)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
