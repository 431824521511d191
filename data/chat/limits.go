package chat

import (
	"errors"
	"fmt"
	"regexp"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// A template comes with a downloaded model, and the library sets it no limits. So each
// loop and macro is made to call a function that does.
const (
	maxSourceBytes = 1 << 20
	maxOutputBytes = 64 << 20
	maxGrowth      = 1 << 30 // of the heap
	maxMacroCalls  = 50_000
	maxRange       = 100_000
	maxDuration    = 5 * time.Second
)

const quoted = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`

var (
	tags       = regexp.MustCompile(`(?s)\{#.*?#\}|\{\{(?:` + quoted + `|[^"'])*?\}\}|\{%(?:` + quoted + `|[^"'])*?%\}`)
	repeating  = regexp.MustCompile(`(?s)^(\{%[-+]?\s*(for|macro)\s.*?)([-+]?%\})$`)
	jsonFilter = regexp.MustCompile(`(?s)` + quoted + `|\|\s*tojson\b`)
	literals   = regexp.MustCompile(`(?s)` + quoted + `|\b\d[\d_]*|\*\*?`)
)

// instrument adds the calls that enforce the limits, and puts our tojson in place of the library's.
func instrument(source string) (instrumented string, err error) {
	if len(source) > maxSourceBytes {
		return "", fmt.Errorf("it is longer than %d bytes", maxSourceBytes)
	}
	return tags.ReplaceAllStringFunc(source, func(tag string) string {
		if strings.HasPrefix(tag, "{#") {
			return tag
		}
		if canBeHuge(tag) {
			err = fmt.Errorf("%.60s could make too much text", tag)
		}
		tag = jsonFilter.ReplaceAllStringFunc(tag, func(match string) string {
			if match[0] == '|' {
				return "| json_dumps"
			}
			return match
		})
		return repeating.ReplaceAllString(tag, "${1} %}{% set checked_ = check_${2}() ${3}")
	}), err
}

// canBeHuge reports whether a tag raises to a power, or multiplies by numbers so large that it could repeat a string without end.
func canBeHuge(tag string) bool {
	product, multiplies := 1.0, false
	for _, literal := range literals.FindAllString(tag, -1) {
		if n, err := strconv.ParseFloat(strings.ReplaceAll(literal, "_", ""), 64); err == nil {
			product *= max(n, 1)
		}
		if multiplies = multiplies || literal == "*"; literal == "**" {
			return true
		}
	}
	return multiplies && product > maxOutputBytes
}

func heapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

type function = func(args []jinja.Value, options map[string]jinja.Value) (jinja.Value, error)

// limits returns the functions that bound one rendering.
func limits() map[string]function {
	deadline, heap, calls := time.Now().Add(maxDuration), heapBytes(), 0
	check := func([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
		if time.Now().After(deadline) || heapBytes()-heap > maxGrowth || calls > maxMacroCalls {
			return jinja.None(), fmt.Errorf("it takes more than %v, 1 GiB or %d calls of macros", maxDuration, maxMacroCalls)
		}
		return jinja.None(), nil
	}
	return map[string]function{
		"check_for": check,
		"check_macro": func([]jinja.Value, map[string]jinja.Value) (jinja.Value, error) {
			calls++
			return check(nil, nil)
		},
		"range": boundedRange,
	}
}

func boundedRange(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	bounds := []int64{0, 0, 1} // start, stop and step
	for i, arg := range args {
		bounds[max(i, 2-len(args))] = arg.AsInt()
	}
	var items []jinja.Value
	for n, step := bounds[0], bounds[2]; step >= 0 && n < bounds[1] || step < 0 && n > bounds[1]; n += step {
		if items = append(items, jinja.NewInt(n)); len(items) > maxRange {
			return jinja.None(), errors.New("a range is too long")
		}
	}
	return jinja.NewList(items), nil
}
