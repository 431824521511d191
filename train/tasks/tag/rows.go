package tag

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/supervised"
)

var fields = []string{"tokens", "tags"}

// printedList matches a list as pandas or NumPy writes it into a cell.
var printedList = regexp.MustCompile(`(?s)^\s*\[(\s*['"].*['"]\s*|[\d\s]+)\]\s*$`)

// listIn takes a list of texts or numbers, or text with spaces between its items.
func listIn(row data.Row, field string) ([]string, error) {
	raw, err := row.JSON(field)
	if err != nil {
		return nil, err
	}
	if raw == nil {
		text, err := row.Text(field)
		if printedList.MatchString(text) {
			return nil, fmt.Errorf("%s is a list as Python prints it, and not JSON; write the column with json.dumps, or save the table as .jsonl", field)
		}
		return strings.Fields(text), err
	}
	var items []any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if decoder.UseNumber(); decoder.Decode(&items) != nil {
		return nil, fmt.Errorf("%s is not a list", field)
	}
	texts := make([]string, len(items))
	for i, item := range items {
		switch item.(type) {
		case string, json.Number:
			texts[i] = fmt.Sprint(item)
		default:
			return nil, fmt.Errorf("item %d of %s is not a string or a number", i+1, field)
		}
	}
	return texts, nil
}

func tagsOf(row data.Row) ([]string, error) {
	tags, err := listIn(row, "tags")
	for i := 0; i < len(tags) && err == nil; i++ {
		if tags[i], err = supervised.CleanLabel(tags[i]); tags[i] == fmt.Sprint(nn.Ignore) {
			err = errors.New("the tag -100 is for tokens that have been aligned; give one tag for each word")
		}
	}
	return tags, err
}

// fromRow takes a long sentence in several parts, except in training.
func (t *task) fromRow(row data.Row) (e example, err error) {
	words, err := listIn(row, "tokens")
	switch {
	case err != nil:
	case t.Setup.Use != train.Training:
		e.Input, err = t.EncodeAllWords(t.Length, words)
	case len(words) == 0:
		err = errors.New("tokens is empty")
	default:
		e.Input, err = t.EncodeWords(t.Length, words)
	}
	if err != nil || t.Setup.Use == train.Predicting {
		return e, err
	}
	tags, err := tagsOf(row)
	if err == nil && len(tags) != len(words) {
		return e, fmt.Errorf("the row has %d tokens and %d tags", len(words), len(tags))
	}
	e.Target = make([]int, len(tags))
	for i := 0; i < len(tags) && err == nil; i++ {
		if e.Target[i], err = t.classes.ID(tags[i]); e.Words[i] < 0 {
			e.Target[i] = nn.Ignore
		}
	}
	return e, err
}

// read groups the rows, for a split, by the rarest tag that each has.
func (t *task) read(ctx context.Context, files *data.Files) (*train.Examples[example], error) {
	layout := fields
	if t.Setup.Use == train.Predicting {
		layout = fields[:1]
	}
	examples, err := supervised.Read(ctx, t.Model, files, [][]string{layout}, t.fromRow)
	if err != nil {
		return nil, err
	}
	counts := make(map[int]int)
	for _, e := range examples {
		for _, tag := range e.Target {
			counts[tag]++
		}
	}
	return supervised.Collect(examples, func(i int) int {
		return slices.MinFunc(examples[i].Target, func(a, b int) int { return counts[a] - counts[b] })
	}), nil
}
