package tag

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/tasks"
)

// printedList matches a list as pandas or NumPy writes it into a cell.
var printedList = regexp.MustCompile(`(?s)^\s*\[(\s*['"].*['"]\s*|[\d\s]+)\]\s*$`)

// listIn takes a list of texts or numbers, or text with spaces between its items.
func listIn(row table.Row, field string) ([]string, error) {
	raw, err := row.JSON(field)
	if err != nil {
		return nil, err
	}
	if raw == nil {
		text, err := examples.TextOrEmpty(row, field)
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

func tagsOf(row table.Row, names []string) ([]string, error) {
	tags, err := listIn(row, "tags")
	for i := 0; i < len(tags) && err == nil; i++ {
		tags[i], err = tasks.LabelOf(tags[i], names)
		if tags[i] == fmt.Sprint(nn.Ignore) {
			err = errors.New("the tag -100 is for tokens that have been aligned; give one tag for each word")
		}
	}
	return tags, err
}

// wordsOf takes a long sentence in several parts, except in training.
func (t *task) wordsOf(encoder *examples.Encoder, words []string) (parts []examples.Part, err error) {
	if t.Setup.Use == train.Training {
		if len(words) == 0 {
			return nil, errors.New("tokens is empty")
		}
		part, err := encoder.Words(words)
		return []examples.Part{part}, err
	}
	for len(parts) == 0 || len(words) > 0 {
		part, err := encoder.SomeWords(words)
		if err != nil {
			return nil, err
		}
		parts, words = append(parts, part), words[len(part.Words):]
	}
	return parts, nil
}

func (t *task) check(tags []string) error {
	for _, tag := range tags {
		if _, err := t.classes.ID(tag); err != nil {
			return err
		}
	}
	return nil
}

func (t *task) layout(names []string) examples.Layout {
	layout := examples.Layout{Name: fmt.Sprint("for use ", t.Setup.Use), Fields: []string{"tokens", "tags"}}
	if t.Setup.Use == train.Predicting {
		layout.Fields, layout.Optional = layout.Fields[:1], layout.Fields[1:]
	}
	layout.Read = func(encoder *examples.Encoder, row table.Row) (e examples.Example, err error) {
		words, err := listIn(row, "tokens")
		if err == nil {
			e.Parts, err = t.wordsOf(encoder, words)
		}
		if err != nil || t.Setup.Use == train.Predicting {
			return e, err
		}
		if e.Values, err = tagsOf(row, names); err == nil && len(e.Values) != len(words) {
			err = fmt.Errorf("the row has %d tokens and %d tags", len(words), len(e.Values))
		}
		return e, cmp.Or(err, t.check(e.Values))
	}
	return layout
}

func (t *task) Examples(ctx context.Context, files *table.Files) (*examples.Set, error) {
	names, err := files.ClassNames(ctx, "tags")
	if err != nil {
		return nil, err
	}
	set, err := t.Encoder.Read(ctx, files, []examples.Layout{t.layout(names)})
	if err != nil || t.Setup.Use == train.Predicting {
		return set, err
	}
	var unknown error // the rows may have been cached for another model
	counts := make(map[int]int)
	err = set.Each(func(_ int, e examples.Example) {
		unknown = cmp.Or(unknown, t.check(e.Values))
		for _, target := range t.targets(e) {
			counts[target]++
		}
	})
	if counts[nn.Ignore] > 0 {
		t.Setup.Logf("%v: the tags of %d words are not scored, since those words are cut off or have no tokens", files, counts[nn.Ignore])
	}
	if t.counts == nil {
		t.counts = counts
	}
	return set, cmp.Or(err, unknown)
}
