package records

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

const separators = ",;\t|"

// findSeparator returns the candidate that gives the earliest header, and that header.
// If none does, it returns the one that best splits the first line that any splits, so that the error shows the real fields.
func findSeparator(start []byte, candidates string, layouts Layouts) (separator rune, header []string) {
	widest, width := rune(candidates[0]), 1
	for line := range bytes.Lines(start) {
		settled := width > 1
		for _, separator := range candidates {
			r := csv.NewReader(bytes.NewReader(line))
			r.Comma = separator
			names, err := r.Read()
			if err == nil && layouts.match(names) != nil {
				return separator, names
			}
			if !settled && len(names) > width {
				widest, width = separator, len(names)
			}
		}
	}
	return widest, nil
}

func (f File) readDelimited(r *bufio.Reader, layouts Layouts, emit func(Row) error) error {
	start, err := peek(r)
	if err != nil {
		return err
	}
	candidates := separators
	if f.format() != CSV {
		candidates = "\t" + separators
	}
	separator, header := findSeparator(start, candidates, layouts)
	g, limit := &grid{File: f, layouts: layouts, emit: emit, quotesEmpty: true}, &rowLimit{Reader: r}
	last := 0
	add := func(line int, cells []string) error {
		last, limit.read = line, 0
		return g.add(line, cells)
	}
	if separator == '\t' && f.Format != CSV {
		err = f.readTSV(limit, start, len(header), add)
	} else {
		err = f.readCSV(limit, separator, header, add)
	}
	switch {
	case errors.Is(err, errLongRow):
		return f.faultAt(last+1, "%v; a quote may be left open", err)
	case err != nil:
		return err
	}
	return g.end()
}

func (f File) readCSV(r io.Reader, separator rune, header []string, add func(line int, cells []string) error) error {
	rows := csv.NewReader(r)
	rows.Comma, rows.FieldsPerRecord = separator, -1
	// Whoever types a space after each separator of the header does so in the rows too.
	rows.TrimLeadingSpace = len(header) > 1 && !slices.ContainsFunc(header[1:], func(name string) bool { return !strings.HasPrefix(name, " ") })
	for {
		cells, err := rows.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return f.faultAt(syntax.StartLine, "%v; put such a field in quotes, and double the quotes within it", syntax.Err)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line, _ := rows.FieldPos(0)
		if err := add(line, cells); err != nil {
			return err
		}
	}
}
