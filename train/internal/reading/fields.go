package reading

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/internal/suggest"
)

// CheckColumns refuses a renamed field that is not known.
func CheckColumns(columns map[string]string, known []string) error {
	for _, field := range slices.Sorted(maps.Keys(columns)) {
		if !slices.Contains(known, field) {
			return fmt.Errorf("%s; our name goes first and the file's second, as in {%s: question}", suggest.Unknown("field", field, known), known[0])
		}
	}
	return nil
}

var errAllFound = errors.New("every named column was found")

// CheckFields keeps a run from training on less than was meant. It logs the columns that read passes over in
// each file's first row, and refuses one that data.columns names and no row has. Other faults are left for the real reading.
func (s Settings) CheckFields(ctx context.Context, files *data.Files, layouts [][]string, read func(layout int, row data.Row)) error {
	if !s.Training {
		return nil
	}
	var unread []string
	unseen := slices.Sorted(maps.Keys(s.Columns))
	see := func(row data.Row) {
		unseen = slices.DeleteFunc(unseen, func(field string) bool {
			_, absent := row.JSON(field)
			return row.Has(field) || s.EmptyColumns && absent == nil
		})
	}
	err := files.FirstRows(ctx, layouts, func(layout int, row data.Row) error {
		see(row)
		unread = append(unread, row.Unread(func(row data.Row) { read(layout, row) })...)
		return nil
	})
	if err == nil && len(unseen) > 0 {
		err = files.RowsOf(ctx, layouts, func(_ int, row data.Row) error {
			if see(row); len(unseen) == 0 {
				return errAllFound
			}
			return nil
		})
	}
	if err == nil && len(unseen) > 0 {
		return fmt.Errorf("%v: no row has %q, which data.columns names for %s", files, s.Columns[unseen[0]], unseen[0])
	}
	if slices.Sort(unread); len(unread) > 0 {
		unread = slices.Compact(unread)
		progress.Notef(ctx, "%v: the fields %.40q are not used", files, unread[:min(len(unread), 20)])
	}
	return nil
}
