package tag

import (
	"regexp"
	"slices"
	"strings"
)

// marked matches a tag of IOB or IOBES: outside, or the beginning, inside or end of an entity, or a single word.
var marked = regexp.MustCompile(`^(O|[BIES](-.+)?)$`)

func marksEntities(labels []string) bool {
	return !slices.ContainsFunc(labels, func(label string) bool { return !marked.MatchString(label) })
}

type entity struct {
	kind       string
	start, end int
}

// entities reads tags as CoNLL's script and seqeval do, for which an I that continues nothing begins one.
func entities(tags []string) (found []entity) {
	open := false
	for i, tag := range tags {
		mark, kind, _ := strings.Cut(tag, "-")
		switch {
		case mark == "O":
		case open && (mark == "I" || mark == "E") && kind == found[len(found)-1].kind:
			found[len(found)-1].end++
		default:
			found = append(found, entity{kind, i, i + 1})
		}
		open = mark == "B" || mark == "I"
	}
	return found
}

type entityCounts struct{ hits, actual, guessed int }

// add takes the tags of one sentence.
func (c *entityCounts) add(actual, guessed []string) {
	isActual := make(map[entity]bool)
	for _, e := range entities(actual) {
		isActual[e] = true
		c.actual++
	}
	for _, e := range entities(guessed) {
		if c.guessed++; isActual[e] {
			c.hits++
		}
	}
}
