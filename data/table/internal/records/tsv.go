package records

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

// A tsv reads the two dialects of tab-separated text. Spreadsheets quote fields as in CSV.
// Elsewhere quotes are text, which shows at the first that CSV's rules cannot explain.
type tsv struct {
	File
	lines *bufio.Reader
	ahead []string // lines that have been read and not yet used
	line  int      // the number of the last one used
	width int      // of the header

	plain    bool
	unquoted int // the first line from which quotes were removed
}

func (f File) readTSV(r io.Reader, start []byte, width int, add func(line int, cells []string) error) error {
	// The start is read twice, so that its first rows are in the dialect that later ones show.
	// Unless it is the whole file, its end may cut a quoted field, and so is not judged.
	trial := &tsv{File: f, lines: bufio.NewReader(bytes.NewReader(start)), width: width, plain: f.Format == PlainTSV}
	if len(start) == startBytes {
		trial.lines = bufio.NewReader(io.MultiReader(bytes.NewReader(start), unfinished{}))
	}
	_ = trial.read(func(int, []string) error { return nil }) // a real error comes up again
	return (&tsv{File: f, lines: bufio.NewReader(r), width: width, plain: trial.plain}).read(add)
}

// unfinished is a reader that fails, where an empty one would claim to be the end.
type unfinished struct{}

func (unfinished) Read([]byte) (int, error) { return 0, io.ErrNoProgress }

// fill reads ahead to the nth unused line, and reports whether there is one.
func (t *tsv) fill(n int) (bool, error) {
	if len(t.ahead) >= n {
		return true, nil
	}
	line, err := t.lines.ReadString('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	if line != "" {
		t.ahead = append(t.ahead, strings.TrimSuffix(line, "\n"))
	}
	return line != "", nil
}

func (t *tsv) read(add func(line int, cells []string) error) error {
	for {
		if more, err := t.fill(1); !more {
			return err
		}
		cells, used := strings.Split(t.ahead[0], "\t"), 1
		if !t.plain && strings.Contains(t.ahead[0], `"`) {
			quoted, lines, err := t.quoted()
			if err != nil {
				return err
			}
			t.plain = quoted == nil
			switch {
			case t.plain && t.unquoted > 0:
				return t.faultAt(t.line+1, "quotes are text here, but enclose a field on line %d; if they are all text, give the format %s", t.unquoted, PlainTSV)
			case !t.plain:
				cells, used, t.unquoted = quoted, lines, cmp.Or(t.unquoted, t.line+1)
			}
		}
		if t.ahead[0] == "" {
			cells = nil
		}
		if err := add(t.line+1, cells); err != nil {
			return err
		}
		t.ahead, t.line = t.ahead[used:], t.line+used
	}
}

// quoted reads the next row by CSV's rules, and returns how many lines it took. The
// cells are nil if the quoting rules fail, or would join lines that are each a whole row.
func (t *tsv) quoted() (cells []string, lines int, err error) {
	if !strings.Contains("\t"+t.ahead[0], "\t\"") {
		return nil, 0, nil
	}
	for quotes := 0; lines == 0 || quotes%2 == 1; lines++ {
		if more, err := t.fill(lines + 1); !more {
			return nil, 0, err
		}
		quotes += strings.Count(t.ahead[lines], `"`)
	}
	text := strings.Join(t.ahead[:lines], "\n")
	r := csv.NewReader(strings.NewReader(text))
	r.Comma = '\t'
	rows, err := r.ReadAll()
	if err != nil || len(rows) != 1 {
		return nil, 0, nil
	}
	wholeRows := !slices.ContainsFunc(t.ahead[:lines], func(line string) bool { return line != "" && strings.Count(line, "\t") != t.width-1 })
	switch {
	case !wholeRows || lines == 1 && len(rows[0]) == t.width:
		return rows[0], lines, nil
	case t.width > 1:
		return nil, 0, nil
	case t.unquoted > 0 || strings.Contains(text, `""`):
		return rows[0], lines, nil
	}
	return nil, 0, t.faultAt(t.line+1, "lines %d to %d are either one quoted field or a row each; give the format %s for the first, or %s for the second",
		t.line+1, t.line+lines, CSV, PlainTSV)
}
