package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/scree-ml/scree/train"
)

func fieldsOf(section reflect.Value) map[string]reflect.Value {
	fields := make(map[string]reflect.Value)
	for field, value := range section.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" && field.IsExported() {
			fields[name] = value
		}
	}
	return fields
}

// sections returns the top-level keys: the ones that all tasks share, and the task's own.
func (c *Config) sections() map[string]reflect.Value {
	sections := fieldsOf(c.ofTask)
	maps.Copy(sections, fieldsOf(reflect.ValueOf(c).Elem()))
	return sections
}

// Keys returns the dotted path of every key of every task.
func Keys() []string {
	keys := make(map[string]string)
	for _, task := range train.Definitions() {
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
				values[prefix+name] = fmt.Sprint(reflect.Indirect(field))
			}
		}
	}
	add(c.sections(), "")
	return values
}
