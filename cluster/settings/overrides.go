package settings

import (
	"slices"
	"strings"
)

// Setting is a name, and its value as it was given.
type Setting struct {
	Name, Value string
}

// Overrides are the settings given to one broker, topic or group. Of two with one name, the later counts.
// The methods never change the elements of their receiver.
type Overrides []Setting

// Get returns the value of a setting, if it was given.
func (o Overrides) Get(name string) (string, bool) {
	for _, s := range slices.Backward(o) {
		if s.Name == name {
			return s.Value, true
		}
	}
	return "", false
}

// Without returns a copy that lacks a setting.
func (o Overrides) Without(name string) Overrides {
	return slices.DeleteFunc(slices.Clone(o), func(s Setting) bool { return s.Name == name })
}

// With returns a copy in which a setting has a value.
func (o Overrides) With(name, value string) Overrides {
	return append(o.Without(name), Setting{name, value})
}

// WithItems returns a copy in which items, between commas, are added to or else removed from a list.
// A list that was not given starts from Kafka's default.
func (o Overrides) WithItems(name, items string, add bool) (Overrides, error) {
	current, isList := listDefault(name)
	if !isList {
		return nil, refusal("Cannot append to or subtract from " + oneLine(name) + ", which is not a list.")
	}
	if given, ok := o.Get(name); ok {
		current = given
	}
	split := func(list string) []string {
		return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	}
	changed := map[string]bool{}
	for _, item := range split(items) {
		changed[item] = true
	}
	list := split(current)
	if add {
		for _, item := range list {
			delete(changed, item)
		}
		list = append(list, slices.DeleteFunc(split(items), func(item string) bool { return !changed[item] })...)
	} else {
		list = slices.DeleteFunc(list, func(item string) bool { return changed[item] })
	}
	return o.With(name, strings.Join(list, ",")), nil
}
