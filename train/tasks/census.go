package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/scree-ml/scree/data/examples"
	"github.com/scree-ml/scree/data/table"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/pretrained"
	"github.com/scree-ml/scree/train"
)

// A Census is the labels that the data has, and the ones that the model has. They decide the model's head.
type Census struct {
	// Train and Val count the results of [LabelOf].
	Train, Val map[string]int
	// Own are the model's labels, if it has such a head or the user has named them. Config is the model's.
	Own    []string
	Config models.Config

	setup train.Setup
}

// TakeCensus calls count on each set of files.
func TakeCensus(ctx context.Context, setup train.Setup, kind models.Kind, count func(*table.Files) (map[string]int, error)) (c *Census, err error) {
	c = &Census{setup: setup, Config: setup.Config}
	if c.Train, err = count(setup.Train); err != nil {
		return nil, &train.KeyError{Key: "data.train", Err: err}
	}
	if setup.Val != nil {
		if c.Val, err = count(setup.Val); err != nil {
			return nil, &train.KeyError{Key: "data.val", Err: err}
		}
	}
	var saved models.Kind
	if setup.From != "" {
		c.Config, saved, err = pretrained.Inspect(ctx, setup.From, overrides(setup))
	}
	if err == nil && (saved == kind || setup.Config["id2label"] != nil) {
		c.Own, err = c.Config.Labels()
	}
	if err != nil {
		return nil, blame(setup, err)
	}
	return c, nil
}

// CountLabels counts what read finds in a field of each row. It is given the names that the files have for numbers.
func CountLabels(ctx context.Context, files *table.Files, field string, read func(row table.Row, names []string) ([]string, error)) (map[string]int, error) {
	names, err := files.ClassNames(ctx, field)
	if err != nil {
		return nil, err
	}
	layout := examples.Layout{Fields: []string{field}, Partial: true, Read: func(_ *examples.Encoder, row table.Row) (e examples.Example, err error) {
		e.Values, err = read(row, names)
		return e, err
	}}
	set, err := new(examples.Encoder).Read(ctx, files, []examples.Layout{layout})
	if err != nil {
		return nil, err
	}
	counts := make(map[string]int)
	err = set.Each(func(_ int, e examples.Example) {
		for _, label := range e.Values {
			counts[label]++
		}
	})
	return counts, errors.Join(err, set.Close())
}

// All returns the labels in sorted order, which for numbers is the order of their values.
func (c *Census) All() []string {
	all := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(c.Train)), maps.Keys(c.Val)))))
	if !slices.ContainsFunc(all, func(label string) bool { return !IsNumber(Written(label)) }) {
		slices.SortStableFunc(all, func(a, b string) int {
			x, _ := strconv.ParseFloat(Written(a), 64)
			y, _ := strconv.ParseFloat(Written(b), 64)
			return cmp.Compare(x, y)
		})
	}
	return all
}

// Unlabelled is how data sets mark a row that has no label.
const Unlabelled = "-1"

// DropUnlabelled reports whether the label -1 is no class, and then forgets it. It fails if that could be either.
func (c *Census) DropUnlabelled() (bool, error) {
	all, own := c.All(), c.Own
	if len(all) < 2 || !slices.Contains(all, Unlabelled) || slices.Contains(own, Unlabelled) || c.setup.Defaults < train.CurrentDefaults {
		return false, nil
	}
	others := slices.DeleteFunc(slices.Clone(all), func(label string) bool { return label == Unlabelled })
	if own == nil && c.setup.Config["num_labels"] != nil {
		own, _ = models.Config(c.setup.Config).Labels() // an error comes up again
	}
	isScale := !slices.ContainsFunc(others, func(label string) bool { return !IsNumber(label) })
	fits := NewLabels(own).missing(others) == nil
	last, _ := strconv.Atoi(all[len(all)-1])
	switch {
	case fits && c.setup.Config["id2label"] != nil:
	case slices.Equal(others, []string{"1"}), isScale && all[0] != Unlabelled: // -1 and 1, or a scale that goes lower
		return false, nil
	case isScale && fits && last < len(own)-1, isScale && !fits && last != 1:
		return false, train.KeyErrorf("data.train", "the label -1 may be a class, or mark a row that has none; list the classes in model.config.id2label, "+
			"as in {0: '-1', 1: '0'} or {0: '0', 1: '1'}")
	case isScale && !fits: // -1, 0 and 1, with no head that says otherwise
		return false, nil
	}
	delete(c.Train, Unlabelled)
	delete(c.Val, Unlabelled)
	return true, nil
}

func (l *Labels) missing(labels []string) error {
	for _, label := range labels {
		if _, err := l.ID(label); err != nil {
			return err
		}
	}
	return nil
}

