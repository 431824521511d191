package charset

import (
	"cmp"
	_ "embed" // for the table
	"strconv"
	"strings"
	"sync"
	"unicode"
)

//go:embed table.txt
var table string

// lines has the ranges of each line of the table, by its name in lower case.
var lines = sync.OnceValue(func() map[string][]Range {
	lines := make(map[string][]Range)
	for line := range strings.Lines(strings.ToLower(table)) {
		fields := strings.Fields(line)
		for _, field := range fields[1:] {
			if fields[0] == "#" {
				break
			}
			ranges := lines[field[1:]]
			if field[0] != '@' {
				first, last, _ := strings.Cut(field, "-")
				ranges = []Range{{hex(first), hex(cmp.Or(last, first))}}
			}
			lines[fields[0]] = append(lines[fields[0]], ranges...)
		}
	}
	return lines
})

func hex(digits string) rune {
	n, _ := strconv.ParseInt(digits, 16, 32) // the table is ours
	return rune(n)
}

// Named returns a class of the table by its name in lower case, or nil.
func Named(name string) *Set {
	if ranges := lines()[name]; ranges != nil && name != "cases" {
		return Of(ranges...)
	}
	return nil
}

// Lazy is Named for a class that may never be needed.
func Lazy(name string) func() *Set { return sync.OnceValue(func() *Set { return Named(name) }) }

var newerCases = sync.OnceValue(func() map[rune]rune {
	lower := make(map[rune]rune)
	for _, pair := range lines()["cases"] {
		lower[pair.First] = pair.Last
	}
	return lower
})

// Lower returns the lower case of char.
func Lower(char rune) rune {
	if char > unicode.MaxLatin1 {
		if lower, ok := newerCases()[char]; ok {
			return lower
		}
	}
	return unicode.ToLower(char)
}
