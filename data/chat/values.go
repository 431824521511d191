package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/ardanlabs/jinja"
)

// valueOf reads JSON as Python does: keys keep their order, and 1.0 is not 1.
func valueOf(data json.RawMessage) (jinja.Value, error) {
	if !json.Valid(data) {
		return jinja.None(), fmt.Errorf("%.40s is not JSON", data)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return nextValue(decoder), nil
}

func nextValue(d *json.Decoder) jinja.Value {
	token, _ := d.Token() // the text is valid
	switch token := token.(type) {
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return jinja.NewInt(n)
		}
		x, _ := token.Float64() // what is too large is infinite
		return jinja.NewFloat(x)
	case json.Delim:
		dict, list := jinja.NewDict(), []jinja.Value(nil)
		for d.More() {
			if item := nextValue(d); token == '{' {
				dict.AsDict().Set(item.AsString(), nextValue(d))
			} else {
				list = append(list, item)
			}
		}
		if _, _ = d.Token(); token == '{' {
			return dict
		}
		return jinja.NewList(list)
	}
	return jinja.FromGoValue(token)
}

func (m Message) value() (jinja.Value, error) {
	v := jinja.NewDict()
	v.AsDict().Set("role", jinja.NewString(m.Role))
	v.AsDict().Set("content", jinja.NewString(m.Content))
	for _, key := range slices.Sorted(maps.Keys(m.Fields)) {
		field, err := valueOf(m.Fields[key])
		if err != nil {
			return v, fmt.Errorf("%s: %w", key, err)
		}
		v.AsDict().Set(key, field)
	}
	return v, nil
}

// A dumper is Python's json.dumps, which is transformers' tojson filter. The library's
// own sorts the keys when it indents, and so gives other ids for a tool's schema.
type dumper struct {
	strings.Builder
	indent, comma, colon string
	multiline, ascii     bool
	sorted               bool
}

func toJSON(args []jinja.Value, options map[string]jinja.Value) (jinja.Value, error) {
	d := dumper{comma: ", ", colon: ": ", ascii: options["ensure_ascii"].IsTruthy(), sorted: options["sort_keys"].IsTruthy()}
	if indent := options["indent"]; indent.IsInt() {
		d.multiline, d.comma, d.indent = true, ",", strings.Repeat(" ", int(min(max(indent.AsInt(), 0), 64)))
	}
	if pair := options["separators"]; pair.IsList() {
		d.comma, d.colon = pair.AsList().Get(0).AsString(), pair.AsList().Get(1).AsString()
	}
	err := d.value(args[0], 0)
	return jinja.NewString(d.String()), err
}

func (d *dumper) value(v jinja.Value, depth int) error {
	const maxDepth = 200
	switch {
	case depth > maxDepth || v.IsUndefined() || v.IsCallable():
		return errors.New("tojson is given something that is undefined, or no data")
	case v.IsString():
		d.quote(v.AsString())
	case v.IsNone():
		d.WriteString("null")
	case v.IsFloat():
		d.float(v.AsFloat())
	case v.IsList():
		return d.container("[]", nil, v.AsList().Items, depth)
	case v.IsDict():
		keys, items := v.AsDict().OrderedKeys(), []jinja.Value(nil)
		if d.sorted {
			keys = slices.Sorted(slices.Values(keys))
		}
		for _, key := range keys {
			items = append(items, v.AsDict().Data[key])
		}
		return d.container("{}", keys, items, depth)
	default:
		d.WriteString(strings.ToLower(v.String()))
	}
	return nil
}

func (d *dumper) container(brackets string, keys []string, items []jinja.Value, depth int) error {
	newline := func(depth int) {
		if d.multiline && len(items) > 0 {
			d.WriteString("\n" + strings.Repeat(d.indent, depth))
		}
	}
	d.WriteByte(brackets[0])
	for i, item := range items {
		if i > 0 {
			d.WriteString(d.comma)
		}
		if newline(depth + 1); keys != nil {
			d.quote(keys[i])
			d.WriteString(d.colon)
		}
		if err := d.value(item, depth+1); err != nil {
			return err
		}
	}
	newline(depth)
	d.WriteByte(brackets[1])
	return nil
}

func (d *dumper) float(x float64) {
	text := strconv.FormatFloat(x, 'f', -1, 64)
	if size := math.Abs(x); size >= 1e16 || size < 1e-4 && x != 0 {
		text = strconv.FormatFloat(x, 'e', -1, 64)
	} else if !strings.Contains(text, ".") {
		text += ".0"
	}
	d.WriteString(text)
}

func (d *dumper) quote(s string) {
	d.WriteByte('"')
	for _, char := range s {
		switch i := strings.IndexRune("\"\\\n\r\t\b\f", char); {
		case i >= 0:
			d.WriteString(`\` + `"\nrtbf`[i:i+1])
		case char < ' ' || d.ascii && char > '~':
			for _, unit := range utf16.AppendRune(nil, char) {
				_, _ = fmt.Fprintf(d, `\u%04x`, unit) // it only fills a buffer
			}
		default:
			d.WriteRune(char)
		}
	}
	d.WriteByte('"')
}