// Choose returns the labels of a new head, or nil to keep the model's.
func (c *Census) Choose(ctx context.Context) ([]string, error) {
	setup, all, index := c.setup, c.All(), NewLabels(c.Own)
	missing := index.missing(all)
	// A few small numbers are not the first of ImageNet's thousand classes.
	chance := len(all) > 0 && IsNumber(all[0]) && !index.numbered && 2*len(all) < len(c.Own)
	switch {
	case len(c.Train) == 0:
		return nil, train.KeyErrorf("data.train", "%v: there are no examples", setup.Train)
	case setup.Config["id2label"] != nil && missing != nil:
		return nil, &train.KeyError{Key: "model.config.id2label", Err: missing}
	case setup.Config["id2label"] != nil:
		return c.keepIfSaved(ctx)
	case missing == nil && !chance:
		setup.Logf("keeping the model's %d labels: %s", len(c.Own), some(c.Own))
		return nil, nil
	}
	var names []string
	seen := make(map[string]bool)
	for _, label := range all {
		name, stored, isNamed := strings.Cut(label, "\x00")
		if isNamed && setup.Defaults >= train.CurrentDefaults {
			name = stored
		}
		if !seen[name] {
			names, seen[name] = append(names, name), true
		}
	}
	if err := c.check(names); err != nil {
		return nil, &train.KeyError{Key: "data.train", Err: err}
	}
	setup.Logf("a new head has %d labels: %s", len(names), some(names))
	return names, nil
}

// keepIfSaved returns the labels that the user has named, or nil if the model was saved with as many.
func (c *Census) keepIfSaved(ctx context.Context) ([]string, error) {
	if c.setup.From == "" {
		return c.Own, nil
	}
	config, _, err := pretrained.Inspect(ctx, c.setup.From, nil)
	if saved, _ := config.Labels(); err != nil || len(saved) == len(c.Own) {
		return nil, err
	}
	return c.Own, nil
}

// check refuses labels that are likely to be a slip.
func (c *Census) check(names []string) error {
	index := NewLabels(names)
	for _, name := range names {
		if index.fold[strings.ToLower(name)] < 0 && utf8.RuneCountInString(name) > 1 {
			twins := slices.DeleteFunc(slices.Clone(names), func(other string) bool { return !strings.EqualFold(other, name) })
			return fmt.Errorf("the labels %q differ only in letter case; spell them alike, or list them in model.config.id2label", twins)
		}
	}
	if err := checkNumbers(names); err != nil {
		return fmt.Errorf("%w; correct that, or list the classes in model.config.id2label", err)
	}
	heldOnly := slices.Clone(names)
	for label := range c.Train {
		id, _ := index.ID(label) // the names were made of them
		heldOnly[id] = ""
	}
	trained := slices.Index(heldOnly, "")
	heldOnly = slices.DeleteFunc(heldOnly, func(name string) bool { return name == "" })
	switch {
	case len(c.Train) == 1:
		return fmt.Errorf("every example has the label %q, so there is nothing to tell apart", names[trained])
	case len(heldOnly) > 0 && len(heldOnly) == len(c.Val):
		return fmt.Errorf("it has none of the labels of data.val, which are %s", some(heldOnly))
	case len(heldOnly) > 0:
		c.setup.Logf("only data.val has the labels %s", some(heldOnly))
	}
	return nil
}

var (
	// amount matches a number with a decimal comma, groups of digits, a percent sign or a currency.
	amount = regexp.MustCompile(`^[-+−(]?\p{Sc}?\pZ?[-+]?\d+([.,'’\pZ]\d+)*\pZ?[%\p{Sc}]?\)?$`).MatchString
	code   = regexp.MustCompile(`^\d+(\.\d+){2,}$`).MatchString // such as 1.2.3
	// missingValue matches how pandas, R, SQL and spreadsheets write one.
	missingValue = regexp.MustCompile(`(?i)^([<#]?n/?a>?|nan|null|none|-?inf|\\N|[-?.]|#.*[!?])$`).MatchString
)

// checkNumbers refuses a column of numbers that a few odd cells, or the way that they are written, would turn into classes.
func checkNumbers(all []string) error {
	isAmount := func(label string) bool { return amount(label) && !code(label) }
	odd := slices.DeleteFunc(slices.Clone(all), IsNumber)
	words := slices.DeleteFunc(slices.Clone(odd), func(label string) bool { return amount(label) || missingValue(label) })
	fractions := slices.ContainsFunc(all, func(label string) bool { return IsNumber(label) && strings.Contains(label, ".") })
	switch first := slices.IndexFunc(odd, isAmount); {
	case first >= 0 && 2*len(words) < len(all)-1:
		return fmt.Errorf("the label %.40q is a list, or an amount that needs a decimal point and no other marks", odd[first])
	case len(odd) < len(all) && len(words) == 0 && slices.ContainsFunc(odd, missingValue):
		return fmt.Errorf("the labels are numbers, and %s seems to mark a missing one", some(odd))
	case len(odd) > 0 && fractions && 2*len(odd) < len(all):
		return fmt.Errorf("the labels are amounts, except for %s", some(odd))
	}
	return nil
}
