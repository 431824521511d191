package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

func (f File) readParquet(layouts Layouts, emit func(Row) error) (err error) {
	if err := f.checkUncompressed(); err != nil {
		return err
	}
	defer f.recoverDamage(&err)
	file, err := parquet.OpenFile(f.Content, f.Size())
	if err != nil {
		return fmt.Errorf("%s is not a whole Parquet file: %w", f.Path, err)
	}
	// A field of a struct can be named by its path. Paths come last, and are not listed.
	fields, names := file.Schema().Fields(), []string(nil)
	for _, field := range fields {
		names = append(names, field.Name())
	}
	var inner []parquet.LeafColumn
	for _, path := range file.Schema().Columns() {
		if column, _ := file.Schema().Lookup(path...); len(path) > 1 && column.MaxRepetitionLevel == 0 {
			names, inner = append(names, strings.Join(path, ".")), append(inner, column)
		}
	}
	if layouts.match(names) == nil {
		return fmt.Errorf("%s: %w", f.Path, layouts.missing(names))
	}
	reader, rows := parquet.NewReader(file), make([]parquet.Row, 64)
	defer func() { _ = reader.Close() }() // it only frees buffers
	for number := 1; ; {
		count, err := reader.ReadRows(rows)
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("%s is damaged near row %d: %w", f.Path, number, err)
		}
		for _, stored := range rows[:count] {
			var all columns
			stored.Range(func(_ int, values []parquet.Value) bool {
				all = append(all, values)
				return true
			})
			row, rest := Row{Line: number, names: names, unlisted: len(inner)}, all
			for _, field := range fields {
				row.values = append(row.values, rest.take(field).value(field))
			}
			for _, column := range inner {
				row.values = append(row.values, leafValue(all[column.ColumnIndex][0], column.Node))
			}
			if err := emit(row); err != nil {
				return err
			}
			number++
		}
		if err != nil || count == 0 {
			return nil
		}
	}
}

// leafValue returns a value as a Row holds it. Bytes, and numbers that stand for something else, such as dates, are not text.
func leafValue(v parquet.Value, node parquet.Node) any {
	logical := ""
	if t := node.Type().LogicalType(); t != nil {
		logical = t.String()
	}
	switch kind := v.Kind(); {
	case v.IsNull():
		return nil
	case logical == "JSON" && json.Valid(v.ByteArray()):
		return jsonValue(bytes.Clone(bytes.TrimSpace(v.ByteArray())))
	case kind == parquet.ByteArray && utf8.Valid(v.ByteArray()):
		return string(v.ByteArray())
	case kind == parquet.ByteArray:
		return bytes.Clone(v.ByteArray())
	case kind == parquet.Boolean:
		return v.Boolean()
	case kind == parquet.Double:
		return json.Number(fmt.Sprint(v.Double()))
	case kind == parquet.Float, (kind == parquet.Int32 || kind == parquet.Int64) && (logical == "" || strings.HasPrefix(logical, "INT(")):
		return json.Number(v.String())
	}
	return struct{}{}
}

// columns are the values of each leaf below some node, for one row or one item of a list. They are put
// together here because the library decodes a column of JSON, which loses its keys' order and large numbers.
type columns [][]parquet.Value

// take removes and returns the columns of the next field.
func (c *columns) take(field parquet.Node) columns {
	if field.Leaf() {
		taken := (*c)[:1]
		*c = (*c)[1:]
		return taken
	}
	all := *c
	for _, child := range field.Fields() {
		c.take(child)
	}
	return all[:len(all)-len(*c)]
}

func (c columns) value(field parquet.Node) any {
	if field.Leaf() && !field.Repeated() {
		return leafValue(c[0][0], field)
	}
	if text := c.json(field, 0, 0); text != nil {
		return json.RawMessage(text)
	}
	return nil
}

// json returns nil for null. The levels of definition and repetition belong to the node's parent.
func (c columns) json(node parquet.Node, defined, repeated int) []byte {
	if !node.Required() {
		defined++
	}
	present := len(c) > 0 && c[0][0].DefinitionLevel() >= defined
	switch {
	case node.Repeated():
		var items [][]byte
		for rest := c; present && len(rest[0]) > 0; {
			var item columns
			item, rest = rest.cut(repeated + 1)
			text := item.content(node, defined, repeated+1)
			if text == nil {
				text = []byte("null")
			}
			items = append(items, text)
		}
		return fmt.Appendf(nil, "[%s]", bytes.Join(items, []byte(",")))
	case !present:
		return nil
	}
	return c.content(node, defined, repeated)
}

// cut returns the first item of a list, and the rest.
func (c columns) cut(level int) (first, rest columns) {
	for _, values := range c {
		end := 1
		for end < len(values) && values[end].RepetitionLevel() > level {
			end++
		}
		first, rest = append(first, values[:end]), append(rest, values[end:])
	}
	return first, rest
}

// content leaves out a struct's null fields, which are the fields that only other rows have.
func (c columns) content(node parquet.Node, defined, repeated int) []byte {
	if node.Leaf() {
		switch value := leafValue(c[0][0], node).(type) {
		case json.RawMessage:
			return value
		case json.Number:
			if kind := c[0][0].Kind(); (kind == parquet.Double || kind == parquet.Float) && !strings.ContainsAny(string(value), ".eIN") {
				value += ".0"
			}
			return []byte(value)
		default:
			text, _ := json.Marshal(value) // it is a string, bytes or a bool
			return text
		}
	}
	fields := node.Fields()
	if only := fields[0]; len(fields) == 1 && (only.Repeated() && !node.Repeated() && only.Name() == "list" || node.Repeated() && isElement(only.Name())) {
		return c.json(only, defined, repeated) // one of the two groups around a list's items
	}
	var items [][]byte
	for _, field := range fields {
		if text := c.take(field).json(field, defined, repeated); text != nil {
			name, _ := json.Marshal(field.Name()) // a string cannot fail
			items = append(items, fmt.Appendf(name, ":%s", text))
		}
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(items, []byte(",")))
}

func isElement(name string) bool { return name == "element" || name == "item" }

// ClassNames returns the names of a column's ClassLabel, or nil. Damage shows when the rows are read.
func (f File) ClassNames(column string) []string {
	if f.format() != Parquet {
		return nil
	}
	defer f.recoverDamage(new(error))
	file, err := parquet.OpenFile(f.Content, f.Size())
	if err != nil {
		return nil
	}
	type classLabel struct{ Names []string }
	var stored struct {
		Info struct{ Features map[string]json.RawMessage }
	}
	text, _ := file.Lookup("huggingface")
	_ = json.Unmarshal([]byte(text), &stored) // other writers have no such key
	for name, feature := range stored.Info.Features {
		var either struct {
			classLabel
			Feature classLabel // of a list
		}
		if find([]string{name}, column) != nil && json.Unmarshal(feature, &either) == nil {
			return append(either.Names, either.Feature.Names...)
		}
	}
	return nil
}
