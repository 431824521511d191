// Package textfile reads text as editors save it.
package textfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file as UTF-8 with no byte-order mark and with LF for CRLF.
func Read(path string) ([]byte, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// The decoder would hide bad bytes that follow a UTF-8 mark.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), bytes.TrimPrefix(raw, []byte("\ufeff")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return nil, fmt.Errorf("%s:%d: byte 0x%02x is not UTF-8; save the file as UTF-8", path, lineAt(text, at), text[at])
		}
		at += size
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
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
	err = json.Unmarshal(text, v)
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
