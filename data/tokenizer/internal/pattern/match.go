package pattern

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// A Pattern is a compiled expression. It is safe for concurrent use.
type Pattern struct {
	source string
	start  step // or nil, if source is literal text
	slots  int
}

// Literal returns the pattern that matches some text, which is not empty.
func Literal(text string) *Pattern { return &Pattern{source: text} }

// Compile refuses by name what it cannot match as Oniguruma would.
func Compile(source string) (compiled *Pattern, err error) {
	defer func() {
		switch recovered := recover().(type) {
		case nil:
		case syntaxError:
			err = fmt.Errorf("pattern %.80q: %w", source, recovered.error)
		default:
			panic(recovered)
		}
	}()
	p := &parser{rest: source}
	if len(source) > maxPatternBytes {
		p.fail("it is longer than %d bytes", maxPatternBytes)
	}
	root := p.alternatives()
	switch {
	case p.rest != "":
		p.fail("a ) closes no group")
	case p.highestReferred > p.groups || p.highestReferred > 0 && p.named:
		p.fail(`\%d refers to no numbered group`, p.highestReferred)
	}
	c := &compiler{slots: 2 * p.groups}
	start := root.then(c, accept)
	return &Pattern{source, start, c.slots}, nil
}

// A machine is the state of one search.
type machine struct {
	text    string
	slots   []int
	retries int // that are left
	depth   int // how many slots are set, each of which takes some stack
}

// These bound one match, so that no pattern can hang on a text.
const maxRetries, maxDepth = 50_000_000, 1 << 20

func (m *machine) retry() bool {
	m.retries--
	return m.retries >= 0
}

// set changes a slot until its result is called.
func (m *machine) set(slot, value int) (restore func()) {
	old := m.slots[slot]
	if m.slots[slot], m.depth = value, m.depth+1; m.depth > maxDepth {
		m.retries = -1
	}
	return func() { m.slots[slot], m.depth = old, m.depth-1 }
}

// Each calls found with the bounds of each match, from left to right. An empty
// match counts unless it is where the one before it ended.
func (p *Pattern) Each(text string, found func(start, end int)) error {
	if p.start == nil {
		for at := 0; ; at += len(p.source) {
			skipped := strings.Index(text[at:], p.source)
			if skipped < 0 {
				return nil
			}
			at += skipped
			found(at, at+len(p.source))
		}
	}
	m, last := &machine{text: text, slots: make([]int, p.slots)}, failed
	for at := 0; at <= len(text); {
		m.retries = maxRetries
		end := p.start(m, at)
		if m.retries < 0 {
			return fmt.Errorf("pattern %.80q backtracks too much on %.40q", p.source, text[at:])
		}
		if end > at || end == at && end != last {
			found(at, end)
			last = end
		}
		_, size := utf8.DecodeRuneInString(text[at:])
		at = max(end, at+max(size, 1))
	}
	return nil
}
