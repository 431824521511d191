package jinja

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Parse reads JSON as Python does: keys keep their order, and 1.0 is not 1.
// Each string, keys too, passes through change.
func Parse(data []byte, change func(string) string) (any, error) {
	if !json.Valid(data) {
		return nil, fmt.Errorf("%.40s is not JSON", data)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return parseNext(decoder, change), nil
}

func parseNext(d *json.Decoder, change func(string) string) any {
	next, _ := d.Token() // the text is valid
	switch next := next.(type) {
	case json.Number:
		return number(next.String())
	case string:
		return change(next)
	case json.Delim:
		dict, list := new(Dict), new(List)
		for d.More() {
			if item := parseNext(d, change); next == '{' {
				dict.Set(item.(string), parseNext(d, change))
			} else {
				list.Items = append(list.Items, item)
			}
		}
		_, _ = d.Token() // the closing bracket
		if next == '{' {
			return dict
		}
		return list
	}
	return next
}

// Dump is Python's json.dumps, with characters left as they are.
func Dump(value any) (text string, err error) {
	defer catch(&err)
	return toJSON(value, call{budget: new(budget)}), nil
}

// toJSON is transformers' filter tojson.
func toJSON(value any, c call) string {
	p := printer{writer: writer{budget: c.budget}, isJSON: true, comma: ", ", colon: ": "}
	p.ascii, p.sorted = isTrue(c.argument(0, "ensure_ascii", nil)), isTrue(c.argument(3, "sort_keys", nil))
	if indent := c.argument(1, "indent", nil); indent != nil {
		p.multiline, p.comma, p.indent = true, ",", strings.Repeat(" ", min(max(as[int](indent), 0), 64))
	}
	if pair := c.argument(2, "separators", nil); pair != nil {
		p.comma, p.colon = as[string](c.index(pair, 0)), as[string](c.index(pair, 1))
	}
	p.value(value, 0)
	return p.text.String()
}

// A printer writes values as Python's json.dumps does, or else as its repr.
type printer struct {
	writer
	indent, comma, colon             string
	isJSON, multiline, ascii, sorted bool
}

func (p *printer) either(inJSON, inPython string) string {
	if p.isJSON {
		return inJSON
	}
	return inPython
}

func (p *printer) value(value any, level int) {
	p.enter()
	defer p.leave()
	switch value := value.(type) {
	case nil:
		p.write(p.either("null", "None"))
	case bool:
		p.write(p.either(strconv.FormatBool(value), capitalize(strconv.FormatBool(value))))
	case int:
		p.write(strconv.Itoa(value))
	case float64:
		p.write(formatFloat(value))
	case string:
		p.quote(value)
	case *List:
		brackets := "[]"
		if value.isTuple {
			brackets = p.either("[]", "()")
		}
		p.container(brackets, len(value.Items), level, func(i int) { p.value(value.Items[i], level+1) })
	case *Dict:
		keys := value.keys
		if p.sorted {
			keys = slices.Sorted(slices.Values(keys))
		}
		p.container("{}", len(keys), level, func(i int) {
			p.quote(keys[i])
			p.write(p.colon)
			p.value(value.values[keys[i]], level+1)
		})
	default:
		fail("%s cannot be written as data", describe(value))
	}
}

func (p *printer) container(brackets string, count, level int, item func(i int)) {
	newline := func(level int) {
		if p.multiline && count > 0 {
			p.write("\n" + strings.Repeat(p.indent, level))
		}
	}
	p.write(brackets[:1])
	for i := range count {
		if i > 0 {
			p.write(p.comma)
		}
		newline(level + 1)
		item(i)
	}
	newline(level)
	p.write(brackets[1:])
}

func formatFloat(x float64) string {
	if size := math.Abs(x); size >= 1e16 || size < 1e-4 && x != 0 {
		return strconv.FormatFloat(x, 'e', -1, 64)
	}
	text := strconv.FormatFloat(x, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func (p *printer) quote(s string) {
	p.step(len(s) / 2)
	mark := `"`
	if !p.isJSON && (!strings.Contains(s, "'") || strings.Contains(s, `"`)) {
		mark = "'"
	}
	special, letters := mark+"\\\n\r\t"+p.either("\b\f", ""), mark+`\nrtbf`
	p.write(mark)
	for _, char := range s {
		switch i := strings.IndexRune(special, char); {
		case i >= 0:
			p.write(`\` + letters[i:i+1])
		case !p.isJSON && !unicode.IsPrint(char) && char < 0x100:
			p.write(fmt.Sprintf(`\x%02x`, char))
		case char < ' ' || p.ascii && char > '~':
			for _, unit := range utf16.AppendRune(nil, char) {
				p.write(fmt.Sprintf(`\u%04x`, unit))
			}
		default:
			p.write(string(char))
		}
	}
	p.write(mark)
}
