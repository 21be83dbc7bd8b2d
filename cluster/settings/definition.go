package settings

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// definition is one setting of a broker, a topic or a group.
type definition[T any] struct {
	name   string
	syntax syntax
	// fallback is Kafka's default, or none.
	fallback string
	// inherits names the broker properties that give the value instead, strongest first.
	inherits []string
	// put is nil for a setting that has no meaning here.
	put func(*T, value)
	// unit is that of a broker property which stands in for one in milliseconds.
	unit time.Duration
	// dynamic broker properties may change while the broker runs.
	dynamic bool
}

const none = "\x00"

// table is sorted by name.
type table[T any] []definition[T]

func newTable[T any](definitions ...definition[T]) table[T] {
	return slices.SortedFunc(slices.Values(definitions), func(a, b definition[T]) int { return cmp.Compare(a.name, b.name) })
}

func (t table[T]) find(name string) *definition[T] {
	i, found := slices.BinarySearchFunc(t, name, func(d definition[T], name string) int { return cmp.Compare(d.name, name) })
	if !found {
		return nil
	}
	return &t[i]
}

// apply puts overrides into target. unknown words the refusal of a name.
func (t table[T]) apply(target *T, overrides Overrides, unknown func(name string) error) error {
	for _, s := range overrides {
		d := t.find(s.Name)
		if d == nil {
			return unknown(s.Name)
		}
		v, err := d.syntax.parse(s.Name, s.Value)
		if err != nil {
			return err
		}
		if d.put != nil {
			d.put(target, v)
		}
	}
	return nil
}

// inherited returns the value that the setting has without an override of a topic or group.
func (d *definition[T]) inherited(b *Broker) (v value, ok bool) {
	for _, name := range d.inherits {
		if v, ok = b.property(name); ok {
			return v, true
		}
	}
	return d.given(d.fallback)
}

func (d *definition[T]) given(text string) (v value, ok bool) {
	v, problem := d.syntax.read(trim(text))
	return v, text != none && problem == ""
}

func (t table[T]) putInherited(target *T, b *Broker) {
	for i := range t {
		if v, ok := t[i].inherited(b); ok && t[i].put != nil {
			t[i].put(target, v)
		}
	}
}

func listDefault(name string) (fallback string, isList bool) {
	if d := topicSettings.find(name); d != nil {
		return d.fallback, d.syntax.kind == kmsg.ConfigTypeList
	}
	if d := brokerProperties.find(name); d != nil {
		return d.fallback, d.syntax.kind == kmsg.ConfigTypeList
	}
	return "", false
}
