package protobuf

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"pgregory.net/rapid"

	"pandad/schema"
)

func TestCheck(t *testing.T) {
	three := mustCompile(t, proto3+`message M { int32 n = 1; repeated string s = 2; M m = 3; repeated fixed32 f = 4; repeated int64 v = 5;
		map<string, bool> flags = 6; double far = 1000; message N { string t = 1; } } message Second { bytes b = 1; }`)
	two := mustCompile(t, proto2+`message M { required int32 n = 1; optional string s = 2; optional group G = 3 { required bool on = 1; } }`)
	editions := mustCompile(t, edition+`message M { string strict = 1; string lax = 2 [features.utf8_validation = NONE];
		int32 n = 3 [features.field_presence = LEGACY_REQUIRED]; M m = 4 [features.message_encoding = DELIMITED]; }`)
	nested := func(depth int) string {
		var inner []byte
		for range depth - 1 {
			inner = protowire.AppendBytes([]byte{0x1a}, inner)
		}
		return "\x00" + string(inner)
	}
	for _, c := range []struct {
		name          string
		schema        *compiled
		payload, want string
	}{
		{"empty message", three, "\x00", ""},
		{"no indexes", three, "", "does not start with message indexes"},
		{"negative count", three, "\x01", "does not start with message indexes"},
		{"first message in full", three, "\x02\x00\x08\x01", ""},
		{"second message", three, "\x02\x02\x0a\x01\xff", ""},
		{"nested message, after a map's entry", three, "\x04\x00\x02\x0a\x01\xff", "field t: the string"},
		{"index too high", three, "\x02\x04", "no message at the index 2"},
		{"negative index", three, "\x02\x01", "no message at the index -1"},
		{"indexes cut short", three, "\xfe\xff\xff\xff\x0f\x00", "cut short"},
		{"no messages", mustCompile(t, proto3), "\x00", "no message at the index 0"},
		{"wire type", three, "\x00\x0a\x00", "field n: its type is int32, but the payload has bytes"},
		{"high number", three, "\x00\xc0\x3e\x01", "field far: its type is double"},
		{"number 0", three, "\x00\x00\x00", "no valid field number"},
		{"number too high", three, "\x00\x80\x80\x80\x80\x10\x00", "no valid field number"},
		{"wire type 7", three, "\x00\x4f", "field 9: there is no wire type 7"},
		{"long varint", three, "\x00\x08" + strings.Repeat("\xff", 10) + "\x01", "field n: the value is cut short, or"},
		{"long length", three, "\x00\x12\x05ab", "field s[0]: the value is cut short"},
		{"path", three, "\x00\x1a\x09\x12\x00\x08\x01\x12\x00\x12\x01\xff", "field m.s[2]: the string is not valid UTF-8"},
		{"map key", three, "\x00\x32\x03\x0a\x01\xff", "field flags[0].key: the string"},
		{"packed and not", three, "\x00\x22\x04abcd\x25abcd\x2a\x02\x01\x02\x28\x03", ""},
		{"packed fixed", three, "\x00\x22\x03abc", "field f: its packed values"},
		{"packed varints", three, "\x00\x2a\x02\x01\x80", "field v: its packed values"},
		{"unknown fields", three, "\x00\x48\x01\x4912345678\x4a\x01\xff\x4b\x08\x01\x4c\x4d1234", ""},
		{"unended group", three, "\x00\x4b", "field 9: the group has no end"},
		{"stray group end", three, "\x00\x4c", "ends without a start"},
		{"deepest", three, nested(schema.MaxDepth), ""},
		{"too deep", three, nested(schema.MaxDepth + 1), "nested over 100"},
		{"unknown groups too deep", three, "\x00" + strings.Repeat("\x4b", 1000), "nested over 100"},
		{"proto2 strings hold anything", two, "\x00\x08\x01\x12\x01\xff", ""},
		{"required", two, "\x00", "field n: it is required"},
		{"required in a group", two, "\x00\x08\x01\x1b\x1c", "field g.on: it is required"},
		{"group", two, "\x00\x1b\x08\x01\x1c\x08\x01", ""},
		{"features", editions, "\x00\x12\x01\xff\x18\x01\x23\x18\x01\x24", ""},
		{"UTF-8 by feature", editions, "\x00\x0a\x01\xff", "field strict: the string"},
		{"required by feature", editions, "\x00", "field n: it is required"},
	} {
		p := c.schema.Check([]byte(c.payload))
		if (p == nil) != (c.want == "") || p != nil && !strings.Contains(p.String(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, p, c.want)
		}
	}
}

