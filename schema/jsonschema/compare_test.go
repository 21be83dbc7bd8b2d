package jsonschema

import (
	"fmt"
	"strings"
	"testing"
)

const (
	fooOpen      = `{"type":"object","properties":{"foo":{"type":"string"}}}`
	fooBarOpen   = `{"type":"object","properties":{"foo":{"type":"string"},"bar":{"type":"string"}}}`
	fooClosed    = `{"type":"object","properties":{"foo":{"type":"string"}},"additionalProperties":false}`
	fooBarClosed = `{"type":"object","properties":{"foo":{"type":"string"},"bar":{"type":"string"}},"additionalProperties":false}`
	fooPartly    = `{"type":"object","properties":{"foo":{"type":"string"}},"additionalProperties":{"type":"string"}}`
	linkedList   = `{"type":"object","properties":{"next":{"$ref":"#"},"value":{"type":"%s"}}}`
	extended     = `{` + draft2020 + `"allOf":[{"properties":{"a":{}}},{"properties":{%s}}],"unevaluatedProperties":false}`
)

// In each case wide can read narrow. want is in why narrow cannot read wide, or empty if it can.
var compareCases = []struct{ narrow, wide, want string }{
	{`{"type":"integer"}`, `{"type":"number"}`, "allows the type number, and the reader only integer"},
	{`{"type":"string"}`, `{"type":["string","null"]}`, "allows the type null"},
	{`{"type":"string"}`, `{}`, "allows the type"},
	{`false`, `true`, "the reader does not"},
	{`{"type":"string","title":"a","default":"a"}`, `{"type":"string","description":"b"}`, ""},

	{`{"enum":["a"]}`, `{"enum":["b","a"]}`, `allows the value "b"`},
	{`{"const":1}`, `{"enum":[1.0]}`, ""},
	{`{"enum":["a","bc"]}`, `{"type":"string","maxLength":2}`, "has an enum"},
	{`{"enum":[true,false]}`, `{"type":"boolean"}`, ""},
	{`{"type":"string","enum":["a",1]}`, `{"const":"a"}`, ""},

	{`{"minimum":2}`, `{"minimum":1}`, "at least 2"},
	{`{"exclusiveMaximum":2}`, `{"maximum":2}`, "less than 2"},
	{`{` + draft4 + `"maximum":2,"exclusiveMaximum":true}`, `{"exclusiveMaximum":2}`, ""},
	{`{"type":"integer","minimum":1,"maximum":4}`, `{"type":"integer","exclusiveMinimum":0,"maximum":4.5}`, ""},
	{`{"multipleOf":0.4}`, `{"multipleOf":0.2}`, "multiple of 0.4"},
	{`{"type":"integer"}`, `{"multipleOf":0.5}`, "allows the type"},
	{`{"maxLength":2}`, `{"maxLength":3}`, "at most 2 characters"},
	{`{"minLength":2}`, `{}`, "at least 2 characters"},
	{`{"pattern":"^a"}`, `{}`, "pattern ^a"},
	{`{"format":"uuid"}`, `{}`, "format uuid"},

	{fooBarOpen, fooOpen, "field bar: the reader restricts this property, and the writer's open content model"},
	{`{"type":"object","properties":{"foo":{"type":"string"},"bar":true}}`, fooOpen, ""},
	{fooClosed, fooBarClosed, "field bar: the writer allows this property, and the reader's content model is closed"},
	{fooClosed, fooOpen, "allows additional properties"},
	{fooClosed, fooBarOpen, "field bar"},
	{fooBarClosed, fooPartly, "allows additional properties"},
	{fooPartly, fooBarOpen, "field *: the writer allows the type"},
	{`{"properties":{"s_a":{"type":"string"}},"additionalProperties":false}`, `{"patternProperties":{"^s_":{"type":"string"}},"additionalProperties":false}`, "additional"},
	{`{"patternProperties":{"^s_":{"type":"string"}},"additionalProperties":false}`,
		`{"patternProperties":{"^s_":{"type":"string"},"^i_":{"type":"integer"}},"additionalProperties":false}`, "additional"},
	{`{"patternProperties":{"^n":{"type":"integer"}}}`, `{"patternProperties":{"^n":{"type":"number"}}}`, "field /^n/: the writer allows the type number"},
	{`{"required":["a"]}`, `{}`, "field a: the reader requires it"},
	{`{"properties":{"a":{"default":1}},"required":["a"]}`, `{"properties":{"a":{}}}`, ""},
	{`{"required":["a","b"]}`, `{"minProperties":2}`, "field a"},
	{`{"maxProperties":1}`, `{"maxProperties":2}`, "at most 1 properties"},
	{`{"propertyNames":{"maxLength":1}}`, `{"propertyNames":{"maxLength":2}}`, "propertyNames"},
	{`{"dependencies":{"a":["b","c"]}}`, `{"dependencies":{"a":["b"]}}`, "field c: where a is present"},
	{`{"dependencies":{"a":{"maxProperties":1}}}`, `{` + draft2019 + `"dependentSchemas":{"a":{"maxProperties":2}}}`, "where a is present"},
	{fmt.Sprintf(extended, ``), fmt.Sprintf(extended, `"b":{"type":"string"}`), "field b"},

	{`{"properties":{"a":{"items":{"type":"integer"}}}}`, `{"properties":{"a":{"items":{"type":"number"}}}}`, "field a[]: the writer allows the type number"},
	{`{"items":[{"type":"string"},{"type":"null"}]}`, `{"items":[{"type":"string"}]}`, "field [1]"},
	{`{"items":[{}],"additionalItems":false}`, `{"items":[{},{"type":"null"}],"additionalItems":false}`, "field [1]"},
	{`{"items":[{"type":"null"}],"additionalItems":false}`, `{` + draft2020 + `"prefixItems":[{"type":"null"}],"maxItems":1}`, ""},
	{`{"minItems":1}`, `{}`, "at least 1 items"},
	{`{"uniqueItems":true}`, `{}`, "unique items"},
	{`{"contains":{"type":"integer"}}`, `{"contains":{"type":"number"}}`, "contains"},

	{`{"type":"string"}`, `{"oneOf":[{"type":"null"},{"type":"string"}]}`, "allows the type null"},
	{`{"anyOf":[{"type":"null"},{"type":"string"}]}`, `{"type":["string","null"]}`, ""},
	{`{"oneOf":[` + fooOpen + `]}`, `{"oneOf":[{"type":"object","required":["b"]},` + fooOpen + `]}`, "field foo"},
	{`{"anyOf":[{"type":"null"},` + fooClosed + `]}`, `{"anyOf":[` + fooBarClosed + `,{"type":"null"}]}`, "field bar"},
	{`{"allOf":[{"minimum":1},{"maximum":2}]}`, `{"allOf":[{"minimum":1}]}`, "at most 2"},
	{`{"allOf":[{"minimum":1},{"maximum":2}]}`, `{"minimum":1,"maximum":2}`, ""},
	{`{"not":{"type":"number"}}`, `{"not":{"type":"integer"}}`, `"not"`},
	{`{"if":{"required":["a"]},"then":{"required":["b","c"]}}`, `{"if":{"required":["a"]},"then":{"required":["b"]}}`, "field c"},

	{`{"items":{"$ref":"#/definitions/a"},"definitions":{"a":{"type":"null"}}}`, `{"items":{"type":"null"}}`, ""},
	{fmt.Sprintf(linkedList, "integer"), fmt.Sprintf(linkedList, "number"), "field value: the writer allows the type number"},
}

