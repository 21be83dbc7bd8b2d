// Package jsonschema owns JSON Schema, drafts 4 to 2020-12, for the registry. It runs on ordinary goroutines.
//
// A library checks a schema against its draft and resolves its references. The result becomes a graph of nodes, in which
// the drafts no longer differ, and payloads and other schemas are compared with that. The library's own validator cannot be
// stopped and takes exponential time on recursive unions, so it serves only as the tests' oracle.
package jsonschema

import (
	"encoding/json/jsontext"
	"fmt"

	"pandad/schema"
)

type compiled struct {
	root                  *node
	canonical, normalized string
}

// Compile reads a schema, as draft 7 unless its $schema says otherwise.
func Compile(source *schema.Source) (schema.Schema, error) {
	loader := newLoader(source)
	parsed, err := loader.compiler.Compile(rootURL)
	if err != nil {
		return nil, explain(err)
	}
	root, err := buildGraph(loader, parsed)
	if err != nil {
		return nil, err
	}
	compact := jsontext.Value(source.Text)
	if err := compact.Compact(); err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	return &compiled{root: root, canonical: string(compact), normalized: loader.normalizedRoot}, nil
}

func (s *compiled) Canonical() string  { return s.canonical }
func (s *compiled) Normalized() string { return s.normalized }

func (s *compiled) Check(payload []byte) *schema.Problem {
	c := checkers.Get().(*checker)
	defer c.release()
	if problem := c.parse(payload); problem != nil {
		return problem
	}
	c.steps = baseSteps + stepsPerByte*len(payload)
	valid := c.check(s.root, 0)
	switch {
	case c.steps < 0:
		return &schema.Problem{Reason: fmt.Sprintf(
			"checking it takes more than %d steps and %d for each byte: simplify the schema's alternatives or patterns", baseSteps, stepsPerByte)}
	case valid:
		return nil
	}
	return c.problem()
}

func (s *compiled) CannotRead(writer schema.Schema) []schema.Problem {
	other, ok := writer.(*compiled)
	if !ok {
		return because("the writer's schema is not a JSON Schema")
	}
	c := newComparison()
	problems := c.compare(s.root, []*node{other.root}, anyKind)
	if c.steps < 0 {
		return because("the schemas are too intricate to compare in %d steps: simplify their alternatives, or set the compatibility to NONE", comparisonSteps)
	}
	return problems
}
