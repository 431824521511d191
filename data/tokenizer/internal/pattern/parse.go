// Package pattern matches the regular expressions of tokenizer.json as Oniguruma does, in
// Ruby's syntax. Go's own lack look-ahead, and .NET's read anchors and classes otherwise.
package pattern

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"

	"github.com/scree-ml/scree/data/tokenizer/internal/charset"
)

const (
	maxPatternBytes = 1 << 16
	maxNesting      = 100
	unbounded       = -1
)

type flags struct{ ignoreCase, dotAll, extended bool }

// A parser reads a pattern into nodes. It panics with a syntaxError.
type parser struct {
	rest string
	flags
	groups, nesting int
	named           bool // some group has a name
	inBracket       bool
	highestReferred int
}

type syntaxError struct{ error }

func (p *parser) fail(format string, args ...any) {
	panic(syntaxError{fmt.Errorf(format, args...)})
}

func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// takeMatch consumes a match of an anchored expression, and returns its groups or nil.
func (p *parser) takeMatch(syntax *regexp.Regexp) []string {
	groups := syntax.FindStringSubmatch(p.rest)
	if groups != nil {
		p.rest = p.rest[len(groups[0]):]
	}
	return groups
}

func (p *parser) next() rune {
	if p.rest == "" {
		p.fail("it ends too soon")
	}
	char, size := utf8.DecodeRuneInString(p.rest)
	p.rest = p.rest[size:]
	return char
}

// nest bounds the recursion, until its result is called.
func (p *parser) nest() (leave func()) {
	if p.nesting++; p.nesting > maxNesting {
		p.fail("it nests more than %d deep", maxNesting)
	}
	return func() { p.nesting-- }
}

func (p *parser) alternatives() node {
	defer p.nest()()
	choices := alternatives{p.sequence()}
	for p.take("|") {
		choices = append(choices, p.sequence())
	}
	if len(choices) == 1 {
		return choices[0]
	}
	return choices
}

var (
	commentSyntax = regexp.MustCompile(`^\(\?#[^)]*\)`)
	spacingSyntax = regexp.MustCompile(`^(\s|#.*)`)
	optionsSyntax = regexp.MustCompile(`^\?([imx]*)(?:-([imx]*))?([:)])`)
	nameSyntax    = regexp.MustCompile(`^\?(<\w+>|'\w+')`)
	countSyntax   = regexp.MustCompile(`^\{(?:(\d+)(,?)(\d*)|(,)(\d+))\}`)
)

func (p *parser) skipComments() {
	for p.takeMatch(commentSyntax) != nil || p.extended && p.takeMatch(spacingSyntax) != nil {
		continue
	}
}

func (p *parser) sequence() (items sequence) {
	for p.skipComments(); p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')'; p.skipComments() {
		items = append(items, p.repeated(p.atom()))
	}
	return items
}

// repeated applies the quantifiers that follow an item. After a count, + is a
// quantifier of its own, and so is ? after an exact one.
func (p *parser) repeated(item node) node {
	p.skipComments()
	r, counted := repeat{body: item, most: unbounded}, false
	switch {
	case p.take("?"):
		r.most = 1
	case p.take("+"):
		r.least = 1
	case p.take("*"):
	default:
		count := p.takeMatch(countSyntax)
		if count == nil {
			return item
		}
		counted = true
		r.least, r.most = p.count(count[1], 0), p.count(count[3]+count[5], unbounded)
		if count[2]+count[4] == "" {
			r.most = r.least
			defer p.nest()()
			return p.repeated(r)
		}
		if r.most != unbounded && r.most < r.least {
			p.fail("the count %s is not supported", count[0])
		}
	}
	defer p.nest()()
	if !counted && p.take("+") {
		return p.repeated(atomic{r})
	}
	r.lazy = p.take("?")
	return p.repeated(r)
}

func (p *parser) count(digits string, absent int) int {
	const most = 100_000
	if digits == "" {
		return absent
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n > most {
		p.fail("the count %s is more than %d", digits, most)
	}
	return n
}

func (p *parser) atom() node {
	switch char := p.next(); char {
	case '(':
		return p.group()
	case '[':
		return class{p.bracket()}
	case '.':
		if p.dotAll {
			return class{charset.Of().Not()}
		}
		return class{charset.Chars("\n").Not()}
	case '^', '$':
		return anchors[char]
	case '*', '+', '?':
		p.fail("%c has nothing to repeat", char)
		return nil
	case '\\':
		return p.escape()
	default:
		return p.literal(char)
	}
}

func (p *parser) literal(char rune) node {
	set := charset.Of(charset.Range{First: char, Last: char})
	if !p.ignoreCase {
		return class{set}
	}
	// Oniguruma also lets one character match several, such as ß and ss.
	following, _ := utf8.DecodeRuneInString(p.rest)
	pair := string(unicode.ToLower(char)) + string(unicode.ToLower(following))
	if slices.Contains([]string{"ss", "st", "ff", "fi", "fl"}, pair) || utf8.RuneCountInString(cases.Fold().String(string(char))) > 1 {
		p.fail("ignoring the case of %q is not supported, since a ligature or ß could match", pair)
	}
	return class{set.Folded()}
}

func (p *parser) escape() node {
	if set := p.classEscape(); set != nil {
		return class{set}
	}
	switch char, _ := utf8.DecodeRuneInString(p.rest); {
	case strings.ContainsRune("AzZbB", char):
		return anchors[p.next()]
	case p.take("R"):
		return atomic{alternatives{sequence{class{charset.Chars("\r")}, class{charset.Chars("\n")}}, class{charset.Chars("\n\v\f\r\u0085\u2028\u2029")}}}
	case char >= '1' && char <= '9' && !p.ignoreCase && (len(p.rest) == 1 || !unicode.IsDigit(rune(p.rest[1]))):
		p.highestReferred = max(p.highestReferred, int(char-'0'))
		return reference(p.next() - '1')
	}
	return p.literal(p.charEscape())
}

func (p *parser) group() node {
	outer := p.flags
	body := func() node {
		inner := p.alternatives()
		if !p.take(")") {
			p.fail("a group is not closed")
		}
		p.flags = outer
		return inner
	}
	switch {
	case p.take("?="):
		return lookAround{body: body()}
	case p.take("?!"):
		return lookAround{body: body(), negative: true}
	case p.take("?<="):
		return lookAround{body: body(), behind: true}
	case p.take("?<!"):
		return lookAround{body: body(), behind: true, negative: true}
	case p.take("?>"):
		return atomic{body()}
	case p.takeMatch(nameSyntax) != nil:
		p.named = true
		return body()
	case !strings.HasPrefix(p.rest, "?"):
		index := p.groups
		p.groups++
		return capture{body(), index}
	}
	options := p.takeMatch(optionsSyntax)
	if options == nil {
		p.fail("the group (%.4s is not supported", p.rest)
	}
	for letter, flag := range map[string]*bool{"i": &p.ignoreCase, "m": &p.dotAll, "x": &p.extended} {
		*flag = (*flag || strings.Contains(options[1], letter)) && !strings.Contains(options[2], letter)
	}
	if options[3] == ")" { // they hold to the end of the enclosing group
		return p.alternatives()
	}
	return body()
}
