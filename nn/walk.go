package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/tensor"
)

// walk visits every T in m once.
func walk[T any](m Module, visit func(found *T, name string, buffer bool)) {
	w := walker[T]{visit, make(map[place]bool)}
	w.value(reflect.ValueOf(m), "", false)
}

type walker[T any] struct {
	visit func(*T, string, bool)
	seen  map[place]bool
}

type place struct {
	address uintptr
	typ     reflect.Type
}

func (w walker[T]) value(v reflect.Value, name string, buffer bool) {
	if !v.IsValid() || !canHold(v.Type(), reflect.TypeFor[T]()) {
		return
	}
	child := func(key string) string { return strings.Trim(name+"."+key, ".") }
	switch v.Kind() {
	case reflect.Pointer, reflect.Map:
		at := place{v.Pointer(), v.Type()}
		if v.IsNil() || w.seen[at] {
			return
		}
		w.seen[at] = true
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		w.value(v.Elem(), name, buffer)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			w.value(v.Index(i), child(strconv.Itoa(i)), buffer)
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		for _, key := range keys {
			w.value(v.MapIndex(key), child(fmt.Sprint(key)), buffer)
		}
	case reflect.Struct:
		switch v.Type() {
		case reflect.TypeFor[T]():
			if v.CanAddr() {
				w.visit((*T)(v.Addr().UnsafePointer()), name, buffer) // Interface would refuse an unexported field
			}
		case reflect.TypeFor[tensor.Variable](), reflect.TypeFor[tensor.Tensor](), reflect.TypeFor[Cache]():
		default:
			w.fields(v, child, buffer)
		}
	}
}

var holders sync.Map // of [2]reflect.Type to bool

// canHold reports whether a value of one type can lead to one of another, so that
// a field such as a tokenizer's vocabulary is not gone through.
func canHold(outer, inner reflect.Type) bool {
	key := [2]reflect.Type{outer, inner}
	if can, ok := holders.Load(key); ok {
		return can.(bool)
	}
	seen := make(map[reflect.Type]bool)
	var leads func(t reflect.Type) bool
	leads = func(t reflect.Type) bool {
		if seen[t] {
			return false
		}
		seen[t] = true
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			return leads(t.Elem())
		case reflect.Struct:
			for field := range t.Fields() {
				if leads(field.Type) {
					return true
				}
			}
		}
		return t == inner || t.Kind() == reflect.Interface
	}
	can := leads(outer)
	holders.Store(key, can)
	return can
}

// wordStart leaves digits with their word, as PyTorch's names do: FC1 is fc1.
var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

func (w walker[T]) fields(v reflect.Value, child func(string) string, buffer bool) {
	for i := range v.NumField() {
		field := v.Type().Field(i)
		key, option, _ := strings.Cut(field.Tag.Get("nn"), ",")
		if key == "" && !field.Anonymous && option != "inline" {
			key = strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}${3}_${2}${4}"))
		}
		if key != "-" && field.Type != reflect.TypeFor[backend.Device]() {
			w.value(v.Field(i), child(key), buffer || option == "buffer")
		}
	}
}
