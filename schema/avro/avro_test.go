package avro

import (
	"fmt"
	"strings"
	"testing"

	"pandad/schema"
)

func source(text string, references ...schema.Reference) *schema.Source {
	return &schema.Source{Format: schema.Avro, Text: text, References: references}
}

func reference(name, text string, references ...schema.Reference) schema.Reference {
	return schema.Reference{Name: name, Source: source(text, references...)}
}

func mustCompile(t interface{ Fatalf(string, ...any) }, text string, references ...schema.Reference) schema.Schema {
	s, err := Compile(source(text, references...))
	if err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	return s
}

// record writes a record. Each field is `name type`, and then any further members.
func record(name string, fields ...string) string {
	var written []string
	for _, f := range fields {
		fieldName, rest, _ := strings.Cut(f, " ")
		written = append(written, fmt.Sprintf(`{"name":%q,"type":%s}`, fieldName, rest))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(written, ","))
}

// with adds members to an object.
func with(object, members string) string { return object[:len(object)-1] + "," + members + "}" }

func array(items string) string  { return `{"type":"array","items":` + items + `}` }
func mapOf(values string) string { return `{"type":"map","values":` + values + `}` }
func fixed(name string, size int) string {
	return fmt.Sprintf(`{"type":"fixed","name":%q,"size":%d}`, name, size)
}

func enum(name string, symbols ...string) string {
	return fmt.Sprintf(`{"type":"enum","name":%q,"symbols":["%s"]}`, name, strings.Join(symbols, `","`))
}

// doubling is a record that holds 2^levels of leaf.
func doubling(levels int, leaf string) string {
	text := record("R0", "leaf "+leaf)
	for i := 1; i <= levels; i++ {
		text = record(fmt.Sprint("R", i), "a "+text, fmt.Sprintf(`b "R%d"`, i-1))
	}
	return text
}

func TestStoredText(t *testing.T) {
	for _, c := range []struct{ text, canonical, normalized string }{
		{text: ` { "type" : "string" } `, canonical: `"string"`},
		{text: `[{"type":"null"}, "int"]`, canonical: `["null","int"]`},
		{
			text:       `{"z":{"b":1,"a":9007199254740993},"logicalType":"date","type":"int"}`,
			canonical:  `{"type":"int","z":{"b":1,"a":9007199254740993},"logicalType":"date"}`,
			normalized: `{"type":"int","logicalType":"date","z":{"a":9007199254740993,"b":1}}`,
		},
		{
			text:       `{"aliases":["a.Z","b.Y"],"symbols":["B","A"],"doc":"<\u00e9>\n","default":"A","name":"a.E","type":"enum"}`,
			canonical:  `{"type":"enum","name":"E","namespace":"a","doc":"<é>\n","symbols":["B","A"],"default":"A","aliases":["Z","b.Y"]}`,
			normalized: `{"type":"enum","name":"E","namespace":"a","doc":"<é>\n","symbols":["B","A"],"default":"A","aliases":["Z","b.Y"]}`,
		},
		{
			text:       record("a.R", `x "double","aliases":["q","p"],"order":"ascending","default":1.50`, `next ["null","a.R"]`),
			canonical:  `{"type":"record","name":"R","namespace":"a","fields":[{"name":"x","type":"double","default":1.50,"aliases":["q","p"]},{"name":"next","type":["null","R"]}]}`,
			normalized: `{"type":"record","name":"R","namespace":"a","fields":[{"name":"x","type":"double","default":1.50,"aliases":["p","q"]},{"name":"next","type":["null","R"]}]}`,
		},
		{
			text:      record("a.R", "x "+fixed("a.F", 1), "y "+with(fixed("G", 1), `"namespace":""`)),
			canonical: `{"type":"record","name":"R","namespace":"a","fields":[{"name":"x","type":{"type":"fixed","name":"F","size":1}},{"name":"y","type":{"type":"fixed","name":"G","namespace":"","size":1}}]}`,
		},
	} {
		if c.normalized == "" {
			c.normalized = c.canonical
		}
		if s := mustCompile(t, c.text); s.Canonical() != c.canonical || s.Normalized() != c.normalized {
			t.Errorf("%s gave\n%s\n%s\nwant\n%s\n%s", c.text, s.Canonical(), s.Normalized(), c.canonical, c.normalized)
		}
	}
}

