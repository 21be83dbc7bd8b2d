package jsonschema

import (
	"fmt"
	"slices"
	"strings"

	"pandad/schema"
)

type rule uint8

const (
	ruleType rule = iota
	ruleValues
	ruleNoBranch
	ruleManyBranches
	ruleNot
	ruleBound
	ruleMultiple
	ruleLength
	rulePattern
	ruleFormat
	ruleItems
	ruleContains
	ruleUnique
	ruleMembers
	ruleName
	ruleRequired
)

// A fault is a failed check. It is put into words only at the end, since most are a union's wrong branches.
type fault struct {
	rule   rule
	value  int32
	detail int // a count or an index
	node   *node
}

// progress ranks faults by how much of the document had passed.
func (c *checker) progress(f fault) int {
	switch f.rule {
	case ruleType, ruleValues, ruleNoBranch:
		return 2 * int(f.value)
	case ruleRequired:
		return 2*int(c.tokens[f.value].next) - 1
	}
	return 2*int(f.value) + 1
}

// problem never quotes the payload's values, which may be confidential.
func (c *checker) problem() *schema.Problem {
	f := c.fault
	if f.rule != ruleRequired {
		return &schema.Problem{Field: c.field(f.value), Reason: f.reason(c.tokens[f.value].kind)}
	}
	present := map[string]bool{}
	for _, member := range c.inside(f.value) {
		present[string(c.unquoted(member-1))] = true
	}
	missing := f.node.required[slices.IndexFunc(f.node.required, func(name string) bool { return !present[name] })]
	return &schema.Problem{Field: joinFields(c.field(f.value), clip(missing)), Reason: "is required, but missing"}
}

func (f fault) reason(found kinds) string {
	n := f.node
	switch f.rule {
	case ruleType:
		if n.kinds == 0 {
			return "is not allowed by the schema"
		}
		return fmt.Sprintf("has the type %v, but must have %v", found, n.kinds)
	case ruleValues:
		return "must be one of " + clip(strings.Join(n.values[:min(len(n.values), 100)], ", "))
	case ruleNoBranch:
		return "matches no alternative of anyOf or oneOf"
	case ruleManyBranches:
		return "matches more than one alternative of oneOf"
	case ruleNot:
		return `matches what "not" forbids`
	case ruleBound:
		return fmt.Sprintf("must be %v", n.bounds[f.detail])
	case ruleMultiple:
		return "must be a multiple of " + formatNumber(n.multipleOf)
	case ruleLength:
		return fmt.Sprintf("has the length %d, but must have %v", f.detail, n.length)
	case rulePattern:
		return "does not match the pattern " + clip(n.pattern.source)
	case ruleFormat:
		return "does not have the format " + n.format.Name
	case ruleItems:
		return fmt.Sprintf("has %d items, but must have %v", f.detail, n.items)
	case ruleContains:
		return fmt.Sprintf(`has %d items that match "contains", but must have %v`, f.detail, n.containsCount)
	case ruleUnique:
		return fmt.Sprintf("repeats item %d, but items must be unique", f.detail)
	case ruleMembers:
		return fmt.Sprintf("has %d properties, but must have %v", f.detail, n.members)
	default:
		return "has a name that propertyNames forbids"
	}
}
