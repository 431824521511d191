package pattern

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/scree-ml/scree/data/tokenizer/internal/charset"
)

var (
	posixSyntax    = regexp.MustCompile(`^\[:(\^?)([a-z]+):\]`)
	propertySyntax = regexp.MustCompile(`^([pP])\{(\^?)([^}]*)\}`)
	codeSyntax     = regexp.MustCompile(`^(?:x\{([[:xdigit:]]{1,8})\}|x([0-7][[:xdigit:]])|u([[:xdigit:]]{4})|(0[0-7]{0,2}))`)
)

// bracket reads a class after its [.
func (p *parser) bracket() *charset.Set {
	defer p.nest()()
	defer func(outer bool) { p.inBracket = outer }(p.inBracket)
	p.inBracket = true
	negated := p.take("^")
	all, set := charset.Of().Not(), charset.Of()
	for first := true; first || !p.take("]"); first = false {
		if p.take("&&") {
			all, set = all.And(set), charset.Of()
		} else {
			set = set.Or(p.member())
		}
	}
	set = all.And(set)
	if p.ignoreCase {
		set = set.Folded()
	}
	return complementIf(negated, set)
}

// member reads a character, a range or an inner class.
func (p *parser) member() *charset.Set {
	if posix := p.takeMatch(posixSyntax); posix != nil {
		if posix[2] == "punct" { // as a property, it has no symbols
			return complementIf(posix[1] != "", p.property("p").Or(p.property("s")))
		}
		return complementIf(posix[1] != "", p.property(posix[2]))
	}
	if p.take("[") {
		return p.bracket()
	}
	first := p.next()
	if first == '\\' {
		if set := p.classEscape(); set != nil {
			return set
		}
		first = p.charEscape()
	}
	last := first
	if !strings.HasPrefix(p.rest, "-]") && !strings.HasPrefix(p.rest, "-&&") && p.take("-") {
		if last = p.next(); last == '\\' {
			last = p.charEscape()
		}
	}
	if last < first {
		p.fail("the range %c-%c is empty", first, last)
	}
	return charset.Of(charset.Range{First: first, Last: last})
}

func complementIf(negated bool, set *charset.Set) *charset.Set {
	if negated {
		return set.Not()
	}
	return set
}

// classEscape reads what follows a backslash if that is a class, and otherwise returns nil.
func (p *parser) classEscape() *charset.Set {
	if property := p.takeMatch(propertySyntax); property != nil {
		return complementIf((property[1] == "P") != (property[2] == "^"), p.property(property[3]))
	}
	for letter, name := range map[string]string{"d": "digit", "s": "space", "w": "word", "h": "xdigit"} {
		if negated := p.take(strings.ToUpper(letter)); negated || p.take(letter) {
			return complementIf(negated, p.property(name))
		}
	}
	return nil
}

var aliases = map[string]string{
	"digit": "nd", "punct": "p", "cntrl": "cc", "alphabetic": "alpha", "whitespace": "space", "uppercase": "upper", "lowercase": "lower",
}

// property returns a general category, a POSIX class or a script.
func (p *parser) property(name string) *charset.Set {
	canonical := func(name string) string {
		return strings.ToLower(strings.NewReplacer(" ", "", "_", "", "-", "").Replace(name))
	}
	key := cmp.Or(aliases[canonical(name)], canonical(name))
	for long, short := range unicode.CategoryAliases {
		if canonical(long) == key {
			key = strings.ToLower(short)
		}
	}
	switch key {
	case "word":
		if !p.inBracket {
			key = "bare-word" // which also has Latin-1's fractions and superscripts
		}
	case "xdigit":
		return charset.Chars("0123456789abcdefABCDEF")
	case "ascii":
		return charset.Of(charset.Range{Last: unicode.MaxASCII})
	}
	if set := charset.Named(key); set != nil {
		return set
	}
	for script, table := range unicode.Scripts {
		if canonical(script) == key {
			return charset.FromTable(table)
		}
	}
	p.fail("the class %q is not supported", name)
	return nil
}

// charEscape reads what follows a backslash as one character.
func (p *parser) charEscape() rune {
	if code := p.takeMatch(codeSyntax); code != nil {
		n, _ := strconv.ParseInt(code[1]+code[2]+code[3], 16, 64) // the syntax has checked the digits
		if code[4] != "" {
			n, _ = strconv.ParseInt(code[4], 8, 64)
		}
		if n > unicode.MaxRune {
			p.fail(`\%s is no character`, code[0])
		}
		return rune(n)
	}
	char := p.next()
	if i := strings.IndexRune("tnvfraeb", char); i >= 0 {
		return rune("\t\n\v\f\r\a\x1b\b"[i])
	}
	if char <= unicode.MaxASCII && (unicode.IsLetter(char) || unicode.IsDigit(char)) {
		p.fail(`\%c is not supported`, char)
	}
	return char
}
