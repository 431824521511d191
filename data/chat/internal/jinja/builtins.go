package jinja

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ncruces/go-strftime"
)

// A call holds the arguments of a function, a method, a filter or a test.
type call struct {
	*budget
	positional []any
	named      Dict
}

func (c call) argument(place int, name string, fallback any) any {
	if place < len(c.positional) {
		return c.positional[place]
	}
	return c.named.getOr(name, fallback)
}

// after returns the call without its first arguments.
func (c call) after(count int) call {
	c.positional = c.positional[min(count, len(c.positional)):]
	return c
}

var functions = map[string]function{
	"raise_exception": func(c call) any {
		fail("%.500s", c.text(c.argument(0, "message", "")))
		return nil
	},
	"strftime_now": func(c call) any { return Clock(time.Now()).(function)(c) },
	"dict":         func(c call) any { return c.mapping(false) },
	"namespace":    func(c call) any { return c.mapping(true) },
	"range": func(c call) any {
		const maxRange = 100_000 // as in Jinja's sandbox
		start, stop, step := 0, as[int](c.argument(0, "", nil)), as[int](c.argument(2, "", 1))
		if len(c.positional) > 1 {
			start, stop = stop, as[int](c.positional[1])
		}
		var numbers []int
		for n := start; step >= 0 && n < stop || step < 0 && n > stop; n += step {
			if len(numbers) == maxRange {
				fail("a range is too long")
			}
			numbers = append(numbers, n)
		}
		return listFrom(c.budget, numbers, same)
	},
}

// Clock returns the function strftime_now for a time that stands still.
func Clock(now time.Time) any {
	return function(func(c call) any {
		format := as[string](c.argument(0, "format", nil))
		c.allocate(16 * len(format))
		return strftime.Format(format, now)
	})
}

func (c call) mapping(isNamespace bool) *Dict {
	first, made := as[*Dict](c.argument(0, "", new(Dict))), &Dict{isNamespace: isNamespace}
	c.allocate(128 + 64*(len(first.keys)+len(c.named.keys)))
	made.update(first)
	made.update(&c.named)
	return made
}

func (b *budget) pairs(d *Dict) *List {
	b.allocate(64 * len(d.keys))
	return listFrom(b, d.keys, func(key string) any { return &List{[]any{key, d.values[key]}, true} })
}

// method returns nil if the value has none of that name.
func method(value any, name string) function {
	switch value := value.(type) {
	case string:
		if m := stringMethods[name]; m != nil {
			return func(c call) any {
				c.scan(value)
				return m(value, c)
			}
		}
	case *Dict:
		if m := dictMethods[name]; m != nil && !value.isNamespace {
			return func(c call) any { return m(value, c) }
		}
	}
	return nil
}

var dictMethods = map[string]func(*Dict, call) any{
	"get":    func(d *Dict, c call) any { return d.getOr(c.text(c.argument(0, "", nil)), c.argument(1, "", nil)) },
	"items":  func(d *Dict, c call) any { return c.pairs(d) },
	"keys":   func(d *Dict, c call) any { return listFrom(c.budget, d.keys, same) },
	"values": func(d *Dict, c call) any { return listFrom(c.budget, d.keys, d.Get) },
}

