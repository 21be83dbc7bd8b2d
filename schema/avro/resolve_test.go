package avro

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	spec "github.com/twmb/avro"
	"pgregory.net/rapid"
)

func TestPrimitivesArePromoted(t *testing.T) {
	allowed := strings.Fields("int>long int>float int>double long>float long>double float>double string>bytes bytes>string")
	for _, writer := range kindNames[:kindRecord] {
		for _, reader := range kindNames[:kindRecord] {
			problems := mustCompile(t, `"`+reader+`"`).CannotRead(mustCompile(t, `"`+writer+`"`))
			if want := writer == reader || slices.Contains(allowed, writer+">"+reader); want != (len(problems) == 0) {
				t.Errorf("%s read as %s gave %v", writer, reader, problems)
			}
		}
	}
}

func TestResolution(t *testing.T) {
	decimal := func(precision, scale int) string {
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, precision, scale)
	}
	list := func(value string) string { return record("L", "v "+value, `next ["null","L"]`) }
	for _, c := range []struct{ name, writer, reader, want string }{
		{"field added with a default", record("R"), record("R", `a "int","default":1`), ""},
		{"field added", record("R"), record("R", `a "int"`), "field a: the writer does not have it"},
		{"nullable field added without a default", record("R"), record("R", `a ["null","int"]`), "field a: the writer does not have it"},
		{"field removed", record("R", `a "int"`), record("R"), ""},
		{"fields reordered", record("R", `a "int"`, `b "string"`), record("R", `b "string"`, `a "long"`), ""},
		{"a default excuses no type", record("R", `a "string"`), record("R", `a "int","default":1`), "field a: the writer's string cannot be read as int"},
		{"field renamed with an alias", record("R", `a "int"`), record("R", `b "int","aliases":["a"]`), ""},
		{"aliased field of another type", record("R", `a "long"`), record("R", `b "int","aliases":["a"]`), "field b: the writer's long"},
		{"the writer's aliases do not count", record("R", `a "int","aliases":["b"]`), record("R", `b "int"`), "field b: the writer does not"},
		{"record renamed", record("R"), record("S"), "the writer's record R is named S"},
		{"record renamed with an alias", record("n.R"), with(record("n.S"), `"aliases":["R"]`), ""},
		{"alias in another namespace", record("n.R"), with(record("m.S"), `"aliases":["R"]`), "is named m.S"},
		{"alias in full", record("n.R"), with(record("m.S"), `"aliases":["n.R"]`), ""},
		{"namespace changed", record("n.R"), record("m.R"), ""},
		{"record to enum", record("R"), enum("R", "A"), "record R cannot be read as enum R"},
		{"symbols added and reordered", enum("E", "A", "B"), enum("E", "C", "B", "A"), ""},
		{"symbol removed", enum("E", "A", "B"), enum("E", "A"), "lacks the writer's symbol B"},
		{"symbol removed with a default", enum("E", "A", "B"), with(enum("E", "A"), `"default":"A"`), ""},
		{"a field's default is not the enum's", record("R", "e "+enum("E", "A", "B")), record("R", "e "+enum("E", "A")+`,"default":"A"`), "field e: the reader's enum E lacks"},
		{"enum renamed", enum("E", "A"), enum("F", "A"), "is named F"},
		{"fixed resized", fixed("F", 4), fixed("F", 8), "4 bytes for the writer and 8"},
		{"fixed renamed with an alias", fixed("F", 4), with(fixed("G", 4), `"aliases":["F"]`), ""},
		{"fixed to bytes", fixed("F", 4), `"bytes"`, "cannot be read as bytes"},
		{"items promoted", array(`"int"`), array(`"double"`), ""},
		{"values narrowed", record("R", "m "+mapOf(record("V", `x "long"`))), record("R", "m "+mapOf(record("V", `x "int"`))), "field m[].x: the writer's long"},
		{"array to map", array(`"int"`), mapOf(`"int"`), "array cannot be read as map"},
		{"into a union", `"int"`, `["null","long"]`, ""},
		{"into a union without it", `"string"`, `["null","long"]`, "no branch for the writer's string"},
		{"out of a union", `["int","float"]`, `"double"`, ""},
		{"out of a nullable union", `["null","int"]`, `"int"`, "null cannot be read as int"},
		{"branch added", `["null","int"]`, `["string","int","null"]`, ""},
		{"branch removed", `["null","int","string"]`, `["null","int"]`, "no branch for the writer's string"},
		{"fault inside a branch", `["null",` + record("R") + `]`, `["null",` + record("R", `a "int"`) + `]`, "field a: "},
		{"the full name picks the branch", record("b.R"), `[` + record("a.R", `x "int"`) + `,` + record("b.R") + `]`, ""},
		{"an alias picks the branch", record("R"), `["null",` + with(record("S"), `"aliases":["R"]`) + `]`, ""},
		{"recursive", list(`"int"`), list(`"long"`), ""},
		{"recursive and narrowed", list(`"long"`), list(`"int"`), "field v: the writer's long"},
		{"logical type dropped", `{"type":"int","logicalType":"date"}`, `"long"`, ""},
		{"precision grown", decimal(5, 2), decimal(9, 2), ""},
		{"precision shrunk", decimal(9, 2), decimal(5, 2), "decimal(9,2) cannot be read as decimal(5,2)"},
		{"scale changed", decimal(9, 2), decimal(9, 3), "keep the scale"},
		{"2^90 ways to one type", doubling(90, `"int"`), doubling(90, `"long"`), ""},
		{"2^90 ways to one fault", doubling(90, `"long"`), doubling(90, `"int"`), ".a.leaf: the writer's long"},
	} {
		problems := mustCompile(t, c.reader).CannotRead(mustCompile(t, c.writer))
		if c.want == "" && len(problems) > 0 || c.want != "" && (len(problems) != 1 || !strings.Contains(problems[0].String(), c.want)) {
			t.Errorf("%s: got %v, want %q", c.name, problems, c.want)
		}
	}
}

