package tasks

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// wholeNumber also matches one as pandas writes it, from a column that has had a gap.
var wholeNumber = regexp.MustCompile(`^(-?\d+)\.0*$`)

// CleanLabel returns a label as it is compared.
func CleanLabel(label string) string {
	return norm.NFC.String(wholeNumber.ReplaceAllString(strings.TrimSpace(label), "$1"))
}

// LabelOf cleans a cell. If the cell is the number of one of the names, as Hugging
// Face's datasets stores a class, the result is that number, a NUL and the name.
func LabelOf(cell string, names []string) (string, error) {
	label := CleanLabel(cell)
	if label == "" {
		return "", errors.New("the label is empty")
	}
	if id, err := strconv.Atoi(label); err == nil && id >= 0 && id < len(names) {
		return label + "\x00" + CleanLabel(names[id]), nil
	}
	return label, nil
}

// Written returns a result of [LabelOf] as the file has it.
func Written(label string) string {
	written, _, _ := strings.Cut(label, "\x00")
	return written
}

// IsNumber reports whether a label is one, in decimal.
func IsNumber(label string) bool { return decimal.MatchString(label) }

var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// Labels finds the outputs of a head by name.
type Labels struct {
	names       []string
	exact, fold map[string]int // fold has -1 for names that differ only in case
	numbered    bool           // some name is a number, so no number can be taken for an output's
	unnamed     bool           // every name is a number or LABEL_n
}

// NewLabels indexes the names of the outputs.
func NewLabels(names []string) *Labels {
	l := &Labels{names: names, exact: make(map[string]int), fold: make(map[string]int), unnamed: true}
	for id, name := range slices.Backward(names) {
		name = norm.NFC.String(name)
		l.exact[name] = id
		_, notNumber := strconv.Atoi(name)
		l.numbered = l.numbered || notNumber == nil
		l.unnamed = l.unnamed && (notNumber == nil || strings.HasPrefix(name, "LABEL_"))
		if other, ok := l.fold[strings.ToLower(name)]; ok && (other < 0 || names[other] != name) {
			id = -1
		}
		l.fold[strings.ToLower(name)] = id
	}
	return l
}

// ID returns the output that a result of [LabelOf] names, in any letter case or by its number.
func (l *Labels) ID(label string) (int, error) {
	if number, name, isNamed := strings.Cut(label, "\x00"); isNamed {
		if id, err := l.ID(name); !IsNumber(name) && (err == nil || !l.unnamed) {
			return id, err
		}
		if id, ok := l.exact[name]; ok {
			return id, nil
		}
		label = number
	}
	if id, ok := l.exact[label]; ok {
		return id, nil
	}
	if id, ok := l.fold[strings.ToLower(label)]; ok && id >= 0 {
		return id, nil
	}
	if id, err := strconv.Atoi(label); err == nil && id >= 0 && id < len(l.names) && !l.numbered {
		return id, nil
	}
	return 0, fmt.Errorf("unknown label %.40q; the model's are %s", label, some(l.names))
}

func some(labels []string) string {
	const most = 12
	text := strings.Trim(fmt.Sprintf("%.40q", labels[:min(len(labels), most)]), "[]")
	if len(labels) > most {
		text += " …"
	}
	return text
}
