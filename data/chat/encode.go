package chat

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/scree-ml/scree/data/tokenizer"
)

// Encode returns the ids of a conversation, and which of them the assistant wrote: those
// after the generation prompt of each of its turns, up to and including the token that ends the turn.
func (t *Template) Encode(c Conversation) (ids []int32, scored []bool, err error) {
	v, err := valuesOf(c)
	if err != nil {
		return nil, nil, err
	}
	text, err := t.render(v.messages, v.tools, false)
	if err != nil {
		return nil, nil, err
	}
	e, err := t.tokenizer.Tokenize(tokenizer.Options{Bare: true}, text)
	if err != nil {
		return nil, nil, err
	}
	scored = make([]bool, len(e.IDs))
	for i, m := range c.Messages {
		if m.Role != Assistant || m.Unscored || i == 0 { // an opening greeting answers nothing
			continue
		}
		start, end, err := t.locate(v, i, text)
		if err != nil {
			return nil, nil, err
		}
		first, last := t.tokensOfTurn(e, text, start, end)
		for at := first; at < last; at++ {
			scored[at] = true
		}
	}
	return e.IDs, scored, nil
}

// locate returns the bytes of a conversation's text that hold one turn, up to its closing. A template may render
// a turn otherwise once more follow it, so the whole is rendered again with a marker in its place, and compared.
func (t *Template) locate(v values, turn int, text string) (start, end int, err error) {
	prompt, err := t.render(v.messages[:turn], v.tools, true)
	if err != nil {
		return 0, 0, err
	}
	messages := slices.Clone(v.messages)
	messages[turn], _ = Message{Role: Assistant, Content: marker}.value() // it has no fields to fail on
	marked, err := t.render(messages, v.tools, false)
	if err != nil { // as when a tool's result must follow a call
		upToHere, err := t.render(v.messages[:turn+1], v.tools, false)
		body := strings.TrimSuffix(upToHere, t.closing)
		if err != nil || !strings.HasPrefix(text, body) || !strings.HasPrefix(body, prompt) {
			return 0, 0, cmp.Or(err, fmt.Errorf("message %d cannot be found in the chat template's text", turn+1))
		}
		return len(prompt), len(body), nil
	}
	start = commonPrefix(text, marked)
	end = max(len(text)-commonSuffix(text, marked), start)
	if strings.HasPrefix(text[:start], prompt) {
		return len(prompt), end, nil
	}
	// The template has rewritten what is before. The turn starts after the last copy of as much
	// of the prompt's end as lies close by, where it may be followed by an empty thought.
	const nearby, leastMatch = 64, 4
	best, matched := start, leastMatch-1
	for at := start; at >= max(start-nearby, 0); at-- {
		if n := commonSuffix(text[max(at-nearby/4, 0):at], prompt); n > matched {
			best, matched = at, n
		}
	}
	return best, end, nil
}

// tokensOfTurn returns those that hold any of some bytes, and the turn's closing.
func (t *Template) tokensOfTurn(e tokenizer.Encoding, text string, start, end int) (first, last int) {
	after := func(at int) int {
		return sort.Search(len(e.IDs), func(i int) bool { return int(e.Offsets[i].End) > at })
	}
	first = after(start)
	if t.end < 0 { // the closing is plain text, such as a blank line
		return first, min(after(end+commonPrefix(text[end:], t.closing)-1)+1, len(e.IDs))
	}
	for last = max(after(end), first); last < len(e.IDs) && int(e.Offsets[last].Start) <= end+len(t.closing); last++ {
		if t.tokenizer.IsAdded(e.IDs[last]) {
			return first, last + 1
		}
	}
	return first, min(after(end-1)+1, len(e.IDs))
}

func commonPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func commonSuffix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
