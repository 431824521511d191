// Package nn provides layers and losses, and works on modules made of them.
//
// A module is a pointer to a plain struct. Its parameters are the
// [tensor.Variable] pointers found by walking its fields, through pointers,
// interfaces, slices, arrays and maps, so there is nothing to register.
//
// A variable's name is the path to it, joined by dots, with fields in snake
// case: Blocks[0].MLP.Weight is "blocks.0.mlp.weight". A tag changes that:
//
//	Norm *nn.LayerNorm    `nn:"ln_f"`     // another name
//	Mean *tensor.Variable `nn:",buffer"`  // saved, but not a parameter
//	Teacher *Model        `nn:"-"`        // no part of this module
//
// An embedded struct adds nothing to the path. A variable that is reached twice,
// as tied weights are, counts once, under its first name.
package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/scree-ml/scree/backend"
	"github.com/scree-ml/scree/tensor"
)

// A Module is a pointer to a struct that holds variables or other modules.
type Module = any

// A Named is a variable of a module.
type Named struct {
	Name     string
	Variable *tensor.Variable
	Buffer   bool // it is state, not a parameter
}

// Variables returns the parameters and buffers of m in the order of its fields,
// and gives each its name for use in errors.
func Variables(m Module) []Named {
	var all []Named
	walk(m, func(v *tensor.Variable, name string, buffer bool) {
		v.SetName(name)
		all = append(all, Named{name, v, buffer})
	})
	return all
}

// Params returns the parameters of m, frozen ones included.
func Params(m Module) []*tensor.Variable {
	var params []*tensor.Variable
	for _, v := range Variables(m) {
		if !v.Buffer {
			params = append(params, v.Variable)
		}
	}
	return params
}

// ToDevice moves the variables of m. Make optimizers afterwards.
func ToDevice(m Module, device backend.Device) {
	walk(m, func(v *tensor.Variable, _ string, _ bool) {
		if v.Value().Device() != device {
			v.Reset(v.Value().To(device))
		}
	})
}

// A Mode is embedded in a layer to tell it whether it is being trained, which it
// is until [SetTraining] says otherwise.
type Mode struct{ evaluating bool }

// Training reports whether the layer is being trained.
func (m *Mode) Training() bool { return !m.evaluating }

// SetTraining puts every layer of m in training or in evaluation mode.
func SetTraining(m Module, training bool) {
	walk(m, func(mode *Mode, _ string, _ bool) { mode.evaluating = !training })
}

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
		for i := 0; i < v.Len() && v.Type().Elem().Kind() > reflect.Complex128; i++ { // not through numbers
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

// wordStart leaves digits with their word, as PyTorch's names do: FC1 is fc1.
var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)

func (w walker[T]) fields(v reflect.Value, child func(string) string, buffer bool) {
	for i := range v.NumField() {
		field := v.Type().Field(i)
		key, option, _ := strings.Cut(field.Tag.Get("nn"), ",")
		if key == "" && !field.Anonymous {
			key = strings.ToLower(wordStart.ReplaceAllString(field.Name, "${1}${3}_${2}${4}"))
		}
		if key != "-" && field.Type != reflect.TypeFor[backend.Device]() {
			w.value(v.Field(i), child(key), buffer || option == "buffer")
		}
	}
}
