package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A Row is named values: strings, json.Numbers and bools, or anything else that is not text.
type Row struct {
	Line   int
	names  []string
	values []any
}

// find returns the places of a field. Letter case and spaces count only if they must.
func find(names []string, field string) (places []int) {
	exact := slices.Contains(names, field)
	for i, name := range names {
		if name == field || !exact && strings.EqualFold(strings.TrimSpace(name), field) {
			places = append(places, i)
		}
	}
	return places
}

// Text returns a field as text. A number or a truth value is given as it is written.
func (r Row) Text(field string) (string, error) {
	places := find(r.names, field)
	switch {
	case len(places) == 0:
		return "", Layouts{{field}}.missing(r.names)
	case len(places) > 1:
		return "", fmt.Errorf("more than one field is named %q", field)
	}
	switch value := r.values[places[0]].(type) {
	case string:
		return value, nil
	case json.Number, bool:
		return fmt.Sprint(value), nil
	case nil:
		return "", fmt.Errorf("field %q is not a string, but null", field)
	}
	return "", fmt.Errorf("field %q is not a string or a number", field)
}

// Layouts are the sets of fields that a row may have, the preferred one first.
type Layouts [][]string

// match returns the first layout whose fields are all among the names, or nil.
func (l Layouts) match(names []string) []string {
	for _, fields := range l {
		if !slices.ContainsFunc(fields, func(field string) bool { return find(names, field) == nil }) {
			return fields
		}
	}
	return nil
}

func (l Layouts) missing(names []string) error {
	last, advice := l[len(l)-1], ""
	if len(l) > 1 {
		advice = "; name the one that holds the text, or give " + strings.Join(l[0], " and ")
	}
	absent := last[slices.IndexFunc(last, func(field string) bool { return find(names, field) == nil })]
	return fmt.Errorf("there is no field %q among %.40q%s", absent, names[:min(len(names), 20)], advice)
}

// maxRow bounds a row of JSON or of delimited text.
const maxRow = 64 << 20

var errLongRow = errors.New("a row is longer than 64 MiB")

// A rowLimit fails once it has read too much since it was last reset.
type rowLimit struct {
	io.Reader
	read int
}

func (l *rowLimit) Read(p []byte) (int, error) {
	if l.read > maxRow {
		return 0, errLongRow
	}
	n, err := l.Reader.Read(p[:min(len(p), 1<<20)])
	l.read += n
	return n, err
}
