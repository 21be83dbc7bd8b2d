package differential

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// exchange is a request and both replies, in common terms. A reply is nil where the broker closed the connection.
type exchange struct {
	request       kmsg.Request
	pandad, kafka kmsg.Response
	state         *sequence
}

// difference is one field in which the replies disagree.
type difference struct{ path, pandad, kafka string }

func (d difference) String() string {
	return fmt.Sprintf("%s: pandad has %s, Kafka has %s", d.path, d.pandad, d.kafka)
}

// unexcused returns the differences that no exemption covers, and tells used of each exemption that covered some.
func (x *exchange) unexcused(used func(*exemption)) []difference {
	if leaks := x.leaks(); x.state.kafka.guarded && len(leaks) > 0 {
		return append(leaks, x.differences()...)
	}
	found := x.differences()
	for i := 0; i < len(exemptions) && len(found) > 0; i++ {
		exemptions[i].excuse(x)
		if left := x.differences(); !slices.Equal(left, found) {
			found = left
			used(&exemptions[i])
		}
	}
	return found
}

func (x *exchange) differences() []difference {
	var c comparison
	c.values(kmsg.NameForKey(x.request.Key()), reflect.ValueOf(x.pandad), reflect.ValueOf(x.kafka))
	return c
}

type comparison []difference

func (c *comparison) texts(path, pandad, kafka string) {
	if pandad != kafka {
		*c = append(*c, difference{path, pandad, kafka})
	}
}

func (c *comparison) values(path string, pandad, kafka reflect.Value) {
	switch {
	case !pandad.IsValid() || !kafka.IsValid():
		c.texts(path, show(pandad), show(kafka))
	case reflect.DeepEqual(pandad.Interface(), kafka.Interface()):
	case pandad.Kind() == reflect.Pointer:
		c.values(path, pandad.Elem(), kafka.Elem())
	case pandad.Kind() == reflect.Struct && pandad.Type() != reflect.TypeFor[kmsg.Tags]():
		for i, name := range fieldNames(pandad.Type()) {
			c.fields(path+"."+name, name, pandad.Field(i), kafka.Field(i))
		}
	case pandad.Kind() == reflect.Slice && pandad.Type().Elem().Kind() == reflect.Struct && pandad.IsNil() == kafka.IsNil():
		c.lists(path, elements(pandad), elements(kafka))
	default:
		*c = append(*c, difference{path, show(pandad), show(kafka)})
	}
}

func (c *comparison) fields(path, name string, pandad, kafka reflect.Value) {
	switch name {
	case "ErrorCode":
		c.texts(path, codeName(pandad), codeName(kafka))
	case "ErrorMessage", "Documentation":
		if hasText(pandad) != hasText(kafka) {
			c.texts(path, show(pandad), show(kafka))
		}
	case "RecordBatches":
		c.values(path, decoded(pandad.Bytes()), decoded(kafka.Bytes()))
	default:
		c.values(path, pandad, kafka)
	}
}

func (c *comparison) lists(path string, pandad, kafka []reflect.Value) {
	if len(pandad) != len(kafka) {
		name := func(element reflect.Value) string { return cmp.Or(nameOf(element), show(element)) }
		c.texts(path, fmt.Sprint(mapped(pandad, name)), fmt.Sprint(mapped(kafka, name)))
		return
	}
	for i := range pandad {
		c.values(fmt.Sprintf("%s[%s]", path, cmp.Or(nameOf(kafka[i]), fmt.Sprint(i))), pandad[i], kafka[i])
	}
}

func codeName(code reflect.Value) string {
	if err := kerr.TypedErrorForCode(int16(code.Int())); err != nil {
		return fmt.Sprintf("%s (%d)", err.Message, code.Int())
	}
	return "no error"
}

func hasText(message reflect.Value) bool { return !message.IsNil() && message.Elem().Len() > 0 }

// decoded opens batches, since two brokers compress the same records to different bytes.
func decoded(data []byte) reflect.Value {
	var content struct {
		Null          bool
		Batches       []raw.Batch
		MaxTimestamps []int64
		PartialBytes  int
		Damage        string
	}
	var err error
	if content.Batches, err = raw.DecodeBatches(data); err != nil {
		content.Damage = err.Error()
	}
	editBatches(data, func(b *kmsg.RecordBatch) { content.MaxTimestamps = append(content.MaxTimestamps, b.MaxTimestamp) })
	content.Null, content.PartialBytes = data == nil, len(data)-len(slices.Concat(wholeBatches(data)...))
	return reflect.ValueOf(content)
}
