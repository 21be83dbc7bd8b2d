package jsonschema

import "slices"

// checkUnevaluated applies unevaluatedItems and unevaluatedProperties to a value that has passed the rest of n.
// It finds what was evaluated in a pass of its own, so that other schemas pay nothing for these keywords.
func (c *checker) checkUnevaluated(n *node, value int32) bool {
	rest := n.unevaluated(c.tokens[value].kind)
	if rest == nil {
		return true
	}
	evaluated := make([]bool, c.tokens[value].length)
	c.markEvaluated(n, value, evaluated)
	for i, inner := range c.inside(value) {
		if !evaluated[i] && !c.check(rest, inner) {
			return false
		}
	}
	return true
}

func (n *node) unevaluated(kind kinds) *node {
	switch kind {
	case array:
		return n.unevaluatedItems
	case object:
		return n.unevaluatedMembers
	}
	return nil
}

func (c *checker) markEvaluated(n *node, value int32, evaluated []bool) {
	kind := c.tokens[value].kind
	for i, inner := range c.inside(value) {
		if !c.spend(1) {
			return
		}
		if kind == array {
			evaluated[i] = evaluated[i] || n.item(i) != nil || n.containsMarks && c.check(n.contains, inner)
			continue
		}
		name := c.read(inner - 1)
		evaluated[i] = evaluated[i] || n.additional != nil || n.properties[string(name)] != nil ||
			slices.ContainsFunc(n.patterned, func(p patterned) bool { return c.matches(p.pattern, name) })
	}
	for _, inner := range c.passed(n, value) {
		switch {
		case inner == nil || !c.spend(1+len(evaluated)/16):
		case inner.unevaluated(kind) != nil:
			for i := range evaluated {
				evaluated[i] = true
			}
		default:
			c.markEvaluated(inner, value, evaluated)
		}
	}
}

// passed lists the subschemas of n that apply to value itself, and that it satisfies.
func (c *checker) passed(n *node, value int32) []*node {
	nodes := slices.Clone(n.all)
	for _, u := range n.unions {
		for _, branch := range u.branches {
			if c.check(branch, value) {
				nodes = append(nodes, branch)
			}
		}
	}
	for _, d := range n.dependencies {
		if c.tokens[value].kind == object && c.hasMember(value, d.name) {
			nodes = append(nodes, d.node)
		}
	}
	if c.check(n.condition, value) {
		return append(nodes, n.condition, n.then)
	}
	return append(nodes, n.otherwise)
}