func TestReferences(t *testing.T) {
	money := reference("Money", record("m.Money", `cents "long"`))
	references := []schema.Reference{
		reference("Line", record("Line", `price "m.Money"`), money),
		reference("Tax", record("Tax", `amount "m.Money"`), reference("under another name", money.Source.Text)),
	}
	text := record("Order", `line "Line"`, `tax "Tax"`, `total "m.Money","default":{"cents":0}`)
	s := mustCompile(t, text, references...)
	if s.Canonical() != text {
		t.Errorf("the stored text is %s", s.Canonical())
	}
	if p := s.Check([]byte{2, 2}); p == nil || p.Field != "total.cents" {
		t.Errorf("a short payload gave %v", p)
	}
	old := mustCompile(t, `["m.Money"]`, reference("Money", record("m.Money", `cents "string"`)))
	if p := mustCompile(t, `["m.Money"]`, money).CannotRead(old); len(p) != 1 || p[0].Field != "cents" {
		t.Errorf("a change in a reference gave %v", p)
	}
}

func TestRefusedSchemas(t *testing.T) {
	var many, heavy []schema.Reference
	for i := range schema.MaxReferences + 1 {
		many = append(many, reference(fmt.Sprint(i), fixed(fmt.Sprint("F", i), 1)))
	}
	for i := range 9 {
		heavy = append(heavy, reference(fmt.Sprint(i), fixed(fmt.Sprint("F", i), 1)+strings.Repeat(" ", 500<<10)))
	}
	nested := func(depth int) string {
		return strings.Repeat(`{"type":"array","items":`, depth) + `"int"` + strings.Repeat("}", depth)
	}
	mustCompile(t, nested(schema.MaxDepth))
	mustCompile(t, `"F255"`, many[:schema.MaxReferences]...)
	for want, s := range map[string]*schema.Source{
		"as JSON":                 source(`{"type":`),
		"text follows":            source(`"int" "int"`),
		"must be a name":          source(`7`),
		`field "x": unknown type`: source(record("R", `x "Missing"`)),
		"defined twice":           source(record("R", "x "+record("R"))),
		"invalid default":         source(record("R", `x "int","default":"one"`)),
		"duplicate":               source(`["int","int"]`),
		`needs a "size"`:          source(fixed("F", -1)),
		`needs "items"`:           source(`{"type":"array"}`),
		"nested over 100":         source(nested(schema.MaxDepth + 1)),
		"nested over 400":         source(strings.Repeat("[", 100_000)),
		"a name has over":         source(fixed(strings.Repeat("n", maxName+1), 1)),
		"the schema has over":     source(`"int"` + strings.Repeat(" ", schema.MaxText)),
		"over 256 references":     source(`"int"`, many...),
		"bytes together":          source(`"int"`, heavy...),
		`reference "r": unknown`:  source(`"int"`, reference("r", `"Missing"`)),
		"not an Avro schema":      source(`"int"`, schema.Reference{Name: "r", Source: &schema.Source{Format: schema.JSON, Text: "{}"}}),
	} {
		if _, err := Compile(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gave %v, want %q", s.Text, err, want)
		}
	}
}

var seeds = []string{
	`"int"`, `["null","string"]`, array(`"null"`), mapOf(`"bytes"`), with(enum("a.E", "A", "B"), `"default":"A","aliases":["F"]`),
	with(fixed("F", 4), `"logicalType":"decimal","precision":4,"scale":2`), doubling(2, `"boolean"`),
	record("a.R", `next ["null","R"],"default":null`, `x "float","aliases":["y"]`, "e "+with(fixed("G", 0), `"namespace":""`)), order,
}

// FuzzCompile requires that a stored text means what its source did, and is stored as itself.
func FuzzCompile(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Compile(source(text))
		if err != nil {
			return
		}
		if again := mustCompile(t, s.Canonical()); again.Canonical() != s.Canonical() || again.Normalized() != s.Normalized() {
			t.Fatalf("%s became %s", s.Canonical(), again.Canonical())
		}
		normal := mustCompile(t, s.Normalized())
		if normal.Canonical() != s.Normalized() {
			t.Fatalf("%s became %s", s.Normalized(), normal.Canonical())
		}
		if problems := append(s.CannotRead(normal), normal.CannotRead(s)...); len(problems) > 0 {
			t.Fatalf("against itself: %v", problems)
		}
	})
}

func TestALongChainOfReferences(t *testing.T) {
	last := reference("0", record("references", `n "int"`)) // the name that validation would give its own record
	name := "references"
	for i := 1; i < schema.MaxReferences; i++ {
		last = reference(fmt.Sprint(i), record(fmt.Sprint("R", i), fmt.Sprintf(`next ["null",%q]`, name)), last)
		name = fmt.Sprint("R", i)
	}
	if p := mustCompile(t, `"references"`, last).Check(nil); p == nil || p.Field != "n" {
		t.Errorf("got %v", p)
	}
}
