package jinja

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A value is nil, a bool, an int, a float64, a string, or one of the types below.
type (
	// A List is Python's list or tuple.
	List struct {
		Items   []any
		isTuple bool
	}
	// A Dict keeps its keys in order.
	Dict struct {
		keys        []string
		values      map[string]any
		isNamespace bool
	}
	// An undefined value holds the name that was looked up.
	undefined string
	function  func(call) any
)

// Set gives a key its value.
func (d *Dict) Set(key string, value any) {
	if d.values == nil {
		d.values = make(map[string]any)
	}
	if _, known := d.values[key]; !known {
		d.keys = append(d.keys, key)
	}
	d.values[key] = value
}

func (d *Dict) update(other *Dict) {
	for _, key := range other.keys {
		d.Set(key, other.values[key])
	}
}

// Get returns the value of a key, or nil.
func (d *Dict) Get(key string) any { return d.values[key] }

func (d *Dict) getOr(key string, fallback any) any {
	if value, ok := d.values[key]; ok {
		return value
	}
	return fallback
}

func (b *budget) newList(length int) *List {
	b.step(length)
	b.allocate(32 + 16*length)
	return &List{Items: make([]any, length)}
}

// listFrom makes a list of what f gives for each item.
func listFrom[T any](b *budget, items []T, f func(T) any) *List {
	list := b.newList(len(items))
	for i, item := range items {
		list.Items[i] = f(item)
	}
	return list
}

func same[T any](item T) any { return item }

