package jsonschema

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// A grammar writes random schemas and payloads over so few names and values that they often meet.
type grammar struct {
	*rand.Rand
	keywords []string
}

// In a keyword, @ stands for a subschema.
var strictKeywords = []string{
	`"type":"integer"`, `"type":"number"`, `"type":"object"`, `"type":"array"`, `"type":["string","null"]`,
	`"enum":[1,"a",null]`, `"enum":[1.5,[],{"a":1}]`, `"const":1`,
	`"minimum":1`, `"exclusiveMinimum":0.5`, `"maximum":1.5`, `"exclusiveMaximum":2`, `"multipleOf":2`, `"multipleOf":0.5`,
	`"minLength":1`, `"maxLength":1`, `"pattern":"^a"`,
	`"items":@`, `"prefixItems":[@]`, `"prefixItems":[@,@]`, `"minItems":1`, `"maxItems":1`, `"uniqueItems":true`,
	`"contains":@`, `"maxContains":1`, `"unevaluatedItems":@`, `"items":{"$ref":"#"}`,
	`"properties":{"a":@}`, `"properties":{"a":@,"b":@}`, `"properties":{"b":{"$ref":"#"}}`, `"additionalProperties":@`,
	`"patternProperties":{"^a":@}`, `"patternProperties":{"b$":@,"^b":@}`, `"required":["a"]`, `"required":["a","b"]`,
	`"minProperties":2`, `"maxProperties":1`, `"propertyNames":@`, `"unevaluatedProperties":@`,
	`"dependentRequired":{"a":["b"]}`, `"dependentSchemas":{"a":@}`,
	`"allOf":[@,@]`, `"anyOf":[@,@]`, `"not":@`, `"if":@,"then":@`, `"if":@,"then":@,"else":@`,
}

func (g grammar) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func fill(template string, hole func() string) string {
	parts := strings.Split(template, "@")
	for i := range len(parts) - 1 {
		parts[i] += hole()
	}
	return strings.Join(parts, "")
}

func (g grammar) members(depth int) string {
	var members []string
	used := map[string]bool{}
	for range 1 + g.IntN(3) {
		keyword := g.pick(g.keywords...)
		if name, _, _ := strings.Cut(keyword, ":"); !used[name] {
			used[name] = true
			members = append(members, fill(keyword, func() string { return g.subschema(depth - 1) }))
		}
	}
	return strings.Join(members, ",")
}

func (g grammar) subschema(depth int) string {
	if depth == 0 || g.IntN(4) == 0 {
		return g.pick(`true`, `false`, `{"type":"integer"}`, `{"type":"number"}`, `{"required":["a"]}`)
	}
	return "{" + g.members(depth) + "}"
}

func (g grammar) payload(depth int) string {
	if depth == 0 || g.IntN(4) == 0 {
		return g.pick(`null`, `true`, `0`, `1`, `1.5`, `2`, `0.25`, `""`, `"a"`, `"ba"`, `[]`, `{}`)
	}
	template := g.pick(`[@]`, `[@,@]`, `[@,@,@]`, `{"a":@}`, `{"b":@}`, `{"ab":@}`, `{"c":@}`, `{"a":@,"b":@}`, `{"b":@,"ab":@,"a":@}`)
	return fill(template, func() string { return g.payload(depth - 1) })
}

// sample returns schemas that compile, which those with a loop do not, and payloads.
func (g grammar) sample(count int) (schemas []*compiled, payloads []string) {
	for len(schemas) < count {
		if s, err := Compile(source("{" + draft2020 + g.members(1+g.IntN(3)) + "}")); err == nil {
			schemas, payloads = append(schemas, s.(*compiled)), append(payloads, g.payload(1+g.IntN(3)))
		}
	}
	return schemas, payloads
}

func FuzzRandomSchemasAgreeWithTheLibrary(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) {
		schemas, payloads := grammar{rand.New(rand.NewPCG(seed, 0)), append([]string{`"oneOf":[@,@]`}, strictKeywords...)}.sample(150)
		for _, s := range schemas {
			agreesWithLibrary(t, s.canonical, s, payloads...)
		}
	})
}

func FuzzCompatibleReadersRefuseNothing(f *testing.F) {
	f.Add(uint64(1))
	f.Fuzz(func(t *testing.T, seed uint64) {
		schemas, payloads := grammar{rand.New(rand.NewPCG(seed, 0)), strictKeywords}.sample(150)
		passes := make([][]bool, len(schemas))
		for i, s := range schemas {
			for _, payload := range payloads {
				passes[i] = append(passes[i], s.Check([]byte(payload)) == nil)
			}
		}
		for r, reader := range schemas {
			for w, writer := range schemas {
				if reader.CannotRead(writer) != nil {
					continue
				}
				for i, payload := range payloads {
					if passes[w][i] && !passes[r][i] {
						t.Fatalf("%s is said to read %s, but refuses %s", reader.canonical, writer.canonical, payload)
					}
				}
			}
		}
	})
}
