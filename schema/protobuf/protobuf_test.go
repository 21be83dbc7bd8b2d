package protobuf

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"pandad/schema"
)

const (
	proto2  = `syntax = "proto2"; `
	proto3  = `syntax = "proto3"; `
	edition = `edition = "2023"; `
)

type failer interface{ Fatalf(string, ...any) }

func source(text string, references ...schema.Reference) *schema.Source {
	return &schema.Source{Format: schema.Protobuf, Text: text, References: references}
}

func reference(name, text string, references ...schema.Reference) schema.Reference {
	return schema.Reference{Name: name, Source: source(text, references...)}
}

func mustCompile(t failer, text string, references ...schema.Reference) *compiled {
	s, err := Compile(source(text, references...))
	if err != nil {
		t.Fatalf("%.2000s: %v", text, err)
	}
	return s.(*compiled)
}

// describe compiles text with the library alone.
func describe(t failer, text string) protoreflect.FileDescriptor {
	files := map[string]string{rootName: text, "confluent/meta.proto": confluentMeta}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(files)})}
	linked, err := compiler.Compile(context.Background(), rootName)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return linked[0]
}

func serialize(t failer, file *descriptorpb.FileDescriptorProto) string {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(file)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return base64.StdEncoding.EncodeToString(encoded)
}

func deserialize(t failer, text string) *descriptorpb.FileDescriptorProto {
	file := &descriptorpb.FileDescriptorProto{}
	encoded, err := base64.StdEncoding.DecodeString(text)
	if err := errors.Join(err, proto.Unmarshal(encoded, file)); err != nil {
		t.Fatalf("%v", err)
	}
	return file
}

// samples use every part of the language between them.
var samples = []string{
	order,
	proto2 + `package a.b; import "google/protobuf/descriptor.proto"; option java_package = "x\"y";
	message Rule { optional float low = 1; repeated Rule any = 2; optional E e = 3; optional group G = 4 { optional bool on = 1; } extensions 9; }
	enum E { option allow_alias = true; TWO = 2; NEGATIVE = -1; DEUX = 2 [deprecated = true]; reserved 5 to max, -9 to -7; reserved "OLD"; }
	extend Rule { optional string note = 9; }
	extend google.protobuf.FieldOptions { optional Rule rule = 5000; repeated int32 marks = 5001; }
	message M {
	  message First {} map<int32, First> by_id = 1; message Second { optional M a = 1 [(a.b.marks) = 1]; }
	  required bytes b = 2 [default = "\000\xff'é\n", json_name = "B", (marks) = 2, (marks) = -1];
	  optional double d = 3 [default = -inf, (rule) = { low: 1e-9 any { e: NEGATIVE } any {} G { on: true } [a.b.note]: "n" }];
	  optional E e = 4 [default = DEUX]; repeated sint32 packed = 5 [packed = true];
	  oneof choice { group Pick = 7 { required fixed32 x = 1; } uint64 u = 6 [default = 18446744073709551615]; }
	  extensions 100 to 199, 1000 to max; reserved 8, 20 to 29; reserved "gone";
	  extend M { repeated group More = 100 {} }
	}
	service S { option deprecated = true; rpc Watch(stream M) returns (stream Rule) { option deprecated = true; } rpc Get(M) returns (M); }`,
	proto3 + `package p; import public "google/protobuf/any.proto"; import "confluent/meta.proto";
	message string {} message T {}
	message M {
	  option (confluent.message_meta) = { doc: "d" params [{ key: "b" value: "2" }, { key: "a" value: "1" }] };
	  message T {} message google {}
	  .p.T outer = 1; T inner = 2; .google.protobuf.Any any = 3; .p.string odd = 4;
	  optional int32 _under_score_ = 5 [(confluent.field_meta).tags = "PII"];
	}`,
	edition + `option features.field_presence = IMPLICIT; enum E { option features.enum_type = CLOSED; ONE = 1; }
	message M { reserved old; M m = 1 [features.message_encoding = DELIMITED]; int32 r = 2 [features.field_presence = LEGACY_REQUIRED];
	  repeated int32 n = 3 [features.repeated_field_encoding = EXPANDED]; map<string, string> s = 4 [features.utf8_validation = NONE]; }`,
}

func TestBothFormsAreOneSchema(t *testing.T) {
	for _, text := range samples {
		want := protodesc.ToFileDescriptorProto(describe(t, text))
		fromSource := mustCompile(t, text)
		if got := deserialize(t, fromSource.Serialized()); !proto.Equal(got, deserialize(t, serialize(t, want))) {
			t.Errorf("the stored text means something else:\n%s\n%v\n%v", fromSource.Canonical(), got, want)
		}
		// Python's descriptors have a name of their own, and only the JSON names that the source gives.
		want.Name = new("shop/order.proto")
		for _, m := range want.GetMessageType() {
			for _, f := range m.GetField() {
				if f.GetJsonName() == defaultJSONName(protoreflect.Name(f.GetName())) {
					f.JsonName = nil
				}
			}
		}
		got := mustCompile(t, serialize(t, want))
		if got.Canonical() != fromSource.Canonical() || got.Normalized() != fromSource.Normalized() || got.Serialized() != fromSource.Serialized() {
			t.Errorf("from a descriptor:\n%s\nfrom source:\n%s", got.Canonical(), fromSource.Canonical())
		}
	}
}

