package records

import (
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
	var names []string
	var columns []parquet.LeafColumn
	for _, path := range file.Schema().Columns() {
		column, _ := file.Schema().Lookup(path...)
		names, columns = append(names, strings.Join(path, ".")), append(columns, column)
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
