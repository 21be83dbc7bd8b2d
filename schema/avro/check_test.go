package avro

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	spec "github.com/twmb/avro"
	"pgregory.net/rapid"

	"pandad/schema"
)

// longs encodes numbers as Avro does.
func longs(numbers ...int64) string {
	var out []byte
	for _, n := range numbers {
		out = binary.AppendVarint(out, n)
	}
	return string(out)
}

func TestCheck(t *testing.T) {
	list := record("L", `next ["null","L"]`)
	person := record("P", "address "+record("A", "lines "+array(`"string"`)))
	for _, c := range []struct{ name, schema, payload, want string }{
		{"null", `"null"`, "", ""},
		{"trailing bytes", `"int"`, "\x02\x00\x00", "2 bytes follow"},
		{"boolean", `"boolean"`, "\x02", "0 or 1, not 2"},
		{"lowest int", `"int"`, longs(math.MinInt32), ""},
		{"int too large", `"int"`, longs(math.MaxInt32 + 1), "32 bits"},
		{"int padded", `"int"`, "\x80\x80\x80\x80\x80\x00", "32 bits"},
		{"lowest long", `"long"`, longs(math.MinInt64), ""},
		{"long too large", `"long"`, strings.Repeat("\xff", 9) + "\x02", "over 64 bits"},
		{"short double", `"double"`, "1234567", "8 bytes are needed, and 7"},
		{"short fixed", fixed("F", 3), "12", "3 bytes are needed"},
		{"raw bytes", `"bytes"`, "\xff anything", ""},
		{"negative length", record("R", `b "bytes"`), longs(-1), "field b: the length -1 is negative"},
		{"huge length", `"string"`, longs(math.MaxInt64), "ends too early"},
		{"path", person, longs(2, 0, 0, 1, 1) + "\xff\x00", "field address.lines[2]: the string is not valid UTF-8"},
		{"map value", record("R", "m "+mapOf(`"boolean"`)), longs(1, 1) + "k\x07\x00", `field m["k"]: a boolean`},
		{"map key", mapOf(`"null"`), longs(1, 1) + "\xff\x00", "in a key, the string"},
		{"enum", enum("E", "A", "B"), longs(2), "none has the index 2"},
		{"union", `["null","int"]`, longs(-1), "none has the index -1"},
		{"sized block", array(`"int"`), longs(-2, 2, 7, 7, 0), ""},
		{"wrongly sized block", array(`"int"`), longs(-2, 3, 7, 7, 0), "gives its size as 3"},
		{"unended array", array(`"int"`), longs(1, 7), "ends too early"},
		{"huge count", array(`"int"`), longs(math.MaxInt64, 7), "field [1]: the payload ends"},
		{"huge count of keys", mapOf(`"null"`), longs(math.MaxInt64), "ends too early"},
		{"many nulls", array(`"null"`), longs(maxEmptyItems, 0), ""},
		{"too many nulls", array(`"null"`), longs(1, math.MaxInt64, 0), "take no bytes"},
		{"too many nulls in all", array(array(`"null"`)), longs(2, maxEmptyItems, 0, 1, 0, 0), "take no bytes"},
		{"lowest count", array(record("R", "f "+fixed("F", 0))), longs(math.MinInt64, 0, 0), "take no bytes"},
		{"2^90 empty records", doubling(90, `"null"`), "", ""},
		{"deepest", list, strings.Repeat("\x02", schema.MaxDepth-1) + "\x00", ""},
		{"too deep", list, strings.Repeat("\x02", schema.MaxDepth) + "\x00", "nested over 100"},
		{"endless record", record("R", `a "R"`, `b "R"`), "", "nested over 100"},
	} {
		p := mustCompile(t, c.schema).Check([]byte(c.payload))
		if (p == nil) != (c.want == "") || p != nil && !strings.Contains(p.String(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, p, c.want)
		}
	}
}

// drawType returns a schema, whose names all start with name, and a generator of its values.
func drawType(t *rapid.T, name string, depth int) (string, *rapid.Generator[any]) {
	highest := kindUnion
	if depth == 0 {
		highest = kindString
	}
	return drawKind(t, kind(rapid.IntRange(0, int(highest)).Draw(t, "kind")), name, depth)
}