func TestStoredText(t *testing.T) {
	s := mustCompile(t, proto3+`package p; /* gone */ enum E { Z = 0; B = 2; A = 1; }
		message M { .p.E e = 2; reserved 6, 4 to 5; oneof o { string y = 3; M x = 1; } }`)
	const head = "syntax = \"proto3\";\npackage p;\n\nmessage M {\n"
	if want := head + "  reserved 6;\n  reserved 4 to 5;\n  E e = 2;\n  oneof o {\n    string y = 3;\n    M x = 1;\n  }\n}\n\nenum E {\n  Z = 0;\n  B = 2;\n  A = 1;\n}\n"; s.Canonical() != want {
		t.Errorf("Canonical is\n%s", s.Canonical())
	}
	if want := head + "  reserved 4 to 6;\n  oneof o {\n    M x = 1;\n    string y = 3;\n  }\n  E e = 2;\n}\n\nenum E {\n  Z = 0;\n  A = 1;\n  B = 2;\n}\n"; s.Normalized() != want {
		t.Errorf("Normalized is\n%s", s.Normalized())
	}
}

func TestMessagesKeepTheirIndexes(t *testing.T) {
	s := mustCompile(t, proto3+`message Z { message Y {} map<int32, int32> b = 2; message X {} map<int32, int32> a = 1; } message A {}`)
	for _, text := range []string{s.Canonical(), s.Normalized()} {
		top := describe(t, text).Messages()
		if nested := top.Get(0).Messages(); top.Get(1).Name() != "A" || nested.Get(0).Name() != "Y" || nested.Get(2).Name() != "X" {
			t.Errorf("messages moved in\n%s", text)
		}
	}
}

func TestMapsAsJavaSendsThem(t *testing.T) {
	java := proto3 + `package p; message M { repeated .p.M.MyLabelsEntry my_labels = 1; optional int32 n = 2;
		message MyLabelsEntry { option map_entry = true; optional string key = 1; .p.M value = 2; } }`
	want := mustCompile(t, proto3+`package p; message M { map<string, M> my_labels = 1; optional int32 n = 2; }`)
	if got := mustCompile(t, java); got.Canonical() != want.Canonical() {
		t.Errorf("got\n%s", got.Canonical())
	}
	mustCompile(t, proto3+`import "m.proto"; message N { p.M m = 1; }`, reference("m.proto", java))
}

func TestReferences(t *testing.T) {
	moneyText := proto3 + `package m; message Money { string currency = 1; }`
	for _, text := range []string{moneyText, mustCompile(t, moneyText).Serialized()} {
		money := reference("money.proto", text)
		references := []schema.Reference{
			reference("line.proto", proto3+`import "money.proto"; message Line { m.Money price = 1; }`, money),
			reference("all.proto", proto3+`import public "money.proto";`, money),
		}
		s := mustCompile(t, proto3+`import "line.proto"; import "all.proto"; message Order { Line line = 1; m.Money total = 2; }`, references...)
		if p := s.Check([]byte("\x00\x0a\x04\x0a\x02\x08\x01")); p == nil || p.Field != "line.price.currency" {
			t.Errorf("got %v", p)
		}
		if again := mustCompile(t, s.Serialized(), references...); again.Canonical() != s.Canonical() {
			t.Errorf("from a descriptor:\n%s", again.Canonical())
		}
	}
}

// Some serializers register the built-in files, and then name them as references.
func TestBuiltInFiles(t *testing.T) {
	files := append([]protoreflect.FileDescriptor{
		descriptorpb.File_google_protobuf_descriptor_proto, pluginpb.File_google_protobuf_compiler_plugin_proto,
		googleFile("google/protobuf/struct.proto"), googleFile("google/protobuf/any.proto"),
	}, googleTypes...)
	text := proto3 + `import "confluent/types/decimal.proto"; import "google/protobuf/type.proto";`
	var references []schema.Reference
	for _, file := range files {
		text += fmt.Sprintf("import %q;", file.Path())
		registered := mustCompile(t, serialize(t, protodesc.ToFileDescriptorProto(file)))
		references = append(references, reference(file.Path(), registered.Canonical()))
	}
	text += `message M { confluent.type.Decimal d = 1; google.type.Money m = 2; google.protobuf.Value v = 3; }`
	if with, without := mustCompile(t, text, references...), mustCompile(t, text); with.Canonical() != without.Canonical() {
		t.Errorf("%s\n%s", with.Canonical(), without.Canonical())
	}
}

