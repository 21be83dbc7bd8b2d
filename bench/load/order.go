package load

import (
	_ "embed" // for the schemas
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"
)

// The values of Scenario.Payload that are orders in the schema registry's wire format.
const (
	PayloadAvro       = "avro"
	PayloadProtobuf   = "protobuf"
	PayloadJSONSchema = "json-schema"
)

var (
	//go:embed schemas/order.avsc
	avroSchema string
	//go:embed schemas/order.proto
	protobufSchema string
	//go:embed schemas/order.json
	jsonSchema string
)

// orderFormat is a schema of an order, and the encoding that fits it.
type orderFormat struct {
	schema sr.Schema
	append func(order, []byte) []byte
}

var orderFormats = map[string]*orderFormat{
	PayloadAvro:       {sr.Schema{Type: sr.TypeAvro, Schema: avroSchema}, order.appendAvro},
	PayloadProtobuf:   {sr.Schema{Type: sr.TypeProtobuf, Schema: protobufSchema}, order.appendProtobuf},
	PayloadJSONSchema: {sr.Schema{Type: sr.TypeJSON, Schema: jsonSchema}, order.appendJSON},
}

// An order's random fields keep within ranges that give them one length in each format.
type order struct {
	id, placed, status, store                 int64
	customer, country, currency, coupon, note string
	tax                                       float64
	items                                     []item
}

type item struct {
	sku             string
	quantity, cents int64
}

// value returns an order of size bytes, or the smallest if that is too few. Items fill it, since
// one long string would be too easy to check, and the note takes what is left.
func (f *orderFormat) value(schemaID uint32, size int, source *rand.ChaCha8) []byte {
	random := rand.New(source)
	o := order{
		id: 1e9 + random.Int64N(1e9), placed: 1_800_000_000_000 + random.Int64N(1e6), status: random.Int64N(3), store: 10 + random.Int64N(50),
		customer: fmt.Sprintf("u%06d", random.IntN(1e6)), country: "DE", currency: "EUR", coupon: fmt.Sprintf("C%04d", random.IntN(1e4)), tax: 0.19,
	}
	encode := func() []byte { return f.append(o, binary.BigEndian.AppendUint32([]byte{0}, schemaID)) }
	addItem := func() {
		o.items = append(o.items, item{fmt.Sprintf("SKU-%08d", random.IntN(1e8)), 1 + random.Int64N(9), 1000 + random.Int64N(7000)})
	}
	addItem()
	smallest := encode()
	if size <= len(smallest) {
		return smallest
	}
	addItem()
	for range (size - len(smallest)) / (len(encode()) - len(smallest)) {
		addItem()
	}
	for len(encode()) > size {
		o.items = o.items[:len(o.items)-1]
	}
	o.note = strings.Repeat("x", size-len(encode())) // shorter than an item, so its length still takes one byte
	return encode()
}

func (o order) appendAvro(b []byte) []byte {
	long := func(n int64) { b = binary.AppendVarint(b, n) }
	text := func(s string) { b = append(binary.AppendVarint(b, int64(len(s))), s...) }
	long(o.id)
	long(o.placed)
	text(o.customer)
	text(o.country)
	text(o.currency)
	long(o.status)
	b = append(b, 1) // a gift
	b = binary.LittleEndian.AppendUint64(b, math.Float64bits(o.tax))
	long(1) // the union's string
	text(o.coupon)
	long(o.store)
	text(o.note)
	long(int64(len(o.items)))
	for _, i := range o.items {
		text(i.sku)
		long(i.quantity)
		long(i.cents)
	}
	return append(b, 0) // no further block of items
}

func (o order) appendProtobuf(b []byte) []byte {
	number := func(b []byte, field protowire.Number, n int64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(n))
	}
	text := func(b []byte, field protowire.Number, s string) []byte {
		return protowire.AppendString(protowire.AppendTag(b, field, protowire.BytesType), s)
	}
	b = append(b, 0) // the file's first message
	b = number(b, 1, o.id)
	b = number(b, 2, o.placed)
	b = text(b, 3, o.customer)
	b = text(b, 4, o.country)
	b = text(b, 5, o.currency)
	b = number(b, 6, o.status)
	b = number(b, 7, 1)
	b = protowire.AppendFixed64(protowire.AppendTag(b, 8, protowire.Fixed64Type), math.Float64bits(o.tax))
	b = text(b, 9, o.coupon)
	b = number(b, 10, o.store)
	b = text(b, 11, o.note)
	for _, i := range o.items {
		b = text(b, 12, string(number(number(text(nil, 1, i.sku), 2, i.quantity), 3, i.cents)))
	}
	return b
}

func (o order) appendJSON(b []byte) []byte {
	b = fmt.Appendf(b, `{"id":%d,"placed":%d,"customer":%q,"country":%q,"currency":%q,"status":%q,"gift":true,"tax":%g,"coupon":%q,"store":%d,"note":%q,"items":[`,
		o.id, o.placed, o.customer, o.country, o.currency, []string{"OPEN", "PAID", "SENT"}[o.status], o.tax, o.coupon, o.store, o.note)
	for _, i := range o.items {
		b = fmt.Appendf(b, `{"sku":%q,"quantity":%d,"cents":%d},`, i.sku, i.quantity, i.cents)
	}
	return append(b[:len(b)-1], "]}"...)
}