func drawKind(t *rapid.T, k kind, name string, depth int) (string, *rapid.Generator[any]) {
	switch k {
	case kindEnum:
		symbols := []string{"A", "B", "C"}[:rapid.IntRange(1, 3).Draw(t, "symbols")]
		return enum(name, symbols...), rapid.SampledFrom(symbols).AsAny()
	case kindFixed:
		size := rapid.IntRange(0, 3).Draw(t, "size")
		return fixed(name, size), rapid.SliceOfN(rapid.Byte(), size, size).AsAny()
	case kindArray:
		text, items := drawType(t, name+"i", depth-1)
		return array(text), rapid.SliceOfN(items, 0, 3).AsAny()
	case kindMap:
		text, values := drawType(t, name+"v", depth-1)
		return mapOf(text), rapid.MapOfN(rapid.String(), values, 0, 3).AsAny()
	case kindUnion:
		text, values := drawKind(t, kind(rapid.IntRange(int(kindBoolean), int(kindMap)).Draw(t, "branch")), name, depth)
		return `["null",` + text + `]`, rapid.OneOf(rapid.Just[any](nil), values)
	case kindRecord:
		var fields []string
		var values []*rapid.Generator[any]
		for i := range rapid.IntRange(0, 3).Draw(t, "fields") {
			text, value := drawType(t, fmt.Sprint(name, i), depth-1)
			fields, values = append(fields, fmt.Sprintf("f%d %s", i, text)), append(values, value)
		}
		return record(name, fields...), rapid.Map(rapid.Bool(), func(bool) any {
			drawn := map[string]any{}
			for i, value := range values {
				drawn[fmt.Sprint("f", i)] = value.Draw(t, "field")
			}
			return drawn
		})
	}
	return `"` + kindNames[k] + `"`, []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int32().AsAny(), rapid.Int64().AsAny(), rapid.Float32().AsAny(),
		rapid.Float64().AsAny(), rapid.SliceOf(rapid.Byte()).AsAny(), rapid.String().AsAny(),
	}[k]
}

// agree requires that the library decodes what passes, and that what only we refuse breaks a rule that it does not check.
func agree(t interface{ Fatalf(string, ...any) }, ours schema.Schema, library *spec.Schema, payload []byte) {
	var decoded any
	rest, err := library.Decode(payload, &decoded)
	decodes := err == nil && len(rest) == 0
	p := ours.Check(payload)
	if p == nil && !decodes {
		t.Fatalf("%x passed, but the library says %v and leaves %d bytes", payload, err, len(rest))
	}
	if p == nil || !decodes {
		return
	}
	for _, stricter := range []string{"UTF-8", "a boolean is", "gives its size", "nested over"} {
		if strings.Contains(p.Reason, stricter) {
			return
		}
	}
	t.Fatalf("the library decodes %x, but we say %v", payload, p)
}

func TestCheckAgreesWithTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, values := drawKind(t, kindRecord, "T", 4)
		ours, library := mustCompile(t, text), spec.MustParse(text)
		payload, err := library.Encode(values.Draw(t, "value"))
		if err != nil {
			t.Fatal(err)
		}
		if p := ours.Check(payload); p != nil {
			t.Fatalf("%x under %s: %v", payload, text, p)
		}
		for i := range payload {
			if ours.Check(payload[:i]) == nil {
				t.Fatalf("%d bytes of %x passed", i, payload)
			}
			damaged := bytes.Clone(payload)
			damaged[i] = rapid.Byte().Draw(t, "damage")
			agree(t, ours, library, damaged)
		}
	})
}

var order = record("shop.Order", `id "string"`, `placed {"type":"long","logicalType":"timestamp-millis"}`, "status "+enum("Status", "NEW", "PAID"),
	"customer "+record("Customer", `name "string"`, `email ["null","string"]`, `member "boolean"`),
	"lines "+array(record("Line", `sku "string"`, `title "string"`, `quantity "int"`, `price "double"`)), "labels "+mapOf(`"string"`))

// typicalOrder has about 1 KiB.
func typicalOrder(t testing.TB) []byte {
	var lines []any
	for i := range 15 {
		lines = append(lines, map[string]any{"sku": fmt.Sprint("SKU-0000", i), "title": "Stainless steel water bottle, 750 ml", "quantity": i, "price": 19.99})
	}
	payload, err := spec.MustParse(order).Encode(map[string]any{
		"id": "7f9c24e5-2b1a-4c8e-9d3f-5a6b7c8d9e0f", "placed": int64(1_800_000_000_000), "status": "PAID", "lines": lines,
		"customer": map[string]any{"name": "Zoë Example", "email": "zoe@example.com", "member": true},
		"labels":   map[string]any{"channel": "web", "campaign": "winter-sale", "region": "eu-west", "warehouse": "rotterdam-2"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func TestCheckDoesNotAllocate(t *testing.T) {
	s, payload := mustCompile(t, order), typicalOrder(t)
	var p *schema.Problem
	if allocations := testing.AllocsPerRun(10, func() { p = s.Check(payload) }); p != nil || allocations > 0 {
		t.Errorf("%v, with %v allocations", p, allocations)
	}
}

func BenchmarkCheck(b *testing.B) {
	s, payload := mustCompile(b, order), typicalOrder(b)
	b.SetBytes(int64(len(payload)))
	b.ReportAllocs()
	for b.Loop() {
		if p := s.Check(payload); p != nil {
			b.Fatal(p)
		}
	}
}

func FuzzCheck(f *testing.F) {
	texts := []string{order, record("T", `kids `+mapOf(array(`["null","T","int","bytes",`+fixed("F", 2)+`]`)))}
	var ours []schema.Schema
	var library []*spec.Schema
	for _, text := range texts {
		ours, library = append(ours, mustCompile(f, text)), append(library, spec.MustParse(text))
	}
	f.Add(typicalOrder(f))
	f.Add([]byte(longs(1, 0, -2, 4, 1, 0, 2, 5, 0, 0)))
	f.Fuzz(func(t *testing.T, payload []byte) {
		for i := range texts {
			agree(t, ours[i], library[i], payload)
		}
	})
}
