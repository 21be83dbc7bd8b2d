package jsonschema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pandad/schema"
)

const (
	draft4    = `"$schema":"http://json-schema.org/draft-04/schema#",`
	draft6    = `"$schema":"http://json-schema.org/draft-06/schema#",`
	draft2019 = `"$schema":"https://json-schema.org/draft/2019-09/schema",`
	draft2020 = `"$schema":"https://json-schema.org/draft/2020-12/schema",`
)

func source(text string, references ...schema.Reference) *schema.Source {
	return &schema.Source{Format: schema.JSON, Text: text, References: references}
}

func named(name, text string, references ...schema.Reference) schema.Reference {
	return schema.Reference{Name: name, Source: source(text, references...)}
}

func mustCompile(t testing.TB, text string, references ...schema.Reference) schema.Schema {
	t.Helper()
	s, err := Compile(source(text, references...))
	if err != nil {
		t.Fatalf("%s: %v", clip(text), err)
	}
	return s
}

// series joins count copies of format with commas. In each, %[1]d is its index and %[2]d the next.
func series(count int, format string) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = strings.NewReplacer("%[1]d", fmt.Sprint(i), "%[2]d", fmt.Sprint(i+1)).Replace(format)
	}
	return strings.Join(parts, ",")
}

// chain is a schema of definitions, each made by link, in which NEXT refers to the following one.
func chain(length int, link, last string) string {
	link = strings.ReplaceAll(link, "NEXT", `{"$ref":"#/definitions/d%[2]d"}`)
	return fmt.Sprintf(`{"$ref":"#/definitions/d0","definitions":{%s,"d%d":%s}}`, series(length, `"d%[1]d":`+link), length, last)
}

func TestBadSchemasAreRefusedWithTheCause(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{``, "empty"},
		{`{"type":`, "not JSON"},
		{`{} {}`, "data follows"},
		{`{"type":"string","type":"integer"}`, "duplicate"},
		{`3`, "breaks the rules"},
		{`{"properties":{"a":{"type":"text"}}}`, "#/properties/a/type breaks the rules"},
		{`{"multipleOf":0}`, "multipleOf"},
		{`{"$ref":"#/definitions/absent"}`, "not found"},
		{`{"$schema":"http://json-schema.org/draft-03/schema#"}`, "not a known draft"},
		{`{"pattern":"^(?!a)"}`, "lookaround"},
		{`{"pattern":"` + strings.Repeat("a", maxPatternText+1) + `"}`, "4096 bytes"},
		{`{"pattern":"` + strings.Repeat("a{1000}", 300) + `"}`, "repeats written out"},
		{`{"pattern":"(?i)` + strings.Repeat(`[B-\\uffff]`, 50) + `"}`, "repeats written out"},
		{`{"maximum":1e999999999}`, "power of ten"},
		{`{"enum":[1e-99999999999999999999]}`, "power of ten"},
		{`{"const":` + strings.Repeat("1", 401) + `}`, "significant digits"},
		{`{"maxLength":1e30}`, "below 2^63"},
		{`{"$ref":"#"}`, "loops"},
		{`{"anyOf":[{"type":"null"},{"not":{"$ref":"#"}}]}`, "loops"},
		{chain(30, `{"allOf":[NEXT,NEXT]}`, `{}`), "subschemas to one value"},
		{chain(30, `{"oneOf":[NEXT,NEXT]}`, `{}`), "subschemas to one value"},
		{chain(200, `NEXT`, `{}`), "in a row"},
		{chain(maxTargets, `{"items":NEXT}`, `{}`), "different values of $ref"},
		{strings.Repeat(`{"not":`, 101) + `{}` + strings.Repeat(`}`, 101), "nested more than 100"},
		{`{"anyOf":[` + series(maxParts, `{}`) + `]}`, "more than 5000 objects"},
		{`{"properties":{"` + strings.Repeat("n", 100_000) + `":{"anyOf":[` + series(100, `{}`) + `]}}}`, "paths"},
		{`{"title":"` + strings.Repeat("n", schema.MaxText) + `"}`, "524288 bytes"},
		{`{` + draft2020 + `"$ref":"a","$defs":{"a":{"$id":"a","$dynamicAnchor":"x","$ref":"b"},
			"b":{"$id":"b","$dynamicAnchor":"x","items":{"$dynamicRef":"#x"}}}}`, "several schemas"},
	} {
		if _, err := Compile(source(c.text)); err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 1000 {
			t.Errorf("%s: got %v, want %q", clip(c.text), err, c.want)
		}
	}
}

