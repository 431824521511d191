package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Span is the bytes from Start up to End.
type Span struct{ Start, End int32 }

// A Text is a string that knows where it came from.
type Text struct {
	String string
	// Origins has, for each byte of String, its character in the original text.
	Origins []Span
}

// NewText returns a text that is its own original.
func NewText(s string) Text {
	origins := make([]Span, len(s))
	for at := 0; at < len(s); {
		_, size := utf8.DecodeRuneInString(s[at:])
		for char := (Span{int32(at), int32(at + size)}); at < int(char.End); at++ {
			origins[at] = char
		}
	}
	return Text{s, origins}
}

func (t Text) slice(start, end int) Text { return Text{t.String[start:end], t.Origins[start:end]} }

// original returns where some bytes of the text came from.
func (t Text) original(s Span) Span {
	last := int32(len(t.Origins) - 1)
	return Span{t.Origins[min(s.Start, last)].Start, t.Origins[min(s.End-1, last)].End}
}

// A builder makes texts one after another, in memory that they share.
type builder struct {
	bytes   strings.Builder
	origins []Span
	start   int // of the text in the making
}

func newBuilder(size int) *builder {
	b := &builder{origins: make([]Span, 0, size)}
	b.bytes.Grow(size)
	return b
}

func (b *builder) copy(t Text) {
	b.bytes.WriteString(t.String)
	b.origins = append(b.origins, t.Origins...)
}

func (b *builder) write(s string, origin Span) {
	b.bytes.WriteString(s)
	for range len(s) {
		b.origins = append(b.origins, origin)
	}
}

func (b *builder) writeRune(char rune, origin Span) {
	size, _ := b.bytes.WriteRune(char) // it cannot fail
	for range size {
		b.origins = append(b.origins, origin)
	}
}

// text returns what has been written since it was last called.
func (b *builder) text() Text {
	t := Text{b.bytes.String()[b.start:], b.origins[b.start:]}
	b.start = len(b.origins)
	return t
}

// prepend gives the prefix the origin of the first character.
func (t Text) prepend(prefix string) Text {
	if t.String == "" {
		return t
	}
	b := newBuilder(len(prefix) + len(t.String))
	b.write(prefix, t.Origins[0])
	b.copy(t)
	return b.text()
}

// rewrite replaces each character for which f says so.
func (t Text) rewrite(f func(char rune) (replacement string, changed bool)) Text {
	var b *builder
	done := 0
	for at, char := range t.String {
		replacement, changed := f(char)
		if !changed {
			continue
		}
		if b == nil {
			b = newBuilder(len(t.String))
		}
		b.copy(t.slice(done, at))
		b.write(replacement, t.Origins[at])
		_, size := utf8.DecodeRuneInString(t.String[at:])
		done = at + size
	}
	if b == nil {
		return t
	}
	b.copy(t.slice(done, len(t.String)))
	return b.text()
}

func (t Text) without(dropped func(char rune) bool) Text {
	return t.rewrite(func(char rune) (string, bool) { return "", dropped(char) })
}

// An edit is a new character that takes the place of some old ones, and the origin of
// the first. If it takes the place of none, it has the origin of the one before.
type edit struct {
	char     rune
	replaces int
}

func (t Text) edited(edits []edit) Text {
	b, at := newBuilder(len(t.String)), 0
	for _, e := range edits {
		origin := at
		if e.replaces <= 0 {
			origin = at - 1
		}
		b.writeRune(e.char, t.Origins[min(max(origin, 0), len(t.Origins)-1)])
		for range e.replaces {
			_, size := utf8.DecodeRuneInString(t.String[at:])
			at += size
		}
	}
	return b.text()
}

func leadingSpace(s string) int  { return len(s) - len(strings.TrimLeftFunc(s, unicode.IsSpace)) }
func trailingSpace(s string) int { return len(s) - len(strings.TrimRightFunc(s, unicode.IsSpace)) }
