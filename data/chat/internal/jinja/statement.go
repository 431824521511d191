package jinja

import "slices"

// A statement writes text, and says whether a loop is to go on.
type statement func(s *scope, w *writer) flow

type flow int

const (
	proceed flow = iota
	continueLoop
	breakLoop
)

// A parser turns tokens straight into the functions that run them.
type parser struct {
	tokens []token
	depth  int
}

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind == endToken {
		fail("it ends within a block")
	}
	p.tokens = p.tokens[1:]
	return t
}

func (p *parser) sees(symbols ...string) bool {
	return p.tokens[0].kind == symbolToken && slices.Contains(symbols, p.tokens[0].text)
}

func (p *parser) accept(symbol string) bool {
	seen := p.sees(symbol)
	if seen {
		p.next()
	}
	return seen
}

func (p *parser) expect(symbol string) {
	if !p.accept(symbol) {
		fail("%q was expected, and not %.30q", symbol, p.tokens[0].text)
	}
}

func (p *parser) name() string {
	t := p.next()
	if first := t.text[0] | ' '; t.kind != symbolToken || t.text[0] != '_' && (first < 'a' || first > 'z') {
		fail("a name was expected, and not %.30q", t.text)
	}
	return t.text
}

func (p *parser) nest() (done func()) {
	p.depth++
	if p.depth > maxDepth {
		fail("it nests more than %d deep", maxDepth)
	}
	return func() { p.depth-- }
}

// statements parses up to the first word of a tag that is among ends, and returns that word too.
func (p *parser) statements(ends ...string) (body statement, end string) {
	defer p.nest()()
	var all []statement
	for end == "" && (len(ends) > 0 || p.tokens[0].kind != endToken) {
		switch t := p.next(); {
		case t.kind == textToken && t.text == "":
		case t.kind == textToken:
			all = append(all, output(constant(t.text)))
		case t.text == "{{":
			all = append(all, output(p.tuple()))
			p.expect("}}")
		case p.sees(ends...):
			end = p.name()
		default:
			all = append(all, p.statement())
			p.expect("%}")
		}
	}
	return func(s *scope, w *writer) (f flow) {
		s.enter()
		for i := 0; i < len(all) && f == proceed; i++ {
			s.step(1)
			f = all[i](s, w)
		}
		s.leave()
		return f
	}, end
}

// block parses the end of a tag, and then statements.
func (p *parser) block(ends ...string) (body statement, end string) {
	p.expect("%}")
	return p.statements(ends...)
}

func output(e expression) statement {
	return func(s *scope, w *writer) flow {
		w.write(s.text(e(s)))
		return proceed
	}
}

func (p *parser) statement() statement {
	switch word := p.name(); word {
	case "if":
		return p.conditional()
	case "for":
		return p.loop()
	case "set":
		return p.assignment()
	case "macro":
		return p.macro()
	case "break":
		return func(*scope, *writer) flow { return breakLoop }
	case "continue":
		return func(*scope, *writer) flow { return continueLoop }
	case "generation": // transformers' mark of the assistant's text
		body, _ := p.block("endgeneration")
		return func(s *scope, w *writer) flow { return body(s.child(), w) }
	default:
		fail("the tag %q is out of place, or not supported", word)
		return nil
	}
}

func (p *parser) conditional() statement {
	defer p.nest()()
	condition, otherwise := p.expression(), statement(func(*scope, *writer) flow { return proceed })
	then, end := p.block("elif", "else", "endif")
	switch end {
	case "elif":
		otherwise = p.conditional()
	case "else":
		otherwise, _ = p.block("endif")
	}
	return func(s *scope, w *writer) flow {
		if isTrue(condition(s)) {
			return then(s, w)
		}
		return otherwise(s, w)
	}
}

// targets parses the names that a loop or an assignment sets, and returns the function that sets them.
func (p *parser) targets() func(s *scope, value any) {
	enclosed := p.accept("(")
	names := []string{p.name()}
	if p.accept(".") {
		field := p.name()
		return func(s *scope, value any) {
			space, ok := s.get(names[0]).(*Dict)
			if !ok || !space.isNamespace {
				fail("%s is not a namespace", names[0])
			}
			space.Set(field, value)
		}
	}
	for p.accept(",") {
		names = append(names, p.name())
	}
	if enclosed {
		p.expect(")")
	}
	return func(s *scope, value any) {
		if len(names) == 1 {
			s.set(names[0], value)
			return
		}
		items := s.items(value)
		if len(items) != len(names) {
			fail("%d values cannot be unpacked into %d names", len(items), len(names))
		}
		for i, name := range names {
			s.set(name, items[i])
		}
	}
}

func (p *parser) assignment() statement {
	assign := p.targets()
	var value expression
	if p.accept("=") {
		value = p.tuple()
	} else {
		var body statement
		value = p.filters(func(s *scope) any { return s.child().capture(body) })
		body, _ = p.block("endset")
	}
	return func(s *scope, _ *writer) flow {
		assign(s, value(s))
		return proceed
	}
}

func (p *parser) loop() statement {
	assign := p.targets()
	p.expect("in")
	source := p.binary(0)
	var condition expression
	if p.accept("if") {
		condition = p.expression()
	}
	var otherwise statement
	body, end := p.block("else", "endfor")
	if end == "else" {
		otherwise, _ = p.block("endfor")
	}
	return func(s *scope, w *writer) flow {
		items := s.items(source(s))
		if condition != nil {
			items = s.keep(items, func(item any) bool {
				inner := s.child()
				assign(inner, item)
				return isTrue(condition(inner))
			})
		}
		if len(items) == 0 && otherwise != nil {
			return otherwise(s.child(), w)
		}
		for i, item := range items {
			s.step(8)
			inner := s.child()
			inner.set("loop", turn{&items, i})
			assign(inner, item)
			if body(inner, w) == breakLoop {
				break
			}
		}
		return proceed
	}
}

// A turn is the variable loop.
type turn struct {
	items *[]any
	index int
}

func (t turn) field(name string) any {
	items, i := *t.items, t.index
	switch {
	case name == "index":
		return i + 1
	case name == "index0":
		return i
	case name == "revindex":
		return len(items) - i
	case name == "revindex0":
		return len(items) - i - 1
	case name == "first":
		return i == 0
	case name == "last":
		return i == len(items)-1
	case name == "length":
		return len(items)
	case name == "previtem" && i > 0:
		return items[i-1]
	case name == "nextitem" && i+1 < len(items):
		return items[i+1]
	}
	return undefined(name)
}

func (p *parser) macro() statement {
	name := p.name()
	var parameters []string
	var defaults []expression
	p.expect("(")
	p.list(")", func() {
		parameter := p.name()
		fallback := constant(undefined(parameter))
		if p.accept("=") {
			fallback = p.expression()
		}
		parameters, defaults = append(parameters, parameter), append(defaults, fallback)
	})
	body, _ := p.block("endmacro")
	return func(s *scope, _ *writer) flow {
		s.set(name, function(func(c call) any {
			s.step(8)
			inner := s.child()
			for i, parameter := range parameters {
				inner.set(parameter, c.argument(i, parameter, defaults[i](inner)))
			}
			return inner.capture(body)
		}))
		return proceed
	}
}
