package data

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/scree-ml/scree/data/internal/records"
)

// A Row is a row of a table. Letter case and spaces in a field's name count only where they tell two fields apart.
type Row struct {
	row   records.Row
	files *Files
	path  string
	asked *[]string // if not nil, it collects the columns that are read
}

func (r Row) ask(field string) string {
	column := r.files.column(field)
	if r.asked != nil {
		*r.asked = append(*r.asked, column)
	}
	return column
}

// Text returns a field. A number or a truth value is given as it is written.
func (r Row) Text(field string) (string, error) { return r.row.Text(r.ask(field)) }

// Has reports whether the row has a field that is neither null nor empty.
func (r Row) Has(field string) bool { return r.row.Has(r.files.column(field)) }

// JSON returns a field that is a list or an object, or text that spells one in JSON. For any other it returns nil.
func (r Row) JSON(field string) (json.RawMessage, error) { return r.row.JSON(r.ask(field)) }

// Unread calls read on the row, and returns the columns that hold something for which it did not ask.
func (r Row) Unread(read func(Row)) []string {
	r.asked = new([]string)
	read(r)
	return r.row.Others(*r.asked)
}

// Place returns the row's file and line.
func (r Row) Place() string { return fmt.Sprintf("%s:%d", r.path, r.row.Line) }

// Folder returns that of the row's file.
func (r Row) Folder() string { return filepath.Dir(r.path) }

// Renamed returns the same files, in which each key of columns is read from the column that it names.
func (f *Files) Renamed(columns map[string]string) *Files {
	renamed := *f
	renamed.columns = maps.Clone(columns)
	return &renamed
}

func (f *Files) column(field string) string {
	if field == "text" && f.field != "" {
		return f.field
	}
	return cmp.Or(f.columns[field], field)
}

// choose returns layouts under the files' names, and the place that each had. If
// some have a field that the user has named, those are the only ones.
func (f *Files) choose(layouts [][]string) (chosen records.Layouts, places []int) {
	named := func(field string) bool { return f.columns[field] != "" || field == "text" && f.field != "" }
	anyNamed := slices.ContainsFunc(slices.Concat(layouts...), named)
	for place, fields := range layouts {
		if anyNamed && !slices.ContainsFunc(fields, named) {
			continue
		}
		columns := make([]string, len(fields))
		for i, field := range fields {
			columns[i] = f.column(field)
		}
		chosen, places = append(chosen, columns), append(places, place)
	}
	return chosen, places
}

// textLayouts are those of pairs and of documents.
func (f *Files) textLayouts() records.Layouts {
	layouts, _ := f.choose([][]string{{"prompt", "completion"}, {"text"}})
	return layouts
}

// Rows calls use on each row of the files, which must be tables with the given fields.
// It adds the file and the line to an error.
func (f *Files) Rows(ctx context.Context, fields []string, use func(Row) error) error {
	if len(fields) == 0 {
		return errors.New("reading rows needs the name of a field")
	}
	return f.RowsOf(ctx, [][]string{fields}, func(_ int, row Row) error { return use(row) })
}

// RowsOf is Rows for rows that may have any of some layouts, each a list of fields.
// It tells use the place of the first one that the row has.
func (f *Files) RowsOf(ctx context.Context, layouts [][]string, use func(layout int, row Row) error) error {
	return f.each(ctx, "reading", func(file records.File) error { return f.rowsIn(file, layouts, use) })
}

// FirstRows is RowsOf for only the first row of each file. It passes over those that are no tables.
func (f *Files) FirstRows(ctx context.Context, layouts [][]string, use func(layout int, row Row) error) error {
	return f.each(ctx, "", func(file records.File) error {
		if file.Note = func(string, ...any) {}; !file.IsTable() {
			chosen, _ := f.choose(layouts)
			return file.CheckNoTable(chosen)
		}
		err := f.rowsIn(file, layouts, func(layout int, row Row) error { return cmp.Or(use(layout, row), errFirstRecord) })
		if errors.Is(err, errFirstRecord) {
			return nil
		}
		return err
	})
}

func (f *Files) rowsIn(file records.File, layouts [][]string, use func(layout int, row Row) error) error {
	chosen, places := f.choose(layouts)
	return file.Rows(chosen, func(stored records.Row) error {
		row := Row{row: stored, files: f, path: file.Path}
		layout, err := chosen.Fit(stored)
		if err == nil {
			err = use(places[layout], row)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", row.Place(), err)
		}
		return nil
	})
}
