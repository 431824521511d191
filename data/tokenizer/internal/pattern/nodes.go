package pattern

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/scree-ml/scree/data/tokenizer/internal/charset"
)

// A step matches the rest of a pattern from a place on, and returns where the match ends, or failed.
type step func(m *machine, at int) int

const failed = -1

func accept(_ *machine, at int) int { return at }

// A node is part of a pattern.
type node interface {
	// then returns the step that matches the node and goes on with next, and backtracks if that fails.
	then(c *compiler, next step) step
}

// A compiler hands out the places in which a machine keeps its state.
type compiler struct{ slots int }

func (c *compiler) slot() int {
	c.slots++
	return c.slots - 1
}

type sequence []node

func (s sequence) then(c *compiler, next step) step {
	for _, item := range slices.Backward(s) {
		next = item.then(c, next)
	}
	return next
}

type alternatives []node

func (a alternatives) then(c *compiler, next step) step {
	var choices []step
	for _, choice := range a {
		choices = append(choices, choice.then(c, next))
	}
	return func(m *machine, at int) int {
		for _, choice := range choices {
			if end := choice(m, at); end != failed || !m.retry() {
				return end
			}
		}
		return failed
	}
}

// A class matches one character.
type class struct{ *charset.Set }

// width returns the bytes of the first character of text, or 0 if that is not in the class.
func (k class) width(text string) int {
	if char, size := utf8.DecodeRuneInString(text); k.Has(char) {
		return size
	}
	return 0
}

func (k class) then(_ *compiler, next step) step {
	return func(m *machine, at int) int {
		if size := k.width(m.text[at:]); size > 0 {
			return next(m, at+size)
		}
		return failed
	}
}

type repeat struct {
	body        node
	least, most int
	lazy        bool
}

func (r repeat) then(c *compiler, next step) step {
	if k, ok := r.body.(class); ok && !r.lazy {
		return r.ofClass(k, next)
	}
	count, start := c.slot(), c.slot() // of the rounds so far, and of the latest
	var body step
	round := func(m *machine, at, done int) int {
		again := func() int {
			if done == r.most || !m.retry() {
				return failed
			}
			defer m.set(count, done+1)()
			defer m.set(start, at)()
			return body(m, at)
		}
		first, second := again, func() int { return next(m, at) }
		if done < r.least {
			return again()
		} else if r.lazy {
			first, second = second, first
		}
		if end := first(); end != failed {
			return end
		}
		return second()
	}
	body = r.body.then(c, func(m *machine, at int) int {
		if at == m.slots[start] { // an empty round ends the loop
			return next(m, at)
		}
		return round(m, at, m.slots[count])
	})
	return func(m *machine, at int) int { return round(m, at, 0) }
}

// ofClass is the common case, which needs no recursion.
func (r repeat) ofClass(k class, next step) step {
	return func(m *machine, at int) int {
		count := 0
		for ; count != r.most; count++ {
			size := k.width(m.text[at:])
			if size == 0 {
				break
			}
			at += size
		}
		for ; count >= r.least; count-- {
			if end := next(m, at); end != failed || !m.retry() {
				return end
			}
			_, size := utf8.DecodeLastRuneInString(m.text[:at])
			at -= size
		}
		return failed
	}
}

// An atomic group gives nothing back.
type atomic struct{ body node }

func (a atomic) then(c *compiler, next step) step {
	body := a.body.then(c, accept)
	return func(m *machine, at int) int {
		if end := body(m, at); end != failed {
			return next(m, end)
		}
		return failed
	}
}

type lookAround struct {
	body             node
	behind, negative bool
}

func (l lookAround) then(c *compiler, next step) step {
	body := l.body.then(c, accept)
	if l.behind {
		body = l.endingAt(c)
	}
	return func(m *machine, at int) int {
		if (body(m, at) == failed) == l.negative {
			return next(m, at)
		}
		return failed
	}
}

// endingAt returns a step that matches if the body does, from some earlier place up to its own.
func (l lookAround) endingAt(c *compiler) step {
	goal, reach := c.slot(), longest(l.body)
	body := l.body.then(c, func(m *machine, at int) int {
		if at != m.slots[goal] {
			return failed
		}
		return at
	})
	return func(m *machine, at int) int {
		defer m.set(goal, at)()
		for from, chars := at, 0; chars <= reach && m.retry(); chars++ {
			if end := body(m, from); end != failed || from == 0 {
				return end
			}
			_, size := utf8.DecodeLastRuneInString(m.text[:from])
			from -= size
		}
		return failed
	}
}

// longest returns the most characters that a node can match.
func longest(n node) (chars int) {
	const endless = 1 << 30
	switch n := n.(type) {
	case class:
		return 1
	case sequence:
		for _, item := range n {
			chars = min(chars+longest(item), endless)
		}
	case alternatives:
		for _, choice := range n {
			chars = max(chars, longest(choice))
		}
	case repeat:
		if n.most == unbounded {
			return endless
		}
		return min(n.most*longest(n.body), endless)
	case capture:
		return longest(n.body)
	case atomic:
		return longest(n.body)
	case reference:
		return endless
	}
	return chars
}

// A capture notes where its body matched, in the two slots from 2·index on.
type capture struct {
	body  node
	index int
}

func (g capture) then(c *compiler, next step) step {
	opened := c.slot()
	body := g.body.then(c, func(m *machine, at int) int {
		defer m.set(2*g.index, m.slots[opened])()
		defer m.set(2*g.index+1, at+1)() // 0 means that it has not matched
		return next(m, at)
	})
	return func(m *machine, at int) int {
		defer m.set(opened, at)()
		return body(m, at)
	}
}

// A reference matches what the capture of that index did.
type reference int

func (r reference) then(_ *compiler, next step) step {
	return func(m *machine, at int) int {
		start, end := m.slots[2*r], m.slots[2*r+1]-1
		if end < 0 || !strings.HasPrefix(m.text[at:], m.text[start:end]) {
			return failed
		}
		return next(m, at+end-start)
	}
}

// An anchor is a condition on the text before and after a place.
type anchor func(before, after string) bool

func (a anchor) then(_ *compiler, next step) step {
	return func(m *machine, at int) int {
		if a(m.text[:at], m.text[at:]) {
			return next(m, at)
		}
		return failed
	}
}

var anchors = map[rune]anchor{
	'^': func(before, after string) bool { return before == "" || strings.HasSuffix(before, "\n") && after != "" },
	'$': func(_, after string) bool { return after == "" || after[0] == '\n' },
	'A': func(before, _ string) bool { return before == "" },
	'z': func(_, after string) bool { return after == "" },
	'Z': func(_, after string) bool { return after == "" || after == "\n" },
	'b': isWordBoundary,
	'B': func(before, after string) bool { return !isWordBoundary(before, after) },
}

var word = charset.Lazy("bare-word")

func isWordBoundary(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before) // for no text, U+FFFD, which is in no word
	first, _ := utf8.DecodeRuneInString(after)
	return word().Has(last) != word().Has(first)
}
