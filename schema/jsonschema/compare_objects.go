package jsonschema

import (
	"maps"
	"slices"

	"pandad/schema"
)

func (c *comparison) compareObjects(reader *node, w writer) []schema.Problem {
	var names []*node
	required := map[string]bool{}
	for _, n := range w {
		if !c.spend(n.weight() + len(n.required)) {
			return givenUp
		}
		names = append(names, n.propertyNames)
		for _, name := range n.required {
			required[name] = true
		}
		if closed := c.closure(n); closed.exact {
			w = w.with(closed.node)
		}
	}
	count := w.span(func(n *node) span { return n.members })
	count.least = max(count.least, len(required))
	found := findings(compareSpans("properties", reader.members, count))
	for _, name := range reader.required {
		if c.spend(1) && !required[name] && !slices.ContainsFunc(c.flatten(reader.properties[name]), func(n *node) bool { return n.hasDefault }) {
			found.add(name, because("the reader requires it and has no default, and the writer may leave it out"))
		}
	}
	found.add("", c.compareMembers(reader, w))
	if closed := c.closure(reader); closed.node != nil {
		found.add("", c.compareMembers(closed.node, w))
	}
	if !c.admits(reader.propertyNames, names, text) {
		found.add("", because("the reader's propertyNames may refuse a name that the writer allows"))
	}
	for _, d := range reader.dependencies {
		found.add("", c.compareDependency(d, w))
	}
	return found
}

func (c *comparison) compareDependency(d dependency, w writer) []schema.Problem {
	if c.admits(nothing, c.memberRules(d.name, w...), anyKind) {
		return nil
	}
	written := w.with()
	for _, n := range w {
		c.spend(len(n.dependencies))
		for _, other := range n.dependencies {
			if other.name == d.name {
				written = append(written, other.node)
			}
		}
	}
	problems := slices.Clone(c.compare(d.node, written, object))
	for i := range problems {
		problems[i].Reason = clip("where " + clip(d.name) + " is present, " + problems[i].Reason)
	}
	return problems
}

// compareMembers covers the names that either side declares, then those that match the reader's patterns, then the rest.
func (c *comparison) compareMembers(reader *node, w writer) []schema.Problem {
	if len(reader.names) == 0 && reader.patterned == nil && reader.additional == nil {
		return nil
	}
	names := slices.Clone(reader.names)
	for _, n := range w {
		names = append(names, n.names...)
	}
	var found findings
	for _, name := range sortedSet(names) {
		if c.steps < 0 {
			return givenUp
		}
		written := c.memberRules(name, w...)
		for _, wanted := range c.memberRules(name, reader) {
			problems := c.compare(wanted, written, anyKind)
			switch {
			case len(problems) == 0:
			case wanted.kinds == 0:
				problems = because("the writer allows this property, and the reader's content model is closed to it")
			case !slices.ContainsFunc(written, func(n *node) bool { return n != everything }):
				problems = because(`the reader restricts this property, and the writer's open content model allows any value for it: ` +
					`only a schema with "additionalProperties": false can gain properties`)
			}
			found.add(name, problems)
		}
	}
	for _, p := range reader.patterned {
		found.add("/"+p.pattern.source+"/", c.compare(p.node, c.undeclaredRules(w, p.pattern, nil), anyKind))
	}
	problems := c.compare(reader.additional, c.undeclaredRules(w, nil, reader.patterned), anyKind)
	if len(problems) > 0 && reader.additional.kinds == 0 {
		found.add("", because("the writer allows additional properties, and the reader's content model is closed"))
	} else {
		found.add("*", problems)
	}
	return found
}

// memberRules lists the subschemas that objects apply to the member with this name.
func (c *comparison) memberRules(name string, objects ...*node) (rules []*node) {
	for _, n := range objects {
		c.spend(1 + len(name)/64)
		before := len(rules)
		if declared := n.properties[name]; declared != nil {
			rules = append(rules, declared)
		}
		for _, p := range n.patterned {
			if c.matches(p.pattern, []byte(name)) {
				rules = append(rules, p.node)
			}
		}
		if len(rules) == before && n.additional != nil {
			rules = append(rules, n.additional)
		}
	}
	return rules
}

// undeclaredRules lists what holds for a member that w does not name, whose name matches matched, if not nil,
// and none of unmatched.
func (c *comparison) undeclaredRules(w writer, matched *pattern, unmatched []patterned) (rules []*node) {
	for _, n := range w {
		if !c.spend(1 + len(n.patterned)*(1+len(unmatched)/8)) {
			return nil
		}
		possible := []*node{n.additional}
		for _, p := range n.patterned {
			if samePattern(p.pattern, matched) {
				possible = []*node{p.node}
				break
			}
			if (matched == nil || !matched.excludes(p.pattern)) &&
				!slices.ContainsFunc(unmatched, func(u patterned) bool { return samePattern(u.pattern, p.pattern) }) {
				possible = append(possible, p.node)
			}
		}
		rules = append(rules, c.either(possible))
	}
	return rules
}

// either returns the same union for the same branches, so that a recursive comparison sees that it has come round.
func (c *comparison) either(branches []*node) *node {
	if len(branches) == 1 || branches[0] == nil {
		return branches[0]
	}
	key := string(c.setKey(nil, branches...))
	if c.eithers[key] == nil {
		c.eithers[key] = newNode(anyKind)
		c.eithers[key].unions = []union{{branches: branches}}
	}
	return c.eithers[key]
}

// A closure says with additionalProperties what a node says with unevaluatedProperties.
// If it is not exact it is stricter: it leaves out the properties that only some values have evaluated.
type closure struct {
	node  *node
	exact bool
}

func (c *comparison) closure(n *node) closure {
	if known, ok := c.closures[n]; ok || n.unevaluatedMembers == nil {
		return known
	}
	closed, exact := newNode(anyKind), true
	closed.properties, closed.additional = map[string]*node{}, n.unevaluatedMembers
	for _, part := range c.flatten(n) {
		c.spend(4 * part.weight())
		if part.additional != nil || part != n && part.unevaluatedMembers != nil {
			return closure{}
		}
		exact = exact && part.unions == nil && part.condition == nil && part.dependencies == nil
		for _, name := range part.names {
			closed.properties[name] = everything
		}
		for _, p := range part.patterned {
			closed.patterned = append(closed.patterned, patterned{p.pattern, everything})
		}
	}
	closed.names = slices.Sorted(maps.Keys(closed.properties))
	c.closures[n] = closure{closed, exact}
	return c.closures[n]
}
