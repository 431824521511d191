package language

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"slices"
	"strings"
	"sync"

	"github.com/scree-ml/scree/data"
	"github.com/scree-ml/scree/data/chat"
	"github.com/scree-ml/scree/internal/dtype"
	"github.com/scree-ml/scree/internal/parallel"
	"github.com/scree-ml/scree/nn"
	"github.com/scree-ml/scree/train/internal/reading"
)

// Encoded is an item's tokens, up to the last that is scored. Those that are not have their bits flipped.
type Encoded []int32

func idOf(token int32) int32 { return max(token, ^token) }

// Sequence returns it as inputs and targets.
func (e Encoded) Sequence() data.Sequence {
	s := data.Sequence{Inputs: make([]int32, len(e)-1), Targets: slices.Clone(e[1:])}
	for i := range s.Inputs {
		if s.Inputs[i] = idOf(e[i]); s.Targets[i] < 0 {
			s.Targets[i] = nn.Ignore
		}
	}
	return s
}

// trimmed returns nil if no target is scored.
func (e Encoded) trimmed() Encoded {
	for len(e) > 1 && e[len(e)-1] < 0 {
		e = e[:len(e)-1]
	}
	if len(e) < 2 {
		return nil
	}
	return e
}

// A collector tokenizes rows a batch at a time, on all cores, and counts those that it cannot use whole.
type collector struct {
	*Model
	template func() (*chat.Template, error)
	use      func([]Encoded)

	pending []pendingRow
	kept    int
	sum     hash.Hash32
	tally   reading.Tally
}

type pendingRow struct {
	place   string
	items   []Item
	encoded []Encoded
	err     error
}

// Collect gives use the tokens of each row's items, in order, and returns a description of them all.
// It honours data.overlong, and leaves out a row in which any item has nothing to score.
func (m *Model) Collect(
	ctx context.Context, files *data.Files, layouts [][]string, itemsOf func(layout int, row data.Row) ([]Item, error), use func([]Encoded),
) (source string, err error) {
	const batchRows = 512
	c := &collector{Model: m, use: use, sum: crc32.NewIEEE(), tally: make(reading.Tally)}
	c.template = sync.OnceValues(func() (*chat.Template, error) { return chat.New(m.Tokenizer.Tokenizer) })
	var fault error // of an earlier row than the one that is being read
	err = files.RowsOf(ctx, layouts, func(layout int, row data.Row) error {
		items, err := itemsOf(layout, row)
		if err != nil {
			return err
		}
		if c.pending = append(c.pending, pendingRow{place: row.Place(), items: items}); len(c.pending) == batchRows {
			fault = c.flush()
		}
		return fault
	})
	if fault == nil && ctx.Err() == nil {
		fault = c.flush()
	}
	if err := cmp.Or(fault, err); err != nil {
		return "", err
	}
	c.tally.Report(ctx)
	if c.kept == 0 {
		return "", fmt.Errorf("%v: no row has anything to score within %d tokens", files, m.Length)
	}
	return fmt.Sprintf("%d rows with checksum %08x", c.kept, c.sum.Sum32()), nil
}

func (c *collector) flush() error {
	_ = parallel.Each(len(c.pending), func(i int) error { // each row keeps its own error
		row := &c.pending[i]
		row.encoded = make([]Encoded, len(row.items))
		for j := 0; j < len(row.items) && row.err == nil; j++ {
			row.encoded[j], row.err = c.encode(row.items[j])
		}
		return row.err
	})
	for _, row := range c.pending {
		if row.err == nil {
			row.err = c.add(row)
		}
		if row.err != nil {
			return fmt.Errorf("%s: %w", row.place, row.err)
		}
	}
	c.pending = nil
	return nil
}

func (c *collector) encode(item Item) (Encoded, error) {
	if item.Conversation == nil {
		return c.encodePair(item)
	}
	template, err := c.template()
	if errors.Is(err, chat.ErrNoTemplate) {
		return nil, fmt.Errorf("the row is a chat, and %w; use an instruct model, or set data.chat_template to chatml, a .jinja file or a model that has one", err)
	} else if err != nil {
		return nil, err
	}
	answers := func(m chat.Message) bool {
		return m.Role == chat.Assistant && !m.Unscored && (m.Content != "" || len(m.Fields) > 0)
	}
	if !slices.ContainsFunc(item.Conversation.Messages, answers) {
		return nil, nil
	}
	ids, scored, err := template.Encode(*item.Conversation)
	for i := range ids {
		if !scored[i] {
			ids[i] = ^ids[i]
		}
	}
	return ids, err
}

func (c *collector) encodePair(item Item) (Encoded, error) {
	prompt, promptErr := c.Tokenizer.Encode(item.Prompt)
	completion, err := c.Tokenizer.Encode(item.Completion)
	before, _ := c.Tokenizer.Surround()
	if prompt = append(before, prompt...); len(prompt) == 0 {
		promptErr = cmp.Or(promptErr, errors.New("the prompt is empty"))
	}
	for i := range prompt {
		prompt[i] = ^prompt[i]
	}
	if end := c.endOfPair(); end != nil {
		completion = append(completion, *end)
	}
	return append(prompt, completion...), cmp.Or(promptErr, err)
}

func (c *collector) add(row pendingRow) error {
	cut := false
	for i, e := range row.encoded {
		switch e = e.trimmed(); {
		case len(e) <= c.Length+1:
		case c.Overlong == "truncate":
			e, cut = e[:c.Length+1].trimmed(), true
		default:
			_, err := c.TooLong(c.tally, len(e)-1, row.place)
			return err
		}
		if e == nil && cut {
			c.tally.Count(fmt.Sprintf("with nothing to score in the first %d tokens, left out", c.Length), row.place)
			return nil
		} else if e == nil {
			c.tally.Count("with nothing to score, left out", row.place)
			return nil
		}
		if largest := max(slices.Max(e), ^slices.Min(e)); int(largest) >= c.Info().Vocabulary {
			return pastVocabulary(largest, c.Info().Vocabulary)
		}
		row.encoded[i] = slices.Clone(e) // which lets go of what was cut
	}
	if cut {
		_, _ = c.TooLong(c.tally, 0, row.place) // which only counts it
	}
	if c.ignoresTools(row.items[0]) {
		c.tally.Count("with tools or calls, which the chat template does not show the model", row.place)
	}
	for _, e := range row.encoded {
		_, _ = c.sum.Write(dtype.Bytes(e)) // a hash cannot fail
	}
	c.kept++
	c.use(row.encoded)
	return nil
}

func (c *collector) ignoresTools(item Item) bool {
	_, source := c.Tokenizer.ChatTemplates()
	calls := func(m chat.Message) bool { return m.Fields["tool_calls"] != nil }
	return item.Conversation != nil && !strings.Contains(source, "tool") && slices.ContainsFunc(item.Conversation.Messages, calls)
}

// Show returns an example's text, with each scored stretch between ⟦ and ⟧.
func (m *Model) Show(s data.Sequence) string {
	var text strings.Builder
	printer, scoring := m.Tokenizer.NewPrinter(nil), false
	for i, id := range append(slices.Clip(s.Inputs), s.Targets[len(s.Targets)-1]) {
		if scored := i > 0 && s.Targets[i-1] != nn.Ignore; scored != scoring {
			mark := "⟧"
			if scoring = scored; scored {
				mark = "⟦"
			}
			text.WriteString(printer.Flush() + mark)
		}
		text.WriteString(printer.Add(id))
	}
	if text.WriteString(printer.Flush()); scoring {
		text.WriteString("⟧")
	}
	return text.String()
}