var stringMethods = map[string]func(string, call) any{
	"strip":      trimmer(strings.TrimFunc),
	"lstrip":     trimmer(strings.TrimLeftFunc),
	"rstrip":     trimmer(strings.TrimRightFunc),
	"startswith": matcher(strings.HasPrefix),
	"endswith":   matcher(strings.HasSuffix),
	"lower":      converter(strings.ToLower),
	"upper":      converter(strings.ToUpper),
	"capitalize": converter(capitalize),
	"title":      converter(title),
	"count":      func(s string, c call) any { return strings.Count(s, as[string](c.argument(0, "", nil))) },
	"join":       func(s string, c call) any { return c.join(c.items(c.argument(0, "", nil)), s) },
	"find": func(s string, c call) any {
		at := strings.Index(s, as[string](c.argument(0, "", nil)))
		return min(at, utf8.RuneCountInString(s[:max(at, 0)]))
	},
	"replace": func(s string, c call) any {
		old, with := c.text(c.argument(0, "old", nil)), c.text(c.argument(1, "new", nil))
		c.allocate(len(s) + strings.Count(s, old)*len(with))
		return strings.Replace(s, old, with, as[int](c.argument(2, "count", -1)))
	},
	"split": func(s string, c call) any {
		separator, most := c.argument(0, "sep", nil), as[int](c.argument(1, "maxsplit", -1))
		if separator == nil {
			c.allocate(8 * len(s))
			return listFrom(c.budget, strings.FieldsFunc(s, isSpace), same)
		}
		count := strings.Count(s, as[string](separator))
		c.allocate(16 * count)
		if most >= 0 {
			count = min(count, most)
		}
		return listFrom(c.budget, strings.SplitN(s, as[string](separator), count+1), same)
	},
}

// isSpace is Python's, which includes four separators.
func isSpace(char rune) bool { return unicode.IsSpace(char) || char >= 0x1c && char <= 0x1f }

func trimmer(trim func(string, func(rune) bool) string) func(string, call) any {
	return func(s string, c call) any {
		chars, given := c.argument(0, "chars", nil).(string)
		if !given {
			return trim(s, isSpace)
		}
		return trim(s, func(char rune) bool {
			c.scan(chars)
			return strings.ContainsRune(chars, char)
		})
	}
}

func matcher(matches func(s, part string) bool) func(string, call) any {
	return func(s string, c call) any {
		parts := []any{c.argument(0, "", nil)}
		if list, ok := parts[0].(*List); ok {
			parts = list.Items
		}
		return slices.ContainsFunc(parts, func(part any) bool {
			c.scan(as[string](part))
			return matches(s, as[string](part))
		})
	}
}

func converter(convert func(string) string) func(string, call) any {
	return func(s string, c call) any {
		c.allocate(len(s))
		return convert(s)
	}
}

func capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return strings.ToUpper(s[:size]) + strings.ToLower(s[size:])
}

func title(s string) string {
	inWord := false
	return strings.Map(func(char rune) rune {
		wasInWord := inWord
		inWord = unicode.IsLetter(char)
		if wasInWord {
			return unicode.ToLower(char)
		}
		return unicode.ToTitle(char)
	}, s)
}

func (b *budget) join(items []any, separator string) string {
	w := writer{budget: b}
	b.step(len(items))
	for i, item := range items {
		if i > 0 {
			w.write(separator)
		}
		w.write(b.text(item))
	}
	return w.text.String()
}

func filter(name string, value any, c call) any {
	c.enter()
	defer c.leave()
	switch name {
	case "trim":
		return method(c.text(value), "strip")(c)
	case "lower", "upper", "capitalize", "title", "replace":
		return method(c.text(value), name)(c)
	case "string", "safe":
		return c.text(value)
	case "tojson":
		return toJSON(value, c)
	case "default", "d":
		if is[undefined](value) || isTrue(c.argument(1, "boolean", nil)) && !isTrue(value) {
			return c.argument(0, "default_value", "")
		}
		return value
	case "int", "float":
		x, ok := numeric(value)
		if text, isText := value.(string); isText {
			c.scan(text)
			parsed, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			x, ok = parsed, err == nil
		}
		if !ok {
			return c.argument(0, "default", map[string]any{"int": 0, "float": 0.0}[name])
		} else if name == "int" {
			return int(x)
		}
		return x
	case "length", "count":
		if text, ok := value.(string); ok {
			c.scan(text)
			return utf8.RuneCountInString(text)
		}
		return len(c.items(value))
	case "items", "dictsort":
		if is[undefined](value) {
			return new(List)
		}
		pairs := c.pairs(as[*Dict](value))
		if name == "dictsort" {
			c.sort(pairs.Items, 0, isTrue(c.argument(0, "case_sensitive", nil)))
		}
		return pairs
	}
	return listFilter(name, c.items(value), c)
}

