package jsonschema

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

const expression = `{"oneOf":[{"type":"number"},
	{"type":"object","properties":{"of":{"$ref":"#"},"op":{"const":"neg"}}},
	{"type":"object","properties":{"of":{"$ref":"#"},"op":{"const":"abs"}}}]}`

// Each case has a payload that passes, one that does not, and how the latter's problem begins.
var checkCases = []struct{ schema, good, bad, want string }{
	{`{"type":"integer"}`, `1.0`, `1.5`, "has the type number, but must have integer"},
	{`{"type":"integer"}`, `1.5e1`, `15e-1`, "has the type number"},
	{`{"type":["string","null"]}`, ` null `, `true`, "has the type boolean, but must have null or string"},
	{`{"enum":[1,"a",{"x":1,"y":[2]}]}`, `{"y":[2.0],"\u0078":1}`, `"1"`, "must be one of"},
	{`{"const":9007199254740993}`, `9007199254740993.0`, `9007199254740992`, "must be one of 9007199254740993"},
	{`{"minimum":0.1}`, `0.1`, `0.09999999999999999999999`, "must be at least 0.1"},
	{`{"maximum":9007199254740992}`, `9007199254740992`, `9007199254740993`, "must be at most"},
	{`{"exclusiveMinimum":0}`, `1e-400`, `-0`, "must be more than 0"},
	{`{` + draft4 + `"maximum":3,"exclusiveMaximum":true}`, `2.9`, `3`, "must be less than 3"},
	{`{"multipleOf":0.01}`, `19.99`, `19.991`, "must be a multiple of 0.01"},
	{`{"minLength":2,"maxLength":2}`, `"\ud83d\ude00é"`, `"abc"`, "has the length 3, but must have 2 to 2"},
	{`{"pattern":"^\\u0061+\\\\u0061"}`, `"aa\\u0061"`, `"b"`, "does not match the pattern"},
	{`{"format":"date-time"}`, `"2027-01-08T13:00:00Z"`, `"today"`, "does not have the format date-time"},
	{`{` + draft2020 + `"format":"date-time","type":"string"}`, `"today"`, `1`, "has the type"},
	{`{"items":{"type":"string"},"maxItems":2}`, `["a"]`, `["a","b","c"]`, "has 3 items"},
	{`{"items":[{"type":"string"}],"additionalItems":false}`, `["a"]`, `["a",1]`, "field [1]: is not allowed"},
	{`{` + draft2020 + `"prefixItems":[{"type":"string"}],"items":{"type":"integer"}}`, `["a",1]`, `["a",1,"b"]`, "field [2]: has the type string"},
	{`{"uniqueItems":true}`, `[1,"1",[1]]`, `[{"a":1,"b":2},0,{"b":2,"a":1.0}]`, "field [2]: repeats item 0"},
	{`{` + draft6 + `"contains":{"const":1}}`, `[0,1]`, `[]`, "has 0 items that match"},
	{`{` + draft2019 + `"contains":{"const":1},"minContains":0,"maxContains":1}`, `[]`, `[1,1]`, "has 2 items that match"},
	{`{"properties":{"address":{"properties":{"lines":{"items":{"type":"string"}}}}}}`, `{"address":{"lines":[]}}`,
		`{"x":[{}],"address":{"lines":["a","b",3]}}`, "field address.lines[2]: has the type integer"},
	{`{"items":{"required":["a","b"]}}`, `[{"b":1,"\u0061":1},2]`, `[{"a":1}]`, "field [0].b: is required"},
	{`{"properties":{"a":{}},"patternProperties":{"^x":{"type":"null"}},"additionalProperties":false}`, `{"a":1,"xy":null}`, `{"b":1}`, "field b: is not allowed"},
	{`{"properties":{"a":{}},"patternProperties":{"a":{"type":"null"}}}`, `{"a":null}`, `{"a":1}`, "field a: has the type"},
	{`{"propertyNames":{"maxLength":1}}`, `{"a":1}`, `{"ab":1}`, "field ab: has a name"},
	{`{"minProperties":1}`, `{"a":1}`, `{}`, "has 0 properties"},
	{`{"dependencies":{"card":["address"]}}`, `{"address":1}`, `{"card":1}`, "field address: is required"},
	{`{` + draft2019 + `"dependentSchemas":{"a":{"maxProperties":1}},"dependentRequired":{"b":["c"]}}`, `{"b":1,"c":1}`, `{"a":1,"c":1}`, "has 2 properties"},
	{`{"allOf":[{"minimum":1},{"maximum":2}]}`, `2`, `3`, "must be at most 2"},
	{`{"anyOf":[{"type":"null"},{"type":"string"}]}`, `"a"`, `1`, "matches no alternative"},
	{`{"oneOf":[{"type":"null"},{"properties":{"a":{"type":"string"}},"type":"object"}]}`, `null`, `{"a":1}`, "field a: has the type"},
	{`{"oneOf":[{"type":"integer"},{"minimum":2}]}`, `1`, `2`, "matches more than one"},
	{`{"not":{"type":"null"}}`, `1`, `null`, `matches what "not" forbids`},
	{`{"if":{"required":["a"]},"then":{"required":["b"]},"else":{"required":["c"]}}`, `{"a":1,"b":1}`, `{"b":1}`, "field c: is required"},
	{`{"definitions":{"a":{"type":"integer"}},"$ref":"#/definitions/a","maximum":1}`, `2`, `"a"`, "has the type"},
	{`{` + draft2019 + `"$defs":{"a":{"$anchor":"a","type":"integer"}},"$ref":"#a","maximum":1}`, `1`, `2`, "must be at most 1"},
	{expression, `{"of":{"of":1,"op":"abs"},"op":"neg"}`, `{"op":"neg","of":{"op":"abs","of":"1"}}`, "field of.of: matches no alternative"},
	{`{` + draft2019 + `"allOf":[{"properties":{"a":{}}}],"anyOf":[{"properties":{"b":{"const":1}}},{}],"unevaluatedProperties":false}`,
		`{"a":1,"b":1}`, `{"a":1,"b":2}`, "field b: is not allowed"},
	{`{` + draft2020 + `"prefixItems":[{}],"contains":{"type":"null"},"unevaluatedItems":false}`, `[1,null]`, `[1,null,2]`, "field [2]: is not allowed"},
	{`{` + draft2020 + `"$dynamicAnchor":"node","$ref":"tree","unevaluatedProperties":false,
		"$defs":{"tree":{"$id":"tree","$dynamicAnchor":"node","properties":{"kids":{"items":{"$dynamicRef":"#node"}}}}}}`,
		`{"kids":[{"kids":[]}]}`, `{"kids":[{"kid":[]}]}`, "field kids[0].kid: is not allowed"},
	{`{` + draft2019 + `"$recursiveAnchor":true,"$ref":"tree","maxItems":1,
		"$defs":{"tree":{"$id":"tree","$recursiveAnchor":true,"items":{"$recursiveRef":"#"}}}}`, `[[1]]`, `[[1,2]]`, "field [0]: has 2 items"},
	{`true`, `{}`, `{} 1`, "data follows the JSON value, which ends at byte 2"},
	{`{}`, `0`, ``, "not JSON: it is empty"},
	{`{}`, `0`, `{"a":[1,}`, "field a[0]: not JSON at byte"},
	{`{}`, `0`, `{"a":1,"a":2}`, "field a: not JSON at byte 7: duplicate"},
	{`{}`, `0`, "\"\xff\"", "not JSON at byte 1: invalid UTF-8"},
	{`{"items":{"type":"integer"}}`, `[1e400]`, `[1,1e999999999]`, "field [1]: a number may have 400"},
	{`{"items":{"$ref":"#"}}`, nested(100), nested(101), "field " + strings.Repeat("[0]", 99)},
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestCheck(t *testing.T) {
	for _, c := range checkCases {
		s := mustCompile(t, c.schema)
		if problem := s.Check([]byte(c.good)); problem != nil {
			t.Errorf("%s refuses %s: %v", c.schema, c.good, problem)
		}
		if problem := s.Check([]byte(c.bad)); problem == nil || !strings.HasPrefix(problem.String(), c.want) {
			t.Errorf("%s on %s: got %v, want %q", c.schema, c.bad, problem, c.want)
		}
	}
}

func TestRecursiveUnionsAreCheckedOnce(t *testing.T) {
	payload := strings.Repeat(`{"of":`, 99) + "1" + strings.Repeat(`,"op":"abs"}`, 99)
	if problem := mustCompile(t, expression).Check([]byte(payload)); problem != nil {
		t.Error(problem)
	}
}

func TestCostlyChecksAreCutOff(t *testing.T) {
	for text, payload := range map[string]string{
		`{"items":{"allOf":[` + series(1000, `{"minimum":0}`) + `]}}`:        "[" + series(10_000, "1") + "]",
		`{"not":{"pattern":"` + strings.Repeat("[ab]{1000}", 100) + `"}}`:    `"` + strings.Repeat("a", 50_000) + `"`,
		`{"not":{"anyOf":[` + series(1000, `{"enum":[[%[1]d]]}`) + `]}}`:     "[" + series(10_000, "1") + "]",
		`{"items":{"dependencies":{` + series(1000, `"%[1]d":["a"]`) + `}}}`: "[" + series(10_000, "{}") + "]",
	} {
		if problem := mustCompile(t, text).Check([]byte(payload)); problem == nil || !strings.Contains(problem.Reason, "steps") {
			t.Errorf("%s: got %v", clip(text), problem)
		}
	}
}

// agreesWithLibrary holds Check's verdict against the library's validator.
func agreesWithLibrary(t interface{ Fatalf(string, ...any) }, text string, s *compiled, payloads ...string) {
	oracle := newLoader(source(text)).compiler.MustCompile(rootURL)
	for _, payload := range payloads {
		problem := s.Check([]byte(payload))
		if new(document).parse([]byte(payload)) != nil {
			if problem == nil {
				t.Fatalf("%q passed", payload)
			}
			continue
		}
		value, err := library.UnmarshalJSON(strings.NewReader(payload))
		if err == nil {
			err = oracle.Validate(value)
		}
		if (err == nil) != (problem == nil) {
			t.Fatalf("%s on %s: got %v, and the library %v", text, payload, problem, err)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for i, c := range checkCases {
		f.Add(uint8(i), c.good)
		f.Add(uint8(i), c.bad)
	}
	f.Fuzz(func(t *testing.T, which uint8, payload string) {
		text := checkCases[int(which)%len(checkCases)].schema
		s := mustCompile(t, text)
		// The library is exponential in depth, and fails on a zero with a huge exponent.
		if s.Check([]byte(payload)); strings.Count(payload, "{") < 10 && !hugeExponent.MatchString(payload) {
			agreesWithLibrary(t, text, s.(*compiled), payload)
		}
	})
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

func BenchmarkCheck(b *testing.B) {
	s := mustCompile(b, `{"type":"object","additionalProperties":false,"required":["id","customer","lines"],"properties":{
		"id":{"type":"integer","minimum":1},"placed":{"type":"string","format":"date-time"},"state":{"enum":["new","paid","sent"]},
		"note":{"type":["string","null"],"maxLength":500},
		"customer":{"type":"object","required":["name"],"properties":{"name":{"type":"string"},"country":{"type":"string","pattern":"^[A-Z]{2}$"}}},
		"lines":{"type":"array","items":{"$ref":"#/definitions/line"}}},
		"definitions":{"line":{"type":"object","required":["sku","quantity"],"properties":{
			"sku":{"type":"string"},"title":{"type":"string"},"quantity":{"type":"integer","minimum":1},"price":{"type":"number"}}}}}`)
	payload := fmt.Appendf(nil, `{"id":123456,"placed":"2027-01-08T13:00:00Z","state":"paid","note":%q,"customer":{"name":"Ada Lovelace","country":"GB"},"lines":[%s]}`,
		strings.Repeat("Leave it by the door. ", 9), series(8, `{"sku":"A-1000%[1]d","title":"A thing of the usual kind","quantity":%[2]d,"price":19.99}`))
	b.SetBytes(int64(len(payload)))
	b.ReportAllocs()
	for b.Loop() {
		if problem := s.Check(payload); problem != nil {
			b.Fatal(problem)
		}
	}
}
