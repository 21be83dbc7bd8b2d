package jsonschema

import (
	"bytes"
	"slices"
	"sync"
	"unicode/utf8"
)

const (
	// A step is about one subschema applied to one value.
	baseSteps    = 50_000
	stepsPerByte = 128
	// maxRemembered bounds the verdicts that a checker keeps. When full it forgets them all.
	maxRemembered = 1 << 16
	// maxPooledBytes keeps one large payload's scratch from living on.
	maxPooledBytes = 1 << 20
)

// A checker holds one document against nodes. Once steps is negative, its verdicts mean nothing.
type checker struct {
	document
	steps      int
	fault      fault // why the last check failed
	branching  int   // the nodes on the stack that apply several subschemas to their value
	remembered map[visit]fault
	scratch    []byte
}

type visit struct {
	node  *node
	value int32
}

var checkers = sync.Pool{New: func() any { return new(checker) }}

func (c *checker) release() {
	if len(c.source) > maxPooledBytes {
		return
	}
	c.source, c.input, c.fault, c.remembered = nil, bytes.Buffer{}, fault{}, nil
	c.decoder.Reset(&c.input)
	checkers.Put(c)
}

func (c *checker) spend(steps int) bool {
	c.steps -= steps
	return c.steps >= 0
}

func (c *checker) fail(broken rule, n *node, value int32, detail int) bool {
	c.fault = fault{broken, value, detail, n}
	return false
}

func (c *checker) check(n *node, value int32) bool {
	if n == nil {
		return true
	}
	kind := c.tokens[value].kind
	if !c.spend(1) || n.kinds&kind == 0 {
		return c.fail(ruleType, n, value, 0)
	}
	if !n.shared || c.branching == 0 || kind&(array|object) == 0 {
		return c.checkRules(n, value)
	}
	// Without this, the branches of a recursive union would each check the same subtree, at every level.
	c.spend(4)
	if known, ok := c.remembered[visit{n, value}]; ok {
		c.fault = known
		return known.node == nil
	}
	valid := c.checkRules(n, value)
	if valid {
		c.fault = fault{}
	}
	if c.remembered == nil || len(c.remembered) == maxRemembered {
		c.remembered = map[visit]fault{}
	}
	c.remembered[visit{n, value}] = c.fault
	return valid
}

func (c *checker) checkRules(n *node, value int32) bool {
	if n.values != nil && !c.isListed(n, value) {
		return c.fail(ruleValues, n, value, 0)
	}
	if len(n.all) > 1 || n.unions != nil || n.not != nil || n.condition != nil || n.dependencies != nil {
		c.branching++
		defer func() { c.branching-- }()
	}
	valid := true
	switch c.tokens[value].kind {
	case integer, fraction:
		valid = c.checkNumber(n, value)
	case text:
		valid = c.checkString(n, value)
	case array:
		valid = c.checkArray(n, value)
	case object:
		valid = c.checkObject(n, value)
	}
	return valid && c.checkInPlace(n, value) && c.checkUnevaluated(n, value)
}

// normal is valid until the next call.
func (c *checker) normal(value int32) []byte {
	c.scratch = c.appendNormal(c.scratch[:0], value)
	last := c.tokens[c.tokens[value].next-1]
	c.spend(int(c.tokens[value].next-value) + max(len(c.scratch), int(last.end-last.start))/16)
	return c.scratch
}

func (c *checker) isListed(n *node, value int32) bool {
	_, found := slices.BinarySearch(n.values, string(c.normal(value)))
	return found
}

func (c *checker) checkNumber(n *node, value int32) bool {
	const exactSteps = 32
	raw := c.raw(value)
	for i, b := range n.bounds {
		c.spend(1 + len(raw)/8)
		order, sure := b.roughOrder(raw, c.tokens[value].kind)
		if !sure {
			c.spend(exactSteps)
			order = exactly(raw).Cmp(b.exact)
		}
		if !b.admits(order) {
			return c.fail(ruleBound, n, value, i)
		}
	}
	if n.multipleOf != nil && (!c.spend(exactSteps+len(raw)) || !isMultiple(exactly(raw), n.multipleOf)) {
		return c.fail(ruleMultiple, n, value, 0)
	}
	return true
}

