package supervised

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

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/internal/progress"
	"github.com/scree-ml/scree/internal/suggest"
	"github.com/scree-ml/scree/models"
	"github.com/scree-ml/scree/train"
	"github.com/scree-ml/scree/train/internal/origin"
)

// wholeNumber also matches one as pandas writes it, from a column that has had a gap.
var wholeNumber = regexp.MustCompile(`^(-?\d+)\.0*$`)

// CleanLabel returns a label as it is compared.
func CleanLabel(label string) (string, error) {
	if label = wholeNumber.ReplaceAllString(strings.TrimSpace(label), "$1"); label == "" {
		return "", errors.New("the label is empty")
	}
	return label, nil
}

// Labels finds the outputs of a head by name.
type Labels struct {
	names       []string
	exact, fold map[string]int // the second has -1 for names that differ only in case
	numbered    bool           // some name is a number, so no number can be taken for an output's
}

// NewLabels indexes the names of the outputs.
func NewLabels(names []string) *Labels {
	l := &Labels{names: names, exact: make(map[string]int), fold: make(map[string]int)}
	for id, name := range slices.Backward(names) {
		l.exact[name] = id
		if _, err := strconv.Atoi(name); err == nil {
			l.numbered = true
		}
		if other, ok := l.fold[strings.ToLower(name)]; ok && (other < 0 || names[other] != name) {
			id = -1
		}
		l.fold[strings.ToLower(name)] = id
	}
	return l
}

// ID returns the output that a label names, in any letter case or by its number.
func (l *Labels) ID(label string) (int, error) {
	if id, ok := l.exact[label]; ok {
		return id, nil
	}
	if id, ok := l.fold[strings.ToLower(label)]; ok && id >= 0 {
		return id, nil
	}
	if id, err := strconv.Atoi(label); err == nil && id >= 0 && id < len(l.names) && !l.numbered {
		return id, nil
	}
	return 0, errors.New(suggest.Unknown("label", label, l.names[:min(len(l.names), 30)]))
}

// A Census counts the labels of data.train and of data.val.
type Census [2]map[string]int

// TakeCensus calls read on each set of files.
func TakeCensus(setup train.Setup, read func(files *data.Files, see func(label string)) error) (c Census, err error) {
	for i, key := range []string{"data.train", "data.val"} {
		c[i] = make(map[string]int)
		if err := read(setup.Files[i], func(label string) { c[i][label]++ }); err != nil {
			return c, &train.KeyError{Key: key, Err: err}
		}
	}
	return c, nil
}

// All returns the labels in sorted order, which for numbers is that of their values.
func (c Census) All() []string {
	all := slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(c[0])), maps.Keys(c[1])))))
	if !slices.ContainsFunc(all, func(label string) bool { return !IsNumber(label) }) {
		slices.SortStableFunc(all, func(a, b string) int {
			x, _ := strconv.ParseFloat(a, 64)
			y, _ := strconv.ParseFloat(b, 64)
			return cmp.Compare(x, y)
		})
	}
	return all
}