func (b *budget) keep(items []any, wanted func(any) bool) []any {
	return slices.DeleteFunc(listFrom(b, items, same).Items, func(item any) bool { return !wanted(item) })
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

// as fails unless the value has that type.
func as[T any](value any) T {
	typed, ok := value.(T)
	if !ok {
		fail("%s is used where %s is needed", describe(value), describe(typed))
	}
	return typed
}

func describe(value any) string {
	switch value := value.(type) {
	case undefined:
		return string(value) + ", which is undefined,"
	case nil:
		return "None"
	case string:
		return "a string"
	case *List:
		return "a list"
	case *Dict:
		return "a mapping"
	case function, turn:
		return "a function"
	}
	return "a number"
}

func isTrue(value any) bool {
	switch value := value.(type) {
	case nil, undefined:
		return false
	case string:
		return value != ""
	case *List:
		return len(value.Items) > 0
	case *Dict:
		return len(value.keys) > 0 || value.isNamespace
	}
	x, isNumber := numeric(value)
	return x != 0 || !isNumber
}

func numeric(value any) (x float64, ok bool) {
	switch value := value.(type) {
	case bool:
		if value {
			x = 1
		}
		return x, true
	case int:
		return float64(value), true
	case float64:
		return value, true
	}
	return 0, false
}

// items returns what a loop over a value takes. It must not be changed.
func (b *budget) items(value any) []any {
	switch value := value.(type) {
	case undefined:
		return nil
	case *Dict:
		return listFrom(b, value.keys, same).Items
	case string:
		b.allocate(16 * len(value))
		return listFrom(b, strings.Split(value, ""), same).Items
	}
	return as[*List](value).Items
}

// attribute is value.name, which prefers a method to a key, as Jinja does.
func (b *budget) attribute(value any, name token) any {
	if name.kind == literalToken {
		return b.index(value, name.value)
	}
	if m := method(value, name.text); m != nil {
		return m
	}
	return b.index(value, name.text)
}

func (b *budget) index(value, key any) any {
	name, isName := key.(string)
	b.scan(name)
	switch value := value.(type) {
	case undefined:
		fail("%s is undefined", string(value))
	case turn:
		return value.field(name)
	case *Dict:
		return value.getOr(b.text(key), undefined(name))
	case *List, string:
		if i, ok := key.(int); ok && !isName {
			if items := b.items(value); i >= -len(items) && i < len(items) {
				return items[(i+len(items))%len(items)]
			}
		}
	}
	return undefined(cmp.Or(name, "an item"))
}

func (b *budget) slice(value, start, stop, stride any) any {
	if text, ok := value.(string); ok {
		b.scan(text)
		b.allocate(4 * len(text))
		return string(pick([]rune(text), start, stop, stride))
	}
	list := as[*List](value)
	b.newList(len(list.Items))
	return &List{pick(list.Items, start, stop, stride), list.isTuple}
}

// pick is Python's items[start:stop:stride].
func pick[T any](items []T, start, stop, stride any) (picked []T) {
	step, n := 1, len(items)
	if stride != nil {
		step = min(max(as[int](stride), -n-1), n+1)
	}
	lowest, highest, first, end := 0, n, 0, n
	if step == 0 {
		fail("a slice's step is 0")
	} else if step < 0 {
		lowest, highest, first, end = -1, n-1, n-1, -1
	}
	bound := func(given any, fallback int) int {
		if given == nil {
			return fallback
		}
		i := as[int](given)
		if i < 0 {
			i += n
		}
		return min(max(i, lowest), highest)
	}
	for i, end := bound(start, first), bound(stop, end); (end-i)*step > 0; i += step {
		picked = append(picked, items[i])
	}
	return picked
}

func (b *budget) equal(x, y any) bool {
	b.enter()
	defer b.leave()
	switch x := x.(type) {
	case nil:
		return y == nil
	case undefined:
		return is[undefined](y)
	case string:
		other, ok := y.(string)
		b.scan(x[:min(len(x), len(other))])
		return ok && x == other
	case *List:
		other, ok := y.(*List)
		return ok && (x == other || slices.EqualFunc(x.Items, other.Items, b.equal))
	case *Dict:
		other, ok := y.(*Dict)
		differs := func(key string) bool { return !b.equal(x.values[key], other.getOr(key, undefined(key))) }
		return ok && (x == other || len(x.keys) == len(other.keys) && !slices.ContainsFunc(x.keys, differs))
	}
	left, leftOK := numeric(x)
	right, rightOK := numeric(y)
	return leftOK && rightOK && left == right
}

func (b *budget) compare(x, y any) int {
	left, leftOK := numeric(x)
	if right, rightOK := numeric(y); leftOK && rightOK {
		return cmp.Compare(left, right)
	}
	b.scan(as[string](x))
	return strings.Compare(as[string](x), as[string](y))
}

func (b *budget) holds(operator string, x, y any) bool {
	switch operator {
	case "==", "!=":
		return b.equal(x, y) == (operator == "==")
	case "in", "not":
		return b.contains(y, x) == (operator == "in")
	}
	order := b.compare(x, y)
	return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2
}

func (b *budget) contains(container, item any) bool {
	switch container := container.(type) {
	case string:
		b.scan(container)
		return strings.Contains(container, as[string](item))
	case *Dict:
		return !is[undefined](b.index(container, item))
	}
	return slices.ContainsFunc(b.items(container), func(other any) bool { return b.equal(item, other) })
}

func (b *budget) arithmetic(operator string, x, y any) any {
	left, leftOK := numeric(x)
	right, rightOK := numeric(y)
	switch {
	case operator == "~" || operator == "+" && is[string](x) && is[string](y):
		first, second := b.text(x), b.text(y)
		b.allocate(len(first) + len(second))
		return first + second
	case operator == "+" && is[*List](x):
		first, second := b.items(x), as[*List](y).Items
		joined := b.newList(len(first) + len(second))
		copy(joined.Items[copy(joined.Items, first):], second)
		return joined
	case operator == "*" && is[string](x):
		count := min(max(as[int](y), 0), maxText+1)
		b.allocate(len(b.text(x)) * count)
		return strings.Repeat(b.text(x), count)
	case !leftOK || !rightOK:
		fail("%s %s %s has no meaning", describe(x), operator, describe(y))
	case right == 0 && strings.ContainsAny(operator, "/%"):
		fail("a number is divided by zero")
	}
	result := operations[operator](left, right)
	if is[float64](x) || is[float64](y) || operator == "/" || result != math.Floor(result) || math.Abs(result) > 1<<53 {
		return result
	}
	return int(result)
}

var operations = map[string]func(x, y float64) float64{
	"+": func(x, y float64) float64 { return x + y }, "-": func(x, y float64) float64 { return x - y },
	"*": func(x, y float64) float64 { return x * y }, "/": func(x, y float64) float64 { return x / y },
	"//": func(x, y float64) float64 { return math.Floor(x / y) }, "%": func(x, y float64) float64 { return x - y*math.Floor(x/y) },
	"**": math.Pow,
}

// text is Python's str.
func (b *budget) text(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case undefined:
		return ""
	case int:
		return fmt.Sprint(value)
	}
	p := printer{writer: writer{budget: b}, comma: ", ", colon: ": "}
	p.value(value, 0)
	return p.text.String()
}