// sortKey returns an item's attribute or, if that is nil, the item.
func (b *budget) sortKey(item, attribute any, caseSensitive bool) any {
	if attribute != nil {
		item = b.path(item, attribute)
	}
	if text, ok := item.(string); ok && !caseSensitive {
		b.scan(text)
		return strings.ToLower(text)
	}
	return item
}

func (b *budget) sort(items []any, attribute any, caseSensitive bool) {
	slices.SortStableFunc(items, func(x, y any) int {
		b.step(1)
		return b.compare(b.sortKey(x, attribute, caseSensitive), b.sortKey(y, attribute, caseSensitive))
	})
}

// path follows an attribute such as function.name.
func (b *budget) path(item, attribute any) any {
	names, isText := attribute.(string)
	if !isText {
		return b.index(item, attribute)
	}
	for name := range strings.SplitSeq(names, ".") {
		item = b.index(item, name)
	}
	return item
}

func listFilter(name string, items []any, c call) any {
	list, attribute := listFrom(c.budget, items, same), c.named.Get("attribute")
	caseSensitive := isTrue(c.named.Get("case_sensitive"))
	switch name {
	case "list":
	case "first":
		return c.index(list, 0)
	case "last":
		return c.index(list, -1)
	case "reverse":
		slices.Reverse(list.Items)
	case "join":
		values := listFrom(c.budget, items, func(item any) any { return c.sortKey(item, attribute, true) })
		return c.join(values.Items, c.text(c.argument(0, "d", "")))
	case "sort":
		c.sort(list.Items, attribute, caseSensitive)
		if isTrue(c.argument(0, "reverse", nil)) {
			slices.Reverse(list.Items)
		}
	case "unique":
		var seen Dict
		list.Items = c.keep(items, func(item any) bool {
			key := c.text(c.sortKey(item, attribute, caseSensitive))
			isNew := !c.contains(&seen, key)
			seen.Set(key, nil)
			return isNew
		})
	case "map":
		return listFrom(c.budget, items, func(item any) any {
			if attribute != nil {
				return c.path(item, attribute)
			}
			return filter(as[string](c.argument(0, "", nil)), item, c.after(1))
		})
	case "select", "reject", "selectattr", "rejectattr":
		if strings.HasSuffix(name, "attr") {
			attribute, c = c.argument(0, "", nil), c.after(1)
		}
		list.Items = c.keep(items, func(item any) bool {
			item = c.sortKey(item, attribute, true)
			passes := isTrue(item)
			if len(c.positional) > 0 {
				passes = test(as[string](c.positional[0]), item, c.after(1))
			}
			return passes == (name[0] == 's')
		})
	default:
		fail("the filter %q is not supported", name)
	}
	return list
}

// comparisons are the tests that stand for operators.
var comparisons = map[string]string{
	"eq": "==", "equalto": "==", "==": "==", "ne": "!=", "!=": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "in": "in",
}

func test(name string, value any, c call) bool {
	switch name {
	case "defined", "undefined":
		return is[undefined](value) == (name == "undefined")
	case "none":
		return value == nil
	case "true", "false":
		return is[bool](value) && isTrue(value) == (name == "true")
	case "boolean":
		return is[bool](value)
	case "integer":
		return is[int](value)
	case "float":
		return is[float64](value)
	case "number":
		_, ok := numeric(value)
		return ok
	case "odd", "even":
		return (as[int](value)%2 == 0) == (name == "even")
	case "string":
		return is[string](value)
	case "mapping":
		return is[*Dict](value)
	case "iterable", "sequence":
		return is[string](value) || is[*List](value) || is[*Dict](value) || is[undefined](value)
	case "sameas":
		other := c.argument(0, "", nil)
		return is[bool](value) == is[bool](other) && c.equal(value, other)
	}
	if comparisons[name] == "" {
		fail("the test %q is not supported", name)
	}
	return c.holds(comparisons[name], value, c.argument(0, "", nil))
}