func TestEachOfManyRequiredFieldsIsMissed(t *testing.T) {
	const count = 300
	text := proto2 + "message M {"
	for i := 1; i <= count; i++ {
		text += fmt.Sprintf("required bool f%d = %d;", i, i)
	}
	s := mustCompile(t, text+"}")
	for missing := range protowire.Number(count + 1) {
		payload := []byte{0}
		for i := protowire.Number(1); i <= count; i++ {
			if i != missing {
				payload = append(protowire.AppendTag(payload, i, protowire.VarintType), 1)
			}
		}
		if p := s.Check(payload); (p == nil) != (missing == 0) || p != nil && p.Field != fmt.Sprint("f", missing) {
			t.Errorf("without field %d: %v", missing, p)
		}
	}
}

// everyKind has each type singular and repeated, in both syntaxes.
func everyKind() []string {
	fields := ""
	for i, name := range strings.Fields("double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string bytes E M") {
		fields += fmt.Sprintf("optional %s one%d = %d; repeated %s many%d = %d;", name, i, i+1, name, i, 100*(i+1))
	}
	fields += "enum E { A = 0; B = 1; } map<string, sint32> m = 20; oneof o { string x = 21; M y = 22; }"
	return []string{proto3 + "message M {" + fields + "}", proto2 + "message M {" + fields + "repeated group G = 23 { required bool on = 1; } }"}
}

func fill(t *rapid.T, m protoreflect.Message, depth int) {
	for _, f := range all(m.Descriptor().Fields()) {
		if f.Cardinality() != protoreflect.Required && (depth == 0 || rapid.IntRange(0, 3).Draw(t, "skip") > 0) {
			continue
		}
		switch {
		case f.IsMap():
			m.Mutable(f).Map().Set(drawValue(t, f.MapKey().Default(), depth).MapKey(), drawValue(t, f.MapValue().Default(), depth))
		case f.IsList():
			list := m.Mutable(f).List()
			for range rapid.IntRange(1, 3).Draw(t, "items") {
				list.Append(drawValue(t, list.NewElement(), depth))
			}
		default:
			m.Set(f, drawValue(t, m.NewField(f), depth))
		}
	}
}

// drawValue returns a value of the same type as zero.
func drawValue(t *rapid.T, zero protoreflect.Value, depth int) protoreflect.Value {
	if m, ok := zero.Interface().(protoreflect.Message); ok {
		fill(t, m, depth-1)
		return zero
	}
	return protoreflect.ValueOf(generators[fmt.Sprintf("%T", zero.Interface())].Draw(t, "value"))
}

var generators = map[string]*rapid.Generator[any]{
	"bool": rapid.Bool().AsAny(), "int32": rapid.Int32().AsAny(), "int64": rapid.Int64().AsAny(), "uint32": rapid.Uint32().AsAny(),
	"uint64": rapid.Uint64().AsAny(), "float32": rapid.Float32().AsAny(), "float64": rapid.Float64().AsAny(), "string": rapid.String().AsAny(),
	"[]uint8": rapid.SliceOf(rapid.Byte()).AsAny(), "protoreflect.EnumNumber": rapid.SampledFrom([]protoreflect.EnumNumber{0, 1}).AsAny(),
}

// firstMessage returns the library's own descriptor, which unlike the compiler's checks UTF-8 as generated code does.
func firstMessage(t failer, text string) protoreflect.MessageDescriptor {
	file, err := protodesc.NewFile(protodesc.ToFileDescriptorProto(describe(t, text)), protoregistry.GlobalFiles)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return file.Messages().Get(0)
}