func TestNoFileOrURLIsRead(t *testing.T) {
	const valid = `{"type":"object"}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("fetched %s", r.URL)
		fmt.Fprint(w, valid)
	}))
	defer server.Close()
	directory := t.TempDir()
	t.Chdir(directory)
	path := filepath.Join(directory, "other.json")
	if err := os.WriteFile(path, []byte(valid), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, location := range []string{"other.json", path, "file://" + path, server.URL + "/other.json"} {
		for _, format := range []string{
			`{"$ref":%q}`, `{"$schema":%q}`, `{` + draft2020 + `"$dynamicRef":%q}`, `{` + draft2019 + `"$recursiveRef":%q}`,
			`{"$id":"%s/../self.json","items":{"$ref":"other.json"}}`, `{"items":{"$id":"inner","$schema":%q}}`,
		} {
			text := fmt.Sprintf(format, location)
			if _, err := Compile(source(text)); err == nil {
				t.Errorf("%s compiled", text)
			}
		}
		// As a name, the same location is only a name.
		s := mustCompile(t, fmt.Sprintf(`{"$ref":%q}`, location), named(location, `{"type":"integer"}`))
		if problem := s.Check([]byte(`1`)); problem != nil {
			t.Errorf("%s: %v", location, problem)
		}
	}
}

func TestReferences(t *testing.T) {
	zip := named("zip.json", `{"definitions":{"zip":{"type":"integer"}}}`)
	const address = `"properties":{"zip":{"$ref":"zip.json#/definitions/zip"}}}`
	for _, c := range []struct{ id, name, innerID string }{
		{"", "address.json", ""},
		{"", "common/address.json", ""},
		{"", "https://example.com/address.json", ""},
		{`"$id":"https://example.com/a/person.json",`, "address.json", ""},
		{`"$id":"https://example.com/a/person.json",`, "address.json", `"$id":"https://example.org/b/address.json",`},
	} {
		s := mustCompile(t, `{`+c.id+`"properties":{"home":{"$ref":"`+c.name+`"}}}`, named(c.name, `{`+c.innerID+address, zip))
		good, bad := s.Check([]byte(`{"home":{"zip":1}}`)), s.Check([]byte(`{"home":{"zip":"1"}}`))
		if good != nil || bad == nil || bad.Field != "home.zip" {
			t.Errorf("%+v: got %v and %v", c, good, bad)
		}
	}
	for want, references := range map[string][]schema.Reference{
		"not among the schema's references": nil,
		"its format is AVRO":                {{Name: "a", Source: &schema.Source{Format: schema.Avro, Text: `"int"`}}},
		"two different schemas":             {named("zip.json", `{}`), named("a", `{}`, zip)},
	} {
		if _, err := Compile(source(`{"$ref":"a"}`, references...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCanonicalAndNormalized(t *testing.T) {
	s := mustCompile(t, `{ "type": "number", "title": "\u0061 <b>",
		"enum": [1.50, 1e2, -0, 9007199254740993, 1E+30, 0.001] }`)
	if want := `{"type":"number","title":"\u0061 <b>","enum":[1.50,1e2,-0,9007199254740993,1E+30,0.001]}`; s.Canonical() != want {
		t.Errorf("canonical: %s", s.Canonical())
	}
	if want := `{"enum":[1.5,100,0,9007199254740993,1e30,0.001],"title":"a <b>","type":"number"}`; s.Normalized() != want {
		t.Errorf("normalized: %s", s.Normalized())
	}
}

func FuzzCompile(f *testing.F) {
	for _, c := range checkCases {
		f.Add(c.schema)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Compile(source(text))
		if err != nil {
			return
		}
		for _, respelled := range []string{s.Canonical(), s.Normalized()} {
			again := mustCompile(t, respelled)
			if problems := again.CannotRead(s); again.Normalized() != s.Normalized() || problems != nil {
				t.Fatalf("%s differs from %s: %v", respelled, text, problems)
			}
		}
	})
}
