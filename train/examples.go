package train

import (
	"context"
	"fmt"
	"hash/crc32"

	"github.com/scree-ml/scree/data"
)

// Examples are what a task makes of some files.
type Examples[E any] struct {
	data.Dataset[E]
	// Source describes the files' content, as by a checksum. A run is not resumed, and
	// processes do not start, if it differs.
	Source string
	// Split holds out a fraction for validation. If it is nil, that many of the last examples are.
	Split func(fraction float64) (training, validation data.Dataset[E], err error)
	// Close, if not nil, is called after the last use.
	Close func() error
}

// FromRows holds in memory one example for each row of some tables. The example
// function is given the text of the fields, and its errors get a file and a line.
func FromRows[E any](ctx context.Context, files *data.Files, fields []string, example func(values []string) (E, error)) (*Examples[E], error) {
	var examples data.Slice[E]
	sum := crc32.NewIEEE()
	err := files.Rows(ctx, fields, func(row data.Row) (err error) {
		values := make([]string, len(fields))
		for i, field := range fields {
			values[i], err = row.Text(field)
			if err != nil {
				return err
			}
		}
		_, _ = fmt.Fprintf(sum, "%q", values) // a hash cannot fail
		next, err := example(values)
		examples = append(examples, next)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Examples[E]{Dataset: examples, Source: fmt.Sprintf("%d rows with checksum %08x", len(examples), sum.Sum32())}, nil
}
