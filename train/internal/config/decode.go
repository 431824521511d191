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
	"github.com/scree-ml/scree/train"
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
		name, value := strings.ToLower(pair[0].Value), pair[1]
		key := prefix + name
		origin := cmp.Or(d.overrides[pair[0]], flag, fmt.Sprintf("%s:%d", d.file, pair[0].Line))
		if seen[name] {
			return fmt.Errorf("%s: %s is set twice", origin, key)
		}
		seen[name], d.origins[key] = true, origin

		if into.Kind() == reflect.Map {
			var v any
			asDecimal(value)
			if err := value.Decode(&v); err != nil {
				return d.Blame(key, err)
			}
			into.Interface().(map[string]any)[name] = v
			continue
		}
		fields := fieldsOf(into)
		if prefix == "" {
			fields = d.sections()
		}
		field, ok := fields[name]
		if !ok {
			return fmt.Errorf("%s: %s", origin, d.unknownKey(prefix, pair[0].Value, fields))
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
		if name, _, _ := strings.Cut(section.Type().Field(i).Tag.Get("yaml"), ","); name != "" && name != "-" && section.Type().Field(i).IsExported() {
			fields[name] = section.Field(i)
		}
	}
	return fields
}

// sections returns the top-level keys: those of all tasks, and the task's own.
func (c *Config) sections() map[string]reflect.Value {
	sections := fieldsOf(c.ofTask)
	maps.Copy(sections, fieldsOf(reflect.ValueOf(c).Elem()))
	return sections
}

// Keys returns the dotted path of every key of every task.
func Keys() []string {
	keys := make(map[string]string)
	for _, task := range train.Tasks() {
		maps.Copy(keys, defaults("", task).Values())
	}
	return slices.Sorted(maps.Keys(keys))
}

// Values returns the value of each key, as text.
func (c *Config) Values() map[string]string {
	values := make(map[string]string)
	var add func(fields map[string]reflect.Value, prefix string)
	add = func(fields map[string]reflect.Value, prefix string) {
		for name, field := range fields {
			if field.Kind() == reflect.Struct {
				add(fieldsOf(field), prefix+name+".")
			} else {
				values[prefix+name] = fmt.Sprint(field)
			}
		}
	}
	add(c.sections(), "")
	return values
}

// unknownKey suggests the same key in another section, or else the nearest in this one.
func (d *decoder) unknownKey(prefix, name string, fields map[string]reflect.Value) string {
	message := suggest.Unknown("key", name, slices.Collect(maps.Keys(fields)))
	for _, key := range slices.Sorted(maps.Keys(d.Values())) {
		if strings.HasSuffix("."+key, "."+strings.ToLower(name)) {
			message = fmt.Sprintf("unknown key %q; did you mean %q?", name, key)
			break
		}
	}
	if prefix != "" {
		message = strings.TrimSuffix(prefix, ".") + ": " + message
	}
	return message
}

var typeInWords = map[string]string{
	"int": "a whole number", "float64": "a number", "bool": "true or false", "string": "text",
	"[]string": "text or a list of texts", "[]float64": "a list of numbers", "[]int": "a list of whole numbers",
	"map[string]string": "a mapping of names to names", "map[string]int": "a mapping of names to whole numbers", "map[string]float64": "a mapping of names to numbers",
}

func (d *decoder) value(n *yaml.Node, into reflect.Value, key, flag string) error {
	switch {
	case isNull(n):
		delete(d.origins, key) // the default stands
		return nil
	case into.Type() == reflect.TypeFor[map[string]any]():
		into.Set(reflect.MakeMap(into.Type()))
		return d.section(n, into, key+".", flag)
	case into.Kind() == reflect.Struct:
		return d.section(n, into, key+".", flag)
	case into.Kind() == reflect.Slice && n.Kind == yaml.ScalarNode:
		n = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}, Value: n.Value}
	}
	if !strings.HasSuffix(into.Type().String(), "string") {
		asDecimal(n)
	}
	// The library would round a fraction to an integer without a word.
	var number float64
	fraction := (into.CanInt() || into.CanUint()) && n.Decode(&number) == nil && number != math.Trunc(number)
	if fraction || n.Decode(into.Addr().Interface()) != nil {
		wanted := cmp.Or(typeInWords[into.Type().String()], "of type "+into.Type().String())
		if n.Value == "" {
			return d.Blame(key, fmt.Errorf("the value is not %s", wanted))
		}
		return d.Blame(key, fmt.Errorf("%q is not %s", n.Value, wanted))
	}
	return nil
}