// IsNumber reports whether a label is one, in decimal.
var IsNumber = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`).MatchString

// OwnLabels returns those of the model that a run starts from, if it has this head or the user has named them.
func OwnLabels(ctx context.Context, setup train.Setup, head models.Head) (labels []string, err error) {
	config, saved := setup.Config, models.NoHead
	if setup.From != "" {
		config, saved, err = models.Inspect(ctx, setup.From, origin.Overrides(setup, nil))
	}
	if err == nil && (saved == head || setup.Config["id2label"] != nil) {
		labels, err = config.Labels()
	}
	if err != nil {
		return nil, origin.Blame(setup, err)
	}
	return labels, nil
}

// Choose returns the labels of a new head, or nil to keep one that has those given.
func (c Census) Choose(ctx context.Context, setup train.Setup, own []string) ([]string, error) {
	all, index := c.All(), NewLabels(own)
	var missing error
	for _, label := range all {
		_, err := index.ID(label)
		missing = cmp.Or(missing, err)
	}
	// A few small numbers are not the first of ImageNet's thousand classes.
	chance := len(all) > 0 && IsNumber(all[0]) && !index.numbered && 2*len(all) < len(own)
	switch {
	case len(c[0]) == 0:
		return nil, &train.KeyError{Key: "data.train", Err: fmt.Errorf("%v: there are no examples", setup.Files[0])}
	case setup.Config["id2label"] != nil && missing != nil:
		return nil, &train.KeyError{Key: "model.config.id2label", Err: missing}
	case setup.Config["id2label"] != nil:
		return keepIfSaved(ctx, setup, own)
	case missing == nil && !chance:
		progress.Notef(ctx, "keeping the model's %d labels: %s", len(own), some(own))
		return nil, nil
	}
	if err := c.check(ctx, all); err != nil {
		return nil, &train.KeyError{Key: "data.train", Err: err}
	}
	progress.Notef(ctx, "a new head has %d labels: %s", len(all), some(all))
	return all, nil
}

// keepIfSaved returns the labels that the user has named, or nil if the model was saved with as many.
func keepIfSaved(ctx context.Context, setup train.Setup, named []string) ([]string, error) {
	if setup.From == "" {
		return named, nil
	}
	config, _, err := models.Inspect(ctx, setup.From, nil)
	if saved, _ := config.Labels(); err != nil || len(saved) == len(named) {
		return nil, err
	}
	return named, nil
}

// check refuses labels that are likely to be a slip.
func (c Census) check(ctx context.Context, all []string) error {
	index, heldOnly := NewLabels(all), slices.DeleteFunc(slices.Clone(all), func(label string) bool { return c[0][label] > 0 })
	for _, label := range all {
		if index.fold[strings.ToLower(label)] < 0 && utf8.RuneCountInString(label) > 1 {
			twins := slices.DeleteFunc(slices.Clone(all), func(other string) bool { return !strings.EqualFold(other, label) })
			return fmt.Errorf("the labels %q differ only in letter case; spell them alike, or list them in model.config.id2label", twins)
		}
	}
	if err := checkNumbers(all); err != nil {
		return fmt.Errorf("%w; correct that, or list the classes in model.config.id2label", err)
	}
	switch {
	case len(c[0]) == 1:
		return fmt.Errorf("every example has the label %s, so there is nothing to tell apart", some(slices.Collect(maps.Keys(c[0]))))
	case len(heldOnly) > 0 && len(heldOnly) == len(c[1]):
		return fmt.Errorf("it has none of the labels of data.val, which are %s", some(heldOnly))
	case len(heldOnly) > 0:
		progress.Notef(ctx, "only data.val has the labels %s", some(heldOnly))
	}
	return nil
}

var (
	decimalComma = regexp.MustCompile(`^[-+]?\d+,\d+$`).MatchString
	missingValue = regexp.MustCompile(`(?i)^([<#]?n/?a>?|nan|null|none|-?inf|\\N|[-?.]|#.*[!?])$`).MatchString // as pandas, R, SQL and spreadsheets write one
)

// checkNumbers refuses a column of numbers that a few odd cells, or its decimal commas, would turn into classes.
func checkNumbers(all []string) error {
	odd := slices.DeleteFunc(slices.Clone(all), IsNumber)
	words := slices.DeleteFunc(slices.Clone(odd), func(label string) bool { return decimalComma(label) || missingValue(label) })
	fractions := slices.ContainsFunc(all, func(label string) bool { return IsNumber(label) && strings.Contains(label, ".") })
	switch comma := slices.IndexFunc(odd, decimalComma); {
	case comma >= 0 && len(words) == 0:
		return fmt.Errorf("the label %.40q is a list, or an amount that needs a decimal point", odd[comma])
	case len(odd) > 0 && len(odd) < len(all) && len(words) == 0:
		return fmt.Errorf("the labels are numbers, and %s seems to mark a missing one", some(odd))
	case len(odd) > 0 && fractions && 2*len(odd) < len(all):
		return fmt.Errorf("the labels are amounts, except for %s", some(odd))
	}
	return nil
}

func some(labels []string) string {
	const most = 12
	text := strings.Trim(fmt.Sprintf("%.40q", labels[:min(len(labels), most)]), "[]")
	if len(labels) > most {
		text += " …"
	}
	return text
}