func TestComparisonIsBounded(t *testing.T) {
	// Each of the writer's records meets the reader's one, which has as many fields.
	var writers, readers, wide []string
	for i := range 2000 {
		writers = append(writers, fmt.Sprintf("f%d %s", i, record(fmt.Sprintf("n%d.T", i))))
		readers = append(readers, fmt.Sprintf(`f%d "T"`, i))
		wide = append(wide, fmt.Sprintf(`w%d "int","default":0`, i))
	}
	readers[0] = "f0 " + record("T", wide...)
	reader := mustCompile(t, record("R", readers...))
	if p := reader.CannotRead(mustCompile(t, record("R", writers...))); len(p) != 1 || !strings.Contains(p[0].Reason, "steps to compare") {
		t.Errorf("got %v", p)
	}
	if p := reader.CannotRead(mustCompile(t, record("R"))); len(p) != maxProblems {
		t.Errorf("got %d problems", len(p))
	}
}

func TestResolutionAgreesWithTheLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		writer, _ := drawType(t, "T", 2)
		for range 10 {
			reader, _ := drawType(t, "T", 2)
			problems := mustCompile(t, reader).CannotRead(mustCompile(t, writer))
			if err := spec.CheckCompatibility(spec.MustParse(writer), spec.MustParse(reader)); (err == nil) != (len(problems) == 0) {
				t.Fatalf("%s read as %s: we say %v, the library %v", writer, reader, problems, err)
			}
		}
	})
}

// FuzzCannotRead requires a reason for each problem, and that the stored texts compare as their sources do.
func FuzzCannotRead(f *testing.F) {
	for i, seed := range seeds {
		f.Add(seed, seed)
		f.Add(seed, seeds[(i+1)%len(seeds)])
	}
	f.Fuzz(func(t *testing.T, readerText, writerText string) {
		reader, readerErr := Compile(source(readerText))
		writer, writerErr := Compile(source(writerText))
		if readerErr != nil || writerErr != nil {
			return
		}
		problems := reader.CannotRead(writer)
		if again := mustCompile(t, reader.Canonical()).CannotRead(mustCompile(t, writer.Normalized())); !slices.Equal(problems, again) {
			t.Fatalf("%v, and as stored %v", problems, again)
		}
		for _, p := range problems {
			if p.Reason == "" {
				t.Fatalf("%v has no reason", p)
			}
		}
	})
}
