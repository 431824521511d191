package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

type tokenKind int

const (
	endToken     tokenKind = iota
	textToken              // outside any tag
	symbolToken            // a name, an operator, or the delimiter of a tag
	literalToken           // a string or a number
)

type token struct {
	kind  tokenKind
	text  string
	value any // of a literal
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	lexeme   = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[A-Za-z_]\w*|[=!<>]=|//|\*\*|[-+*/%~<>=|.,:()\[\]{}])`)
	escape   = regexp.MustCompile(`(?s)\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|.)`)
)

// scan cuts a template into tokens, and drops the white space that its tags remove.
func scan(source string) (tokens []token) {
	for rest := source; ; {
		at := tagStart.FindStringIndex(rest)
		if at == nil {
			return append(tokens, token{kind: textToken, text: rest}, token{})
		}
		text, opener, sign := rest[:at[0]], rest[at[0]:at[0]+2], rest[at[0]+2:at[1]]
		indented := strings.TrimRight(text, " \t")
		before := source[:len(source)-len(rest)+len(indented)]
		if sign == "-" {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		} else if sign == "" && opener != "{{" && (before == "" || strings.HasSuffix(before, "\n")) {
			text = indented
		}
		tokens, rest = append(tokens, token{kind: textToken, text: text}), rest[at[1]:]

		if opener == "{#" {
			comment, after, closed := strings.Cut(rest, "#}")
			if !closed {
				fail("a comment is not closed")
			}
			sign, rest = comment[max(len(comment)-1, 0):], after
		} else {
			tokens, sign, rest = scanTag(append(tokens, token{kind: symbolToken, text: opener}), rest, opener)
		}
		if sign == "-" {
			rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		} else if sign != "+" && opener != "{{" {
			rest = strings.TrimPrefix(rest, "\n")
		}
	}
}

// scanTag adds the tokens of a tag. It also returns the sign before its end, and the text after that.
func scanTag(tokens []token, rest, opener string) (_ []token, sign, after string) {
	closer, braces := map[string]string{"{{": "}}", "{%": "%}"}[opener], 0
	for {
		rest = strings.TrimLeftFunc(rest, unicode.IsSpace)
		for _, sign := range []string{"", "-", "+"} {
			if after, closed := strings.CutPrefix(rest, sign+closer); closed && braces == 0 {
				return append(tokens, token{kind: symbolToken, text: closer}), sign, after
			}
		}
		text := lexeme.FindString(rest)
		next := token{kind: literalToken, text: text}
		switch {
		case text == "":
			fail("a tag is not closed, or cannot be read, at %.30q", rest)
		case text[0] == '"' || text[0] == '\'':
			next.value = escape.ReplaceAllStringFunc(text[1:len(text)-1], unescape)
		case unicode.IsDigit(rune(text[0])):
			next.value = number(text)
		default:
			next.kind = symbolToken
			braces += strings.Count(text, "{") - strings.Count(text, "}")
		}
		tokens, rest = append(tokens, next), rest[len(text):]
	}
}

func unescape(sequence string) string {
	switch sequence[1] {
	case '\n':
		return ""
	case '"', '\'':
		return sequence[1:]
	}
	if char, _, _, err := strconv.UnquoteChar(sequence, 0); err == nil {
		return string(char)
	}
	return sequence
}

func number(text string) any {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	x, _ := strconv.ParseFloat(text, 64) // what is too large is infinite
	return x
}
