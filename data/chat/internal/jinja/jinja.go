// Package jinja renders the Jinja that chat templates are written in, with the settings of
// transformers: trim_blocks, lstrip_blocks, loop controls, and data that cannot be changed.
//
// A template comes with a downloaded model, so rendering has a budget of steps, depth and bytes.
// That is why this is not a library's job. ardanlabs/jinja has no budget: a namespace that holds
// itself overflows its stack, which ends the program, and comparing two lists can take hours.
// It also drops spaces that the templates of GLM-5 and Phi-4-mini-reasoning keep.
package jinja

import (
	"fmt"
	"strings"
)

const (
	maxSource = 1 << 20
	maxText   = 64 << 20 // of any string, and of the output
	maxBytes  = 1 << 30  // of all the strings and lists that are made
	maxSteps  = 20_000_000
	maxDepth  = 200 // of expressions, blocks, calls and data
)

// A Template is safe for concurrent use.
type Template struct{ body statement }

// A failure is the panic that ends compiling or rendering.
type failure struct{ error }

func fail(format string, args ...any) { panic(failure{fmt.Errorf(format, args...)}) }

func catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = caught.error
	default:
		panic(caught)
	}
}

// Compile parses a template.
func Compile(source string) (t *Template, err error) {
	defer catch(&err)
	if len(source) > maxSource {
		fail("it is longer than %d MiB", maxSource>>20)
	}
	source = strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n") // as Jinja reads a file
	p := &parser{tokens: scan(source)}
	body, _ := p.statements()
	return &Template{body}, nil
}

// Render returns the template's text. The variables are strings, bools, nil, [*List] and [*Dict].
func (t *Template) Render(variables map[string]any) (text string, err error) {
	defer catch(&err)
	global := &scope{budget: new(budget), variables: variables}
	return global.child().capture(t.body), nil
}

// A budget counts what one rendering has used.
type budget struct{ steps, bytes, depth int }

func (b *budget) step(count int) {
	b.steps += count
	if b.steps > maxSteps {
		fail("it takes more than %d million steps", maxSteps/1_000_000)
	}
}

// scan accounts for reading a string.
func (b *budget) scan(s string) { b.step(1 + len(s)/8) }

// allocate must be called before that many bytes are taken.
func (b *budget) allocate(bytes int) {
	b.bytes += bytes
	switch {
	case bytes > maxText:
		fail("it makes more than %d MiB of text", maxText>>20)
	case b.bytes > maxBytes:
		fail("it takes more than %d GiB of memory", maxBytes>>30)
	}
}

func (b *budget) enter() {
	b.step(1)
	b.depth++
	if b.depth > maxDepth {
		fail("its calls or its data nest more than %d deep", maxDepth)
	}
}

func (b *budget) leave() { b.depth-- }

// A writer builds a string within a budget.
type writer struct {
	*budget
	text strings.Builder
}

func (w *writer) write(s string) {
	if w.text.Len()+len(s) > maxText {
		w.allocate(w.text.Len() + len(s))
	}
	w.allocate(len(s))
	w.text.WriteString(s)
}

// A scope holds the variables of a template, of one turn of a loop, or of one call of a macro.
type scope struct {
	*budget
	variables map[string]any
	parent    *scope
}

func (s *scope) child() *scope { return &scope{budget: s.budget, parent: s} }

func (s *scope) set(name string, value any) {
	if s.variables == nil {
		s.variables = make(map[string]any)
	}
	s.variables[name] = value
}

func (s *scope) get(name string) any {
	for ; s != nil; s = s.parent {
		if value, ok := s.variables[name]; ok {
			return value
		}
	}
	if f, ok := functions[name]; ok {
		return f
	}
	return undefined(name)
}

// capture returns what a statement writes.
func (s *scope) capture(body statement) string {
	w := &writer{budget: s.budget}
	body(s, w)
	return w.text.String()
}
