package jinja

type expression func(s *scope) any

func constant(value any) expression { return func(*scope) any { return value } }

// counted charges each evaluation of e to the budget.
func counted(e expression) expression {
	return func(s *scope) any {
		s.step(1)
		return e(s)
	}
}

// list parses items that are separated by commas, and the symbol that closes them.
func (p *parser) list(closer string, item func()) {
	for !p.accept(closer) {
		item()
		if !p.sees(closer) {
			p.expect(",")
		}
	}
}

func listOf(items []expression, isTuple bool) expression {
	return func(s *scope) any {
		values := s.newList(len(items))
		for i, item := range items {
			values.Items[i] = item(s)
		}
		values.isTuple = isTuple
		return values
	}
}

// tuple parses an expression, or several with commas between them.
func (p *parser) tuple() expression {
	items := []expression{p.expression()}
	if !p.sees(",") {
		return items[0]
	}
	for p.accept(",") && !p.sees(")", "%}", "}}") {
		items = append(items, p.expression())
	}
	return listOf(items, true)
}

func (p *parser) expression() expression {
	defer p.nest()()
	value := p.binary(0)
	if !p.accept("if") {
		return value
	}
	condition, otherwise := p.binary(0), constant(undefined("the result of an if with no else"))
	if p.accept("else") {
		otherwise = p.expression()
	}
	return func(s *scope) any {
		if isTrue(condition(s)) {
			return value(s)
		}
		return otherwise(s)
	}
}

// operators are by precedence, the loosest first.
var operators = [][]string{{"or"}, {"and"}, {"==", "!=", "<", "<=", ">", ">=", "in", "not"}, {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

const comparisonLevel = 2

func (p *parser) binary(level int) expression {
	if level == len(operators) {
		return p.filters(p.unary())
	}
	if level == comparisonLevel && p.accept("not") {
		defer p.nest()()
		operand := p.binary(level)
		return func(s *scope) any { return !isTrue(operand(s)) }
	}
	first := p.binary(level + 1)
	var symbols []string
	var rest []expression
	for p.sees(operators[level]...) {
		symbols = append(symbols, p.next().text)
		if symbols[len(symbols)-1] == "not" {
			p.expect("in")
		}
		rest = append(rest, p.binary(level+1))
	}
	if rest == nil {
		return first
	}
	return func(s *scope) any {
		left := first(s)
		for i, symbol := range symbols {
			s.step(1)
			switch {
			case level < comparisonLevel && isTrue(left) == (symbol == "or"):
				return left
			case level < comparisonLevel:
				left = rest[i](s)
			case level > comparisonLevel:
				left = s.arithmetic(symbol, left, rest[i](s))
			default: // a chain, as in Python
				right := rest[i](s)
				if holds := s.holds(symbol, left, right); !holds || i == len(symbols)-1 {
					return holds
				}
				left = right
			}
		}
		return left
	}
}

func (p *parser) unary() expression {
	if !p.sees("-", "+") {
		return p.postfix(p.primary())
	}
	defer p.nest()()
	sign, operand := p.next().text, p.unary()
	return func(s *scope) any { return s.arithmetic(sign, 0, operand(s)) }
}

var constants = map[string]any{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) primary() expression {
	var items []expression
	switch {
	case p.tokens[0].kind == literalToken:
		value := p.next().value
		for text, ok := value.(string); ok && p.tokens[0].kind == literalToken; value = text {
			more, _ := p.next().value.(string)
			text += more
		}
		return constant(value)
	case p.accept("("):
		if p.accept(")") {
			return listOf(nil, true)
		}
		inner := p.tuple()
		p.expect(")")
		return inner
	case p.accept("["):
		p.list("]", func() { items = append(items, p.expression()) })
		return listOf(items, false)
	case p.accept("{"):
		p.list("}", func() {
			key := p.expression()
			p.expect(":")
			items = append(items, key, p.expression())
		})
		return func(s *scope) any {
			s.allocate(64 * len(items))
			dict := new(Dict)
			for i := 0; i < len(items); i += 2 {
				dict.Set(s.text(items[i](s)), items[i+1](s))
			}
			return dict
		}
	}
	name := p.name()
	if value, ok := constants[name]; ok {
		return constant(value)
	}
	return counted(func(s *scope) any { return s.get(name) })
}

// postfix parses the fields, subscripts and calls that follow a value.
func (p *parser) postfix(e expression) expression {
	for {
		base := e
		switch {
		case p.accept("."):
			t := p.next()
			e = func(s *scope) any { return s.attribute(base(s), t) }
		case p.accept("["):
			e = p.subscript(base)
		case p.sees("("):
			arguments := p.arguments()
			e = func(s *scope) any {
				callee := base(s)
				f, ok := callee.(function)
				if !ok {
					fail("%s cannot be called", describe(callee))
				}
				return f(arguments(s))
			}
		default:
			return e
		}
		e = counted(e)
	}
}

func (p *parser) subscript(base expression) expression {
	var bounds []expression
	for more := true; more; more = len(bounds) < 3 && p.accept(":") {
		bound := constant(nil)
		if !p.sees(":", "]") {
			bound = p.expression()
		}
		bounds = append(bounds, bound)
	}
	p.expect("]")
	if len(bounds) == 1 {
		return func(s *scope) any { return s.index(base(s), bounds[0](s)) }
	}
	bounds = append(bounds, constant(nil))
	return func(s *scope) any { return s.slice(base(s), bounds[0](s), bounds[1](s), bounds[2](s)) }
}

// arguments parses a list in parentheses, if there is one.
func (p *parser) arguments() func(s *scope) call {
	var names []string
	var values []expression
	if p.accept("(") {
		p.list(")", func() {
			name := ""
			if len(p.tokens) > 1 && p.tokens[1].kind == symbolToken && p.tokens[1].text == "=" {
				name = p.name()
				p.next()
			} else if p.accept("**") {
				name = "**"
			}
			names, values = append(names, name), append(values, p.expression())
		})
	}
	return func(s *scope) call {
		c := call{budget: s.budget}
		for i, value := range values {
			switch names[i] {
			case "":
				c.positional = append(c.positional, value(s))
			case "**":
				c.named.update(as[*Dict](value(s)))
			default:
				c.named.Set(names[i], value(s))
			}
		}
		return c
	}
}

// filters parses the filters and tests that follow a value.
func (p *parser) filters(e expression) expression {
	for p.sees("|", "is") {
		base, isTest := e, p.next().text == "is"
		negated := isTest && p.accept("not")
		name, bare := p.name(), !p.sees("(")
		arguments := p.arguments()
		startsValue := p.tokens[0].kind == literalToken || p.sees("true", "false", "none", "True", "False", "None", "[")
		if isTest && bare && startsValue {
			only := p.unary()
			arguments = func(s *scope) call { return call{budget: s.budget, positional: []any{only(s)}} }
		}
		e = counted(func(s *scope) any {
			if isTest {
				return test(name, base(s), arguments(s)) != negated
			}
			return filter(name, base(s), arguments(s))
		})
	}
	return e
}
