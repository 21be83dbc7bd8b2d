package protobuf

import (
	"slices"
	"strings"
	"testing"

	"pandad/schema"
)

func TestTypesChangeWithinTheirGroup(t *testing.T) {
	groups := []string{"int32 uint32 int64 uint64 bool E F", "sint32 sint64", "string bytes", "fixed32 sfixed32", "fixed64 sfixed64", "float", "double", "A", "B"}
	group, schemas := map[string]int{}, map[string]*compiled{}
	for i, names := range groups {
		for name := range strings.FieldsSeq(names) {
			group[name] = i
			schemas[name] = mustCompile(t, proto3+"message M { "+name+" f = 1; } message A {} message B {} enum E { E0 = 0; } enum F { F0 = 0; }")
		}
	}
	for writer := range schemas {
		for reader := range schemas {
			if problems := schemas[reader].CannotRead(schemas[writer]); (group[reader] == group[writer]) != (len(problems) == 0) {
				t.Errorf("%s read as %s gave %v", writer, reader, problems)
			}
		}
	}
}

func TestEvolution(t *testing.T) {
	m2 := func(body string) string { return proto2 + "message M { " + body + " }" }
	m3 := func(body string) string { return proto3 + "package p; message M { " + body + " }" }
	for _, c := range []struct{ name, writer, reader, want string }{
		{"field added", m3(""), m3("int32 a = 1;"), ""},
		{"field removed", m3("int32 a = 1;"), m3("reserved 1;"), ""},
		{"field renamed", m3("int32 a = 1;"), m3("int32 b = 1;"), ""},
		{"number reused", m3("int32 a = 500;"), m3("string b = 500;"), "field M.b: the writer's int32 cannot be read as string"},
		{"nested type changed", m3("message N { float a = 1; }"), m3("message N { double a = 1; }"), "field M.N.a: "},
		{"package changed", m3(""), proto3 + "package q; message M {}", `the package is "p" for the writer and "q"`},
		{"syntax changed", m2("optional int32 a = 1;"), proto3 + "message M { int32 a = 1; }", ""},
		{"message added before", m3(""), proto3 + "package p; message L {} message M {}", ""},
		{"message removed", m3("") + "message N {}", m3(""), "lacks the writer's message p.N"},
		{"nested message removed", m3("message N {}"), m3(""), "lacks the writer's message p.M.N"},
		{"enum and values removed", m3("enum E { A = 0; B = 1; } enum F { C = 0; }"), m3("enum E { A = 0; }"), ""},
		{"recursive", m3("M next = 1; int32 a = 2;"), m3("M next = 1; int64 a = 2;"), ""},
		{"made optional", m3("int32 a = 1;"), m3("optional int32 a = 1;"), ""},
		{"optional removed", m3("optional int32 a = 1;"), m3(""), ""},
		{"string made repeated", m3("string a = 1;"), m3("repeated string a = 1;"), ""},
		{"message made singular", m3("repeated M a = 1;"), m3("M a = 1;"), ""},
		{"number made singular", m3("repeated int32 a = 1;"), m3("int32 a = 1;"), "field M.a: it is repeated in only one"},
		{"number made repeated", m2("optional int32 a = 1;"), m2("repeated int32 a = 1;"), "field M.a: it is repeated in only one"},
		{"required added", m2(""), m2("required int32 a = 1;"), "field M.a: the reader requires it"},
		{"made required", m2("optional string a = 1;"), m2("required string a = 1;"), "field M.a: the reader requires it"},
		{"required removed", m2("required int32 a = 1;"), m2(""), "field M.a: the writer requires it"},
		{"required made optional", m2("required int32 a = 1;"), m2("optional int32 a = 1;"), ""},
		{"group to message", m2("optional group G = 1 {}"), m2("optional G g = 1; message G {}"), "group M.G cannot be read as message M.G"},
		{"oneof added", m3(""), m3("oneof o { int32 a = 1; int32 b = 2; }"), ""},
		{"oneof renamed", m3("oneof o { int32 a = 1; int32 b = 2; }"), m3("oneof p { int32 a = 1; int32 b = 2; }"), ""},
		{"oneof dissolved", m3("oneof o { int32 a = 1; int32 b = 2; }"), m3("int32 a = 1; int32 b = 2;"), ""},
		{"added to a oneof", m3("oneof o { int32 a = 1; }"), m3("oneof o { int32 a = 1; int32 b = 2; }"), ""},
		{"removed from a oneof", m3("oneof o { int32 a = 1; int32 b = 2; }"), m3("oneof o { int32 a = 1; }"), "field M.b: it is in the writer's oneof o"},
		{"moved out of a oneof", m3("oneof o { int32 a = 1; int32 b = 2; }"), m3("oneof o { int32 a = 1; } int32 b = 2;"), "field M.b: it is in the writer's oneof o"},
		{"one moved to a new oneof", m3("int32 a = 1;"), m3("oneof o { int32 a = 1; int32 b = 2; }"), ""},
		{"two moved to a new oneof", m3("int32 a = 1; int32 b = 2;"), m3("oneof o { int32 a = 1; int32 b = 2; }"), "field M.b: the writer can set it together with a"},
		{"moved to an existing oneof", m3("oneof o { int32 a = 1; } int32 b = 2;"), m3("oneof o { int32 a = 1; int32 b = 2; }"), "field M.b: the writer can set"},
		{"oneofs merged", m3("oneof o { int32 a = 1; } oneof p { int32 b = 2; }"), m3("oneof o { int32 a = 1; int32 b = 2; }"), "field M.b: the writer can set"},
		{"map renamed and widened", m3("map<int32, M> a = 1;"), m3("map<int64, M> b = 1;"), ""},
		{"map removed", m3("map<int32, M> a = 1;"), m3(""), ""},
		{"map value changed", m3("map<string, int32> a = 1;"), m3("map<string, string> a = 1;"), "field M.a.value: the writer's int32"},
		{"map to its entries", m3("map<string, int32> a = 1;"), m3("repeated P a = 1; message P { string k = 1; int32 v = 2; }"), ""},
		{"map to a string", m3("map<string, int32> a = 1;"), m3("string a = 1;"), "the writer's map cannot be read as string"},
	} {
		problems := mustCompile(t, c.reader).CannotRead(mustCompile(t, c.writer))
		if c.want == "" && len(problems) > 0 || c.want != "" && (len(problems) != 1 || !strings.Contains(problems[0].String(), c.want)) {
			t.Errorf("%s: got %v, want %q", c.name, problems, c.want)
		}
	}
}

