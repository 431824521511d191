package records

import (
	"errors"
	"fmt"

	"github.com/xuri/excelize/v2"
)

// checkUncompressed refuses compression around a format that needs random access.
func (f File) checkUncompressed() error {
	if _, compression := Endings(f.Path); compression != "" {
		return fmt.Errorf("%s: %s is compressed already; decompress the file", f.Path, f.format())
	}
	return nil
}

// recoverDamage turns the panic of a library on a damaged file into an error.
func (f File) recoverDamage(err *error) {
	if recovered := recover(); recovered != nil {
		*err = fmt.Errorf("%s is damaged: %v", f.Path, recovered)
	}
}

var errHasHeader = errors.New("the sheet has a header")

// readWorkbook reads the one visible sheet that has our fields. Cells are taken as they are shown.
func (f File) readWorkbook(layouts Layouts, emit func(Row) error) (err error) {
	if err := f.checkUncompressed(); err != nil {
		return err
	}
	defer f.recoverDamage(&err)
	book, err := excelize.OpenReader(f.Content, excelize.Options{UnzipSizeLimit: 4 << 30})
	if err != nil {
		return fmt.Errorf("%s is not a whole .xlsx workbook: %w", f.Path, err)
	}
	defer func() { err = errors.Join(err, book.Close()) }()

	var fitting []string
	var firstErr error
	quiet := f
	quiet.Note = func(string, ...any) {}
	for _, sheet := range book.GetSheetList() {
		if visible, _ := book.GetSheetVisible(sheet); !visible {
			continue
		}
		err := readSheet(book, sheet, &grid{File: quiet, layouts: layouts, emit: func(Row) error { return errHasHeader }})
		if errors.Is(err, errHasHeader) {
			fitting = append(fitting, sheet)
		} else if firstErr == nil {
			firstErr = err
		}
	}
	switch {
	case len(fitting) == 0:
		return firstErr
	case len(fitting) > 1:
		return fmt.Errorf("%s: the sheets %q all have the fields; keep one of them in each file", f.Path, fitting)
	case book.SheetCount > 1:
		f.Note("%s: taking only the sheet %q", f.Path, fitting[0])
	}
	return readSheet(book, fitting[0], &grid{File: f, layouts: layouts, emit: emit})
}

func readSheet(book *excelize.File, sheet string, g *grid) error {
	rows, err := book.Rows(sheet)
	if err != nil {
		return fmt.Errorf("%s: %w", g.Path, err)
	}
	defer func() { _ = rows.Close() }() // it was only read
	for line := 1; rows.Next(); line++ {
		cells, err := rows.Columns()
		if err != nil {
			return g.faultAt(line, "%v", err)
		}
		if g.header != nil { // a sheet stores no empty cells, and notes may stand beside the table
			cells = append(cells, make([]string, len(g.header))...)[:len(g.header)]
		}
		if err := g.add(line, cells); err != nil {
			return err
		}
	}
	if err := rows.Error(); err != nil {
		return fmt.Errorf("%s is damaged: %w", g.Path, err)
	}
	return g.end()
}
