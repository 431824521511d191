package textgen

import (
	"slices"
	"strings"

	"github.com/scree-ml/scree/data/tokenizer"
)

// A writer turns tokens into text as they come, and holds back what may be the start of a stop string.
type writer struct {
	tokenizer *tokenizer.Tokenizer
	printer   *tokenizer.Printer
	prompt    Prompt
	stops     []string
	held      string
	stopped   bool
}

func (g *Generator) newWriter(p Prompt, stops []string) *writer {
	before := p.ids
	if p.answer {
		before = nil
	}
	stops = slices.DeleteFunc(slices.Clone(stops), func(stop string) bool { return stop == "" })
	return &writer{tokenizer: g.Tokenizer, printer: g.Tokenizer.NewPrinter(before), prompt: p, stops: stops}
}

// add returns the text that is settled with this token.
func (w *writer) add(token int32) string {
	switch {
	case slices.Contains(w.prompt.ends, token):
		text := w.flush()
		w.stopped = true
		return text
	case w.prompt.answer && w.tokenizer.IsSpecial(token):
		return ""
	}
	return w.write(w.printer.Add(token))
}

func (w *writer) write(more string) string {
	text := w.held + more
	settled, cut := len(text), len(text)
	for _, stop := range w.stops {
		if at := strings.Index(text, stop); at >= 0 {
			cut, w.stopped = min(cut, at), true
		}
		for at := max(len(text)-len(stop), 0); at < settled; at++ {
			if strings.HasPrefix(stop, text[at:]) {
				settled = at
			}
		}
	}
	if w.stopped {
		return text[:cut]
	}
	w.held = text[settled:]
	return text[:settled]
}

// flush returns the rest, once there are no more tokens.
func (w *writer) flush() string {
	if w.stopped {
		return ""
	}
	text := w.write(w.printer.Flush())
	if w.stopped {
		return text
	}
	return text + w.held
}