// agree requires that the library decodes what passes, and that what only we refuse breaks a rule that it does not have.
func agree(t failer, ours *compiled, library protoreflect.MessageDescriptor, payload []byte) {
	p := ours.Check(append([]byte{0}, payload...))
	// The library keeps a value of the wrong wire type as unknown, does not check the numbers inside unknown groups,
	// and looks for required fields only in what a later value did not replace.
	for _, stricter := range []string{"but the payload has", "valid field number", "nested over", "required"} {
		if p != nil && strings.Contains(p.Reason, stricter) {
			return
		}
	}
	if err := proto.Unmarshal(payload, dynamicpb.NewMessage(library)); (err == nil) != (p == nil) {
		t.Fatalf("%x: we say %v, the library %v", payload, p, err)
	}
}

func TestCheckAgreesWithTheLibrary(t *testing.T) {
	for _, text := range everyKind() {
		ours, library := mustCompile(t, text), firstMessage(t, text)
		rapid.Check(t, func(t *rapid.T) {
			m := dynamicpb.NewMessage(library)
			fill(t, m, 2)
			payload, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
			if err != nil {
				t.Fatal(err)
			}
			if p := ours.Check(append([]byte{0}, payload...)); p != nil {
				t.Fatalf("%x: %v", payload, p)
			}
			for range min(10, len(payload)) {
				i := rapid.IntRange(0, len(payload)-1).Draw(t, "at")
				damaged := bytes.Clone(payload)
				damaged[i] = rapid.Byte().Draw(t, "damage")
				agree(t, ours, library, damaged)
				agree(t, ours, library, payload[:i])
			}
		})
	}
}

const order = proto3 + `package shop; import "google/protobuf/timestamp.proto";
	message Order { string id = 1; google.protobuf.Timestamp placed = 2; Status status = 3; Customer customer = 4; repeated Line lines = 5; map<string, string> labels = 6; }
	message Customer { string name = 1; optional string email = 2; bool member = 3; }
	message Line { string sku = 1; string title = 2; int32 quantity = 3; double unit_price = 4; }
	enum Status { NEW = 0; PAID = 1; }`

// typicalOrder has about 1 KiB, with its prefix.
func typicalOrder(t testing.TB) []byte {
	m := dynamicpb.NewMessage(firstMessage(t, order))
	err := prototext.Unmarshal([]byte(`id: "7f9c24e5-2b1a-4c8e-9d3f-5a6b7c8d9e0f" placed { seconds: 1800000000 } status: PAID
		customer { name: "Zoë Example" email: "zoe@example.com" member: true }
		labels [{ key: "channel" value: "web" }, { key: "campaign" value: "winter-sale" }, { key: "region" value: "eu-west" }]`+
		strings.Repeat(` lines { sku: "SKU-00001" title: "Stainless steel water bottle, 750 ml" quantity: 2 unit_price: 19.99 }`, 14)), m)
	if err != nil {
		t.Fatal(err)
	}
	payload, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{0}, m)
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func TestCheckDoesNotAllocate(t *testing.T) {
	s, payload := mustCompile(t, order), append(typicalOrder(t), "\x4b\x08\x01\x4c"...)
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
	var ours []*compiled
	var library []protoreflect.MessageDescriptor
	for _, text := range append(everyKind(), order) {
		ours, library = append(ours, mustCompile(f, text)), append(library, firstMessage(f, text))
	}
	f.Add(typicalOrder(f)[1:])
	f.Add([]byte("\xbb\x01\x08\x01\xbc\x01\x8a\x01\x02\x18\x01\xe2\x12\x02\x01\x02"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		for i := range ours {
			agree(t, ours[i], library[i], payload)
			if p := ours[i].Check(payload); p != nil && p.Reason == "" { // with its start as the indexes
				t.Fatalf("%x is refused without a reason", payload)
			}
		}
	})
}
