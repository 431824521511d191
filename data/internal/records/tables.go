package records

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

// maxRow bounds a row of JSON Lines or CSV.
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
	n, err := l.Reader.Read(p)
	l.read += n
	return n, err
}

func (t table) readJSONLines(r io.Reader) error {
	limit := &rowLimit{Reader: r}
	lines := bufio.NewReader(limit)
	for line, last := 1, false; !last; line, limit.read = line+1, 0 {
		text, err := lines.ReadBytes('\n')
		if last = errors.Is(err, io.EOF); errors.Is(err, errLongRow) {
			return t.faultAt(line, "%v", err)
		} else if err != nil && !last {
			return err
		}
		if len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		var row map[string]any
		if err := json.Unmarshal(text, &row); err != nil {
			return t.faultAt(line, "not one JSON object: %v", err)
		}
		names := slices.Sorted(maps.Keys(row))
		columns, err := t.columns(names)
		if err != nil {
			return t.faultAt(line, "%v", err)
		}
		cells := make([]string, len(columns))
		for i, column := range columns {
			var ok bool
			if cells[i], ok = row[names[column]].(string); !ok {
				return t.faultAt(line, "field %q is not a string", names[column])
			}
		}
		if err := t.emitRow(line, cells); err != nil {
			return err
		}
	}
	return nil
}

// separator returns the one that gives the header our columns.
func (t table) separator(start []byte) rune {
	header, _, _ := bytes.Cut(bytes.TrimLeft(start, " \n"), []byte("\n"))
	candidates := ",;\t|"
	if format, _ := Kind(t.path); format == ".tsv" {
		candidates = "\t,;|"
	}
	for _, separator := range candidates {
		rows := csv.NewReader(bytes.NewReader(header))
		rows.Comma = separator
		if names, err := rows.Read(); err == nil {
			if _, err := t.columns(names); err == nil {
				return separator
			}
		}
	}
	return rune(candidates[0])
}

func (t table) readCSV(r io.Reader) error {
	limit := &rowLimit{Reader: r}
	buffered := bufio.NewReaderSize(limit, 1<<16)
	start, err := buffered.Peek(1 << 16)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	rows := csv.NewReader(buffered)
	rows.Comma, rows.FieldsPerRecord = t.separator(start), -1
	var header []string
	var columns []int
	for line := 0; ; limit.read = 0 {
		row, err := rows.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return t.faultAt(syntax.StartLine, "%v; put such a field in quotes, and double the quotes within it", syntax.Err)
		}
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errLongRow):
			return t.faultAt(line+1, "%v; a quote may be left open", err)
		case err != nil:
			return err
		}
		line, _ = rows.FieldPos(0)
		switch {
		case len(row) == 1 && row[0] != "" && strings.TrimSpace(row[0]) == "": // a blank line
		case header == nil:
			header = row
			if columns, err = t.columns(header); err != nil {
				return t.faultAt(line, "%v", err)
			}
		case len(row) != len(header):
			return t.faultAt(line, "the row has %d fields, and the header %d; put a field with %q in quotes", len(row), len(header), rows.Comma)
		default:
			cells := make([]string, len(columns))
			for i, column := range columns {
				cells[i] = row[column]
			}
			if err := t.emitRow(line, cells); err != nil {
				return err
			}
		}
	}
}

func (t table) readParquet(r io.ReaderAt, size int64) (err error) {
	defer func() { // the library panics on some damaged files
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%s is damaged: %v", t.path, fault)
		}
	}()
	file, err := parquet.OpenFile(r, size)
	if err != nil {
		return fmt.Errorf("%s is not a whole Parquet file: %w", t.path, err)
	}
	var names []string
	for _, path := range file.Schema().Columns() {
		names = append(names, strings.Join(path, "."))
	}
	columns, err := t.columns(names)
	if err != nil {
		return fmt.Errorf("%s: %w", t.path, err)
	}
	reader, rows := parquet.NewReader(file), make([]parquet.Row, 64)
	defer func() { _ = reader.Close() }() // it only frees buffers
	for number := 1; ; {
		count, err := reader.ReadRows(rows)
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("%s is damaged near row %d: %w", t.path, number, err)
		}
		for _, row := range rows[:count] {
			cells := make([]string, len(columns))
			for i, column := range columns {
				values := slices.DeleteFunc(slices.Clone(row), func(v parquet.Value) bool { return v.Column() != column })
				if len(values) != 1 || values[0].IsNull() || values[0].Kind() != parquet.ByteArray || !utf8.Valid(values[0].ByteArray()) {
					return t.faultAt(number, "field %q is not one UTF-8 string", names[column])
				}
				cells[i] = string(values[0].ByteArray())
			}
			if err := t.emitRow(number, cells); err != nil {
				return err
			}
			number++
		}
		if err != nil || count == 0 {
			return nil
		}
	}
}