func TestCannotRead(t *testing.T) {
	for _, c := range compareCases {
		narrow, wide := mustCompile(t, c.narrow), mustCompile(t, c.wide)
		if problems := wide.CannotRead(narrow); problems != nil {
			t.Errorf("%s cannot read %s: %v", c.wide, c.narrow, problems)
		}
		if problems := narrow.CannotRead(wide); (problems == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(problems), c.want) {
			t.Errorf("%s reading %s: got %v, want %q", c.narrow, c.wide, problems, c.want)
		}
	}
}

func TestAChangeInsideAReferenceIsSeen(t *testing.T) {
	const text = `{"properties":{"a":{"$ref":"a.json"}}}`
	problems := mustCompile(t, text, named("a.json", fooClosed)).CannotRead(mustCompile(t, text, named("a.json", fooBarClosed)))
	if len(problems) != 1 || problems[0].Field != "a.bar" {
		t.Error(problems)
	}
}

// While a is compared, b passes on the assumption that a does. The union forgives a's failure, and b must not stay passed.
func TestAFailedAssumptionIsWithdrawn(t *testing.T) {
	const text = `{"properties":{"first":{"anyOf":[{"$ref":"#/definitions/a"},{"type":"object"}]},"second":{"$ref":"#/definitions/b"}},
		"definitions":{"a":{"type":"object","properties":{"b":{"$ref":"#/definitions/b"},"z":{"type":"%s"}}},"b":{"items":{"$ref":"#/definitions/a"}}}}`
	writer := strings.Replace(fmt.Sprintf(text, "number"), `,{"type":"object"}`, "", 1)
	problems := mustCompile(t, fmt.Sprintf(text, "integer")).CannotRead(mustCompile(t, writer))
	if len(problems) == 0 || !strings.HasPrefix(problems[0].Field, "second[]") {
		t.Error(problems)
	}
}

func TestSharedDefinitionsAreComparedOnce(t *testing.T) {
	const link = `{"properties":{"left":NEXT,"right":{"anyOf":[{"type":"null"},NEXT]}}}`
	narrow, wide := mustCompile(t, chain(100, link, `{"type":"integer"}`)), mustCompile(t, chain(100, link, `{"type":"number"}`))
	if problems := wide.CannotRead(narrow); problems != nil {
		t.Error(problems)
	}
	if problems := narrow.CannotRead(wide); len(problems) == 0 || !strings.HasPrefix(problems[0].Field, "left.left.") {
		t.Error(problems)
	}
}

func TestAnExponentialComparisonIsCutOff(t *testing.T) {
	writer := mustCompile(t, `{"allOf":[`+series(40, `{"anyOf":[{"required":["a%[1]d"]},{"required":["b%[1]d"]}]}`)+`]}`)
	problems := mustCompile(t, `{"required":["c"]}`).CannotRead(writer)
	if len(problems) != 1 || !strings.Contains(problems[0].Reason, "too intricate") {
		t.Error(problems)
	}
}

func FuzzCannotRead(f *testing.F) {
	for _, c := range compareCases {
		f.Add(c.narrow, c.wide, `{"foo":"a","a":[1.5]}`)
	}
	f.Fuzz(func(t *testing.T, writerText, readerText, payload string) {
		writer, writerErr := Compile(source(writerText))
		reader, readerErr := Compile(source(readerText))
		if writerErr != nil || readerErr != nil || reader.CannotRead(writer) != nil {
			return
		}
		both := reader.Normalized() + writer.Normalized()
		if strings.Contains(both, `"oneOf"`) || strings.Contains(both, `"default"`) {
			return // the two leniencies
		}
		if problem := reader.Check([]byte(payload)); problem != nil && writer.Check([]byte(payload)) == nil {
			t.Fatalf("%s is said to read %s, but on %s: %v", readerText, writerText, payload, problem)
		}
	})
}
