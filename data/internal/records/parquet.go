package records

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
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
	var names []string
	var columns []parquet.LeafColumn
	for _, path := range file.Schema().Columns() {
		column, _ := file.Schema().Lookup(path...)
		names, columns = append(names, strings.Join(path, ".")), append(columns, column)
	}
	var nested []parquet.Field // which come after the leaves
	for _, field := range file.Schema().Fields() {
		if !field.Leaf() {
			names, nested = append(names, field.Name()), append(nested, field)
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
			row := Row{Line: number, names: names, values: make([]any, len(names))}
			for _, value := range stored {
				row.values[value.Column()] = parquetValue(value, columns[value.Column()])
			}
			for i, field := range nested {
				row.values[len(columns)+i] = nestedValue(file.Schema(), field, stored)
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

// parquetValue returns a value as a Row holds it. Lists, bytes, and numbers that stand
// for something else, such as dates, are not text.
func parquetValue(v parquet.Value, column parquet.LeafColumn) any {
	logical := column.Node.Type().LogicalType()
	switch kind := v.Kind(); {
	case v.IsNull():
		return nil
	case column.MaxRepetitionLevel > 0:
	case kind == parquet.ByteArray && utf8.Valid(v.ByteArray()):
		return string(v.ByteArray())
	case kind == parquet.Boolean:
		return v.Boolean()
	case kind == parquet.Double:
		return json.Number(fmt.Sprint(v.Double()))
	case kind == parquet.Float, (kind == parquet.Int32 || kind == parquet.Int64) && (logical == nil || strings.HasPrefix(logical.String(), "INT(")):
		return json.Number(v.String())
	}
	return struct{}{}
}

// nestedValue returns a function that gives a list or a struct as JSON, or nil if the row has none.
func nestedValue(schema *parquet.Schema, field parquet.Field, row parquet.Row) any {
	defined := func(v parquet.Value) bool {
		return v.DefinitionLevel() > 0 && schema.Columns()[v.Column()][0] == field.Name()
	}
	if field.Optional() && !slices.ContainsFunc(row, defined) {
		return nil
	}
	return func() (json.RawMessage, error) {
		whole := make(map[string]any)
		if err := schema.Reconstruct(&whole, row); err != nil {
			return nil, err
		}
		return appendJSON(nil, field, whole[field.Name()]), nil
	}
}

// appendJSON writes a struct's fields in the schema's order. It leaves out the null ones,
// which are those that only other rows have.
func appendJSON(text []byte, node parquet.Node, value any) []byte {
	var items [][]byte
	switch value := value.(type) {
	case []any:
		for !node.Leaf() && len(node.Fields()) == 1 && slices.Contains([]string{"list", "element", "item"}, node.Fields()[0].Name()) {
			if node = node.Fields()[0]; !node.Repeated() {
				break
			}
		}
		for _, item := range value {
			items = append(items, appendJSON(nil, node, item))
		}
		return fmt.Appendf(text, "[%s]", bytes.Join(items, []byte(",")))
	case string:
		if node.Leaf() && node.Type().LogicalType() == nil && !utf8.ValidString(value) { // bytes, as an image's are
			return appendJSON(text, node, []byte(value))
		}
	case map[string]any:
		for _, field := range node.Fields() {
			if item := value[field.Name()]; item != nil {
				items = append(items, appendJSON(append(appendJSON(nil, field, field.Name()), ':'), field, item))
			}
		}
		if len(items) > 0 {
			return fmt.Appendf(text, "{%s}", bytes.Join(items, []byte(",")))
		}
	}
	encoded, _ := json.Marshal(value) // what has no JSON leaves the whole invalid, which its reader reports
	return append(text, encoded...)
}