func (c *checker) checkString(n *node, value int32) bool {
	if n.length == anyCount && n.pattern == nil && n.format == nil {
		return true
	}
	s := c.read(value)
	if n.length != anyCount {
		if length := utf8.RuneCount(s); !n.length.has(length) {
			return c.fail(ruleLength, n, value, length)
		}
	}
	if n.pattern != nil && !c.matches(n.pattern, s) {
		return c.fail(rulePattern, n, value, 0)
	}
	if n.format != nil && (!c.spend(8+len(s)) || n.format.Validate(string(s)) != nil) {
		return c.fail(ruleFormat, n, value, 0)
	}
	return true
}

func (c *checker) read(value int32) []byte {
	c.spend(1 + len(c.raw(value))/16)
	return c.unquoted(value)
}

func (c *checker) matches(p *pattern, s []byte) bool { return c.spend(p.cost(len(s))) && p.Match(s) }

func (c *checker) checkArray(n *node, value int32) bool {
	if length := int(c.tokens[value].length); !n.items.has(length) {
		return c.fail(ruleItems, n, value, length)
	}
	for i, item := range c.inside(value) {
		inner := n.item(i)
		if inner == nil {
			break
		}
		if !c.check(inner, item) {
			return false
		}
	}
	if n.contains != nil {
		count := 0
		for _, item := range c.inside(value) {
			if c.check(n.contains, item) {
				count++
			}
		}
		if !n.containsCount.has(count) {
			return c.fail(ruleContains, n, value, count)
		}
	}
	return !n.unique || c.checkUnique(n, value)
}

func (c *checker) checkUnique(n *node, value int32) bool {
	seen := map[string]int{}
	for i, item := range c.inside(value) {
		normal := c.normal(item)
		if first, ok := seen[string(normal)]; ok || !c.spend(8) {
			return c.fail(ruleUnique, n, item, first)
		}
		seen[string(normal)] = i
	}
	return true
}

func (c *checker) checkObject(n *node, value int32) bool {
	if length := int(c.tokens[value].length); !n.members.has(length) {
		return c.fail(ruleMembers, n, value, length)
	}
	present := 0
	for _, member := range c.inside(value) {
		name := c.read(member - 1)
		if !c.check(n.propertyNames, member-1) {
			return c.fail(ruleName, n, member, 0)
		}
		if !c.checkMember(n, name, member) {
			return false
		}
		if _, found := slices.BinarySearch(n.required, string(name)); found {
			present++
		}
	}
	if present < len(n.required) {
		return c.fail(ruleRequired, n, value, 0)
	}
	for _, d := range n.dependencies {
		if c.hasMember(value, d.name) && !c.check(d.node, value) {
			return false
		}
	}
	return true
}

func (c *checker) checkMember(n *node, name []byte, member int32) bool {
	declared, known := n.properties[string(name)]
	if !c.check(declared, member) {
		return false
	}
	for _, p := range n.patterned {
		if c.matches(p.pattern, name) {
			if known = true; !c.check(p.node, member) {
				return false
			}
		}
	}
	if c.steps < 0 {
		return false
	}
	return known || c.check(n.additional, member)
}

func (c *checker) hasMember(value int32, name string) bool {
	c.spend(1)
	for _, member := range c.inside(value) {
		if c.steps < 0 || string(c.read(member-1)) == name {
			return true
		}
	}
	return false
}

func (c *checker) checkInPlace(n *node, value int32) bool {
	for _, inner := range n.all {
		if !c.check(inner, value) {
			return false
		}
	}
	for _, u := range n.unions {
		if !c.checkUnion(n, u, value) {
			return false
		}
	}
	if n.not != nil && c.check(n.not, value) {
		return c.fail(ruleNot, n, value, 0)
	}
	if n.condition == nil {
		return true
	}
	if c.check(n.condition, value) {
		return c.check(n.then, value)
	}
	return c.check(n.otherwise, value)
}

// checkUnion blames the branch that got furthest, which is most likely the one that was meant.
func (c *checker) checkUnion(n *node, u union, value int32) bool {
	best, matched := fault{rule: ruleNoBranch, value: value, node: n}, false
	for _, branch := range u.branches {
		switch {
		case !c.check(branch, value):
			if c.progress(c.fault) > c.progress(best) {
				best = c.fault
			}
		case !u.exclusive:
			return true
		case matched:
			return c.fail(ruleManyBranches, n, value, 0)
		default:
			matched = true
		}
	}
	c.fault = best
	return matched
}
