// Package userpath reads paths as users type them.
package userpath

import (
	"os"
	"strings"
)

// Expand replaces a leading ~ with the home folder, as a shell would have.
func Expand(path string) string {
	rest, ok := strings.CutPrefix(path, "~")
	home, err := os.UserHomeDir()
	if !ok || err != nil || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path
	}
	return home + rest
}
