package differential

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// field is one field of a message, at any depth.
type field struct {
	reflect.Value
	name  string
	owner reflect.Value
}

// fullName is like "FetchResponseTopic.Partitions".
func (f field) fullName() string { return f.owner.Type().Name() + "." + f.name }

// visit calls see for each field of a message. It enters a field after see has returned.
func visit(message any, see func(field)) { visitValue(reflect.ValueOf(message), see) }

func visitValue(v reflect.Value, see func(field)) {
	switch {
	case v.Kind() == reflect.Pointer:
		visitValue(v.Elem(), see)
	case v.Kind() == reflect.Struct:
		for i, name := range fieldNames(v.Type()) {
			see(field{v.Field(i), name, v})
			visitValue(v.Field(i), see)
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			visitValue(v.Index(i), see)
		}
	}
}

var knownFieldNames sync.Map

// fieldNames has none for kmsg.Tags, whose field is private. Asking reflect each time would take a third of the test.
func fieldNames(t reflect.Type) []string {
	if known, ok := knownFieldNames.Load(t); ok {
		return known.([]string)
	}
	var names []string
	for declared := range t.Fields() {
		if declared.IsExported() {
			names = append(names, declared.Name)
		}
	}
	knownFieldNames.Store(t, names)
	return names
}

// replace changes a field that holds a T, or a pointer to one, or a list of them.
func replace[T any](f field, with func(T) T) {
	switch value := f.Addr().Interface().(type) {
	case *T:
		*value = with(*value)
	case **T:
		if *value != nil {
			*value = new(with(**value))
		}
	case *[]T:
		for i, item := range *value {
			(*value)[i] = with(item)
		}
	}
}

type message interface {
	GetVersion() int16
	SetVersion(int16)
	AppendTo([]byte) []byte
	ReadFrom([]byte) error
}

// asReceived returns a copy of m without the fields that its version lacks.
func asReceived[M message](m M) M {
	received := reflect.New(reflect.TypeOf(m).Elem()).Interface().(M)
	received.SetVersion(m.GetVersion())
	if err := received.ReadFrom(m.AppendTo(nil)); err != nil {
		panic(err)
	}
	return received
}

// show writes a value on one line, leaving out the fields that are zero.
func show(v reflect.Value) string {
	var parts []string
	switch {
	case !v.IsValid(), (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil():
		return "null"
	case v.Kind() == reflect.Pointer:
		return show(v.Elem())
	case v.Kind() == reflect.String:
		return quote(v.String())
	case v.Kind() == reflect.Array:
		id := v.Interface().([16]byte)
		return quote(string(bytes.TrimRight(id[:], "\x00")))
	case v.Type() == reflect.TypeFor[[]byte]():
		return quote(string(v.Bytes()))
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, show(v.Index(i)))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[kmsg.Tags]():
		for declared, value := range v.Fields() {
			if !value.IsZero() && declared.Name != "Version" {
				parts = append(parts, declared.Name+":"+show(value))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	return fmt.Sprint(v)
}

func quote(text string) string {
	const longest = 48
	text = strings.ReplaceAll(text, prefix, prefix[:1])
	if len(text) > longest {
		return fmt.Sprintf("%q…(%d bytes)", text[:longest/2], len(text))
	}
	return fmt.Sprintf("%q", text)
}

func mapped[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// keep leaves nil if it keeps nothing, as decoding an empty list does.
func keep[T any](items *[]T, wanted func(T) bool) {
	*items = append([]T(nil), slices.DeleteFunc(*items, func(item T) bool { return !wanted(item) })...)
}
