package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/scree-ml/scree/internal/suggest"
)

// A decoder fills a Config key by key, so that every fault has a key and a place.
type decoder struct {
	*Config
	overrides map[*yaml.Node]string // the flag that each node came from
}

func (d *decoder) decode(root *yaml.Node) error {
	return d.section(root, reflect.ValueOf(d.Config).Elem(), "", "")
}

// section reads a mapping into a struct or a map. If flag is not empty, all of
// it came from there.
func (d *decoder) section(n *yaml.Node, into reflect.Value, prefix, flag string) error {
	switch {
	case isNull(n):
		return nil
	case n.Kind != yaml.MappingNode && prefix == "":
		return fmt.Errorf("%s:%d: a config is a mapping of keys to values", d.file, n.Line)
	case n.Kind != yaml.MappingNode:
		return d.Blame(strings.TrimSuffix(prefix, "."), errors.New("this is a section, so it takes keys and values"))
	}
	seen := make(map[string]bool)
	for pair := range slices.Chunk(n.Content, 2) {
		name, value := strings.ToLower(pair[0].Value), cmp.Or(pair[1].Alias, pair[1])
		key := prefix + name
		origin := cmp.Or(d.overrides[pair[0]], flag, fmt.Sprintf("%s:%d", d.file, pair[0].Line))
		if seen[name] {
			return fmt.Errorf("%s: %s is set twice", origin, key)
		}
		seen[name], d.origins[key] = true, origin

		if into.Kind() == reflect.Map {
			var v any
			if err := value.Decode(&v); err != nil {
				return d.Blame(key, err)
			}
			into.Interface().(map[string]any)[name] = v
			continue
		}
		fields := fieldsOf(into)
		field, ok := fields[name]
		if !ok {
			return fmt.Errorf("%s: %s", origin, unknownKey(prefix, pair[0].Value, fields))
		}
		if err := d.value(value, field, key, cmp.Or(d.overrides[pair[1]], flag)); err != nil {
			return err
		}
	}
	return nil
}

func fieldsOf(section reflect.Value) map[string]reflect.Value {
	fields := make(map[string]reflect.Value)
	for i := range section.NumField() {
		if name, _, _ := strings.Cut(section.Type().Field(i).Tag.Get("yaml"), ","); name != "" {
			fields[name] = section.Field(i)
		}
	}
	return fields
}

// Keys returns the dotted path of every key.
func Keys() []string { return slices.Sorted(maps.Keys(Config{}.Values())) }

// Values returns the value of each key, as text.
func (c Config) Values() map[string]string {
	values := make(map[string]string)
	var add func(section reflect.Value, prefix string)
	add = func(section reflect.Value, prefix string) {
		for name, field := range fieldsOf(section) {
			if field.Kind() == reflect.Struct {
				add(field, prefix+name+".")
			} else {
				values[prefix+name] = fmt.Sprint(field)
			}
		}
	}
	add(reflect.ValueOf(c), "")
	return values
}

// unknownKey suggests the same key in another section, or else the nearest in this one.
func unknownKey(prefix, name string, fields map[string]reflect.Value) string {
	known := slices.DeleteFunc(Keys(), func(key string) bool { return !strings.HasSuffix("."+key, "."+strings.ToLower(name)) })
	if len(known) == 0 {
		known = slices.Collect(maps.Keys(fields))
	}
	message := suggest.Unknown("key", name, known)
	if prefix != "" {
		message = strings.TrimSuffix(prefix, ".") + ": " + message
	}
	return message
}

func (d *decoder) value(n *yaml.Node, into reflect.Value, key, flag string) error {
	switch {
	case isNull(n):
		delete(d.origins, key) // the default stands
		return nil
	case into.Kind() == reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		return d.section(n, into, key+".", flag)
	case into.Kind() == reflect.Struct:
		return d.section(n, into, key+".", flag)
	case into.Kind() == reflect.Slice && n.Kind == yaml.ScalarNode:
		n = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}, Value: n.Value}
	}
	// The library would round a fraction to an integer without a word.
	var number float64
	fraction := into.Kind() == reflect.Int && n.Decode(&number) == nil && number != math.Trunc(number)
	if fraction || n.Decode(into.Addr().Interface()) != nil {
		wanted := map[string]string{
			"int": "a whole number", "float64": "a number", "bool": "true or false", "string": "text",
			"[]string": "text or a list of texts", "[]float64": "a list of numbers",
		}[into.Type().String()]
		if n.Value == "" {
			return d.Blame(key, fmt.Errorf("the value is not %s", wanted))
		}
		return d.Blame(key, fmt.Errorf("%q is not %s", n.Value, wanted))
	}
	return nil
}