func TestAnImportNeverReadsAFile(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	if err := os.MkdirAll("google/protobuf", 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"here.proto", "google/protobuf/here.proto", filepath.Join(dir, "here.proto"), "../" + filepath.Base(dir) + "/here.proto"} {
		if err := os.WriteFile(name, []byte(proto3+"message Here {}"), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, text := range []string{proto3 + fmt.Sprintf("import %q;", name), serialize(t, &descriptorpb.FileDescriptorProto{Dependency: []string{name}})} {
			if _, err := Compile(source(text)); err == nil || !strings.Contains(err.Error(), "add a reference") {
				t.Errorf("importing %s gave %v", name, err)
			}
		}
	}
}

func TestRefusedSchemas(t *testing.T) {
	var many, heavy []schema.Reference
	for i := range schema.MaxReferences + 1 {
		many = append(many, reference(fmt.Sprint(i), proto3))
	}
	for i := range 9 {
		heavy = append(heavy, reference(fmt.Sprint(i), proto3+strings.Repeat(" ", 500<<10)))
	}
	diamonds := []schema.Reference{reference("a0", proto3), reference("b0", proto3)}
	for i := range 60 {
		text := proto3 + fmt.Sprintf(`import public "a%d"; import public "b%d";`, i, i)
		diamonds = append(diamonds, reference(fmt.Sprint("a", i+1), text), reference(fmt.Sprint("b", i+1), text))
	}
	long := strings.Repeat("n", maxName+1)
	described := func(m *descriptorpb.DescriptorProto) *schema.Source {
		return source(serialize(t, &descriptorpb.FileDescriptorProto{MessageType: []*descriptorpb.DescriptorProto{m}}))
	}
	for _, c := range []struct {
		source *schema.Source
		want   string
	}{
		{source(" "), "is empty"},
		{source("\"\\\xff"), "not valid UTF-8"},
		{source("abcd"), "neither .proto source nor"},
		{source(proto3 + "\nmessage {"), ":2:9: syntax error"},
		{source(proto3 + "message M { Missing m = 1; }"), "unknown type Missing"},
		{source(proto3 + "message M { int32 a = 1; int32 b = 1; }"), "same tag"},
		{source(proto3 + "message M { repeated E e = 1; message E { option map_entry = true; } }"), "invalid map"},
		{source(proto3 + strings.Repeat("message M {", 20_000) + strings.Repeat("}", 20_000)), "nested over 100"},
		{source(proto3 + "option (o) = " + strings.Repeat("{a", 20_000) + ":1" + strings.Repeat("}", 20_000) + ";"), "nested over 100"},
		{source(proto3 + "option (o)" + strings.Repeat(".a", 20_000) + " = 1;"), "nested over 100"},
		{source(proto3 + "message " + long + " {}"), "a name has over"},
		{described(&descriptorpb.DescriptorProto{Field: slices.Repeat([]*descriptorpb.FieldDescriptorProto{{}}, maxFields+1)}), "over 4096 fields"},
		{described(&descriptorpb.DescriptorProto{Name: &long}), "a name has over"},
		{described(&descriptorpb.DescriptorProto{Name: new("M {} message N")}), "invalid"},
		{source(proto3 + strings.Repeat(" ", schema.MaxText)), "the schema has over"},
		{source(proto3, many...), "over 256 references"},
		{source(proto3, heavy...), "bytes together"},
		{source(proto3+`import "a60"; message M { Missing m = 1; }`, diamonds...), "public imports"},
		{source(proto3+`import "a";`, reference("a", proto3+`import "b";`), reference("b", proto3+`import "a";`)), "imports itself"},
		{source(proto3+`import "a"; message M {}`, reference("a", proto3+`message M {}`)), "already defined"},
		{source(proto3, schema.Reference{Name: "r", Source: &schema.Source{Format: schema.Avro}}), "not a Protobuf schema"},
	} {
		if _, err := Compile(c.source); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80s gave %.300v, want %q", c.source.Text, err, c.want)
		}
	}
}

// requireStable requires that each form of a schema compiles to the same schema.
func requireStable(t *testing.T, text string) {
	result, err := Compile(source(text))
	if errors.Is(err, errCompilerFailed) {
		t.Fatal(err)
	}
	if err != nil {
		return
	}
	s := result.(*compiled)
	if again := mustCompile(t, s.Canonical()); again.Canonical() != s.Canonical() || again.Normalized() != s.Normalized() {
		t.Fatalf("%s\nbecame\n%s", s.Canonical(), again.Canonical())
	}
	normal := mustCompile(t, s.Normalized())
	if normal.Normalized() != s.Normalized() {
		t.Fatalf("%s\nbecame\n%s", s.Normalized(), normal.Normalized())
	}
	if problems := append(s.CannotRead(normal), normal.CannotRead(s)...); len(problems) > 0 {
		t.Fatalf("against itself: %v", problems)
	}
}

func FuzzCompile(f *testing.F) {
	for _, text := range samples {
		f.Add(text)
	}
	f.Fuzz(requireStable)
}

func FuzzCompileDescriptor(f *testing.F) {
	for _, text := range samples {
		encoded, _ := base64.StdEncoding.DecodeString(mustCompile(f, text).Serialized())
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) { requireStable(t, base64.StdEncoding.EncodeToString(encoded)) })
}