func TestAChangeInAReferenceCounts(t *testing.T) {
	using := func(kind string) *compiled {
		return mustCompile(t, proto3+`import "m"; message M { m.Money a = 1; m.Money b = 2; }`, reference("m", proto3+"package m; message Money { "+kind+" cents = 1; }"))
	}
	if p := using("double").CannotRead(using("int64")); len(p) != 1 || p[0].Field != "m.Money.cents" {
		t.Errorf("got %v", p)
	}
}

// FuzzCannotRead requires that normalizing changes no verdict, and a reason for each problem.
func FuzzCannotRead(f *testing.F) {
	for i, text := range samples {
		f.Add(text, text)
		f.Add(text, samples[(i+1)%len(samples)])
	}
	f.Add(proto3+"message M { oneof o { int32 a = 1; M b = 2; } map<int32, M> c = 3; }", proto3+"message M { bool a = 1; M b = 2; repeated M c = 3; }")
	f.Fuzz(func(t *testing.T, readerText, writerText string) {
		reader, readerErr := Compile(source(readerText))
		writer, writerErr := Compile(source(writerText))
		if readerErr != nil || writerErr != nil {
			return
		}
		problems := reader.CannotRead(writer)
		if again := mustCompile(t, reader.Normalized()).CannotRead(mustCompile(t, writer.Normalized())); (len(again) == 0) != (len(problems) == 0) {
			t.Fatalf("%v, and normalized %v", problems, again)
		}
		if slices.ContainsFunc(problems, func(p schema.Problem) bool { return p.Reason == "" }) {
			t.Fatalf("%v lacks a reason", problems)
		}
	})
}
