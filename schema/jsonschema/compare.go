package jsonschema

import (
	"encoding/binary"
	"fmt"
	"slices"

	"pandad/schema"
)

const (
	comparisonSteps = 5_000_000
	// maxComparisonDepth bounds the stack. Two recursive schemas can go deep before a pair of nodes comes up again.
	maxComparisonDepth = 10_000
	maxProblems        = 10
)

// A comparison tries to prove that a reader admits every value that a writer admits. What it cannot prove is a problem.
// Like Confluent's, it is lenient in two places: a required property may be missing if the reader has a default for it,
// and a reader's oneOf counts as anyOf.
type comparison struct {
	checker  // for the writer's enum values; it holds the steps
	depth    int
	ids      map[*node]uint32
	verdicts assumptions[string, []schema.Problem]
	differ   assumptions[[2]*node, bool]
	eithers  map[string]*node
	closures map[*node]closure
}

func newComparison() *comparison {
	c := &comparison{ids: map[*node]uint32{}, eithers: map[string]*node{}, closures: map[*node]closure{}}
	c.steps = comparisonSteps
	c.verdicts.known, c.differ.known = map[string][]schema.Problem{}, map[[2]*node]bool{}
	return c
}

// assumptions remembers answers about graphs with cycles. A question that comes up while it is being answered is assumed
// to succeed, with the zero V. If it then fails, the successes found meanwhile may rest on that, and are forgotten.
type assumptions[K comparable, V any] struct {
	known     map[K]V
	successes []K
}

func (a *assumptions[K, V]) answer(question K, find func() (answer V, failed bool)) V {
	answer, ok := a.known[question]
	if ok {
		return answer
	}
	mark := len(a.successes)
	a.known[question], a.successes = answer, append(a.successes, question)
	answer, failed := find()
	if failed {
		for _, doubtful := range a.successes[mark:] {
			delete(a.known, doubtful)
		}
		a.known[question], a.successes = answer, a.successes[:mark]
	}
	return answer
}

// A writer is nodes that all hold for a value, with their allOf and references among them.
type writer []*node

func (w writer) with(nodes ...*node) []*node { return slices.Concat([]*node(w), nodes) }

// flatten returns nodes and all that they imply through allOf and references, each once.
func (c *comparison) flatten(nodes ...*node) (flat writer) {
	seen := map[*node]bool{nil: true}
	for pending := slices.Clone(nodes); len(pending) > 0; pending = pending[1:] {
		c.spend(2)
		if n := pending[0]; !seen[n] {
			seen[n] = true
			flat, pending = append(flat, n), append(pending, n.all...)
		}
	}
	return flat
}

// setKey names a set of nodes.
func (c *comparison) setKey(key []byte, nodes ...*node) []byte {
	ids := make([]uint32, len(nodes))
	for i, n := range nodes {
		if c.ids[n] == 0 {
			c.ids[n] = uint32(len(c.ids) + 1)
		}
		ids[i] = c.ids[n]
	}
	slices.Sort(ids)
	for _, id := range ids {
		key = binary.LittleEndian.AppendUint32(key, id)
	}
	return key
}

func because(format string, arguments ...any) []schema.Problem {
	return []schema.Problem{{Reason: fmt.Sprintf(format, arguments...)}}
}

// findings collects the first few distinct problems.
type findings []schema.Problem

func (f *findings) add(field string, problems []schema.Problem) {
	for _, p := range problems {
		if p.Field = clip(joinFields(clip(field), p.Field)); len(*f) < maxProblems && !slices.Contains(*f, p) {
			*f = append(*f, p)
		}
	}
}

var givenUp = because("too intricate")

// enter reports whether the comparison may go one level deeper. If so, the caller must leave.
func (c *comparison) enter(steps int) bool {
	if c.depth == maxComparisonDepth {
		c.steps = -1
	}
	if !c.spend(steps) {
		return false
	}
	c.depth++
	return true
}

func (c *comparison) leave() { c.depth-- }

// compare lists why reader may refuse a value that has one of these kinds and satisfies all of written.
func (c *comparison) compare(reader *node, written []*node, of kinds) []schema.Problem {
	if reader == nil {
		return nil
	}
	if !c.enter(8) {
		return givenUp
	}
	defer c.leave()
	w := c.flatten(written...)
	for _, n := range w {
		of &= n.kinds
	}
	if of == 0 {
		return nil
	}
	question := c.setKey(c.setKey([]byte{byte(of)}, reader), w...)
	return c.verdicts.answer(string(question), func() ([]schema.Problem, bool) {
		problems := c.compareAnew(reader, w, of)
		return problems, len(problems) > 0
	})
}

func (c *comparison) admits(reader *node, written []*node, of kinds) bool {
	return len(c.compare(reader, written, of)) == 0
}

func (c *comparison) compareAnew(reader *node, w writer, of kinds) []schema.Problem {
	for _, n := range w {
		if c.same(reader, n) {
			return nil
		}
	}
	for _, n := range w {
		if n.values != nil {
			return c.compareValues(reader, w, n.values, of)
		}
	}
	problems := c.compareRules(reader, w, of)
	if len(problems) == 0 {
		return nil
	}
	// What does not hold for all of a union's branches for one reason may hold for each for its own.
	branches := c.openUnion(w)
	if branches == nil {
		return problems
	}
	var found findings
	for _, branch := range branches {
		found.add("", c.compare(reader, w.with(branch), of))
	}
	return found
}

// openUnion returns the branches of a union of which w has not yet taken one.
func (c *comparison) openUnion(w writer) []*node {
	for _, n := range w {
		for _, u := range n.unions {
			if c.spend(len(u.branches)*(1+len(w)/16)) && !slices.ContainsFunc(u.branches, func(b *node) bool { return slices.Contains(w, b) }) {
				return u.branches
			}
		}
	}
	return nil
}

// same reports whether two nodes have the same rules throughout.
func (c *comparison) same(a, b *node) bool {
	if a == b || a == nil || b == nil {
		return a == b
	}
	if !c.enter(1) {
		return false
	}
	defer c.leave()
	if a.kinds != b.kinds {
		return false
	}
	return !c.differ.answer([2]*node{a, b}, func() (bool, bool) {
		differ := !c.spend(4+a.weight()) || !a.sameShape(b) || !slices.EqualFunc(a.children(), b.children(), c.same)
		return differ, differ
	})
}

// compareValues is exact: it tries each value that the writer lists.
func (c *comparison) compareValues(reader *node, w writer, values []string, of kinds) []schema.Problem {
	var found findings
	for _, value := range values {
		if !c.spend(4+len(value)/4) || len(found) == maxProblems {
			break
		}
		c.remembered = nil
		if problem := c.parse([]byte(value)); problem != nil {
			return []schema.Problem{*problem}
		}
		if c.tokens[0].kind&of == 0 || slices.ContainsFunc(w, func(n *node) bool { return !c.check(n, 0) }) {
			continue
		}
		if !c.check(reader, 0) && c.steps >= 0 {
			found.add("", because("the writer allows the value %s, which the reader refuses: %v", clip(value), c.problem()))
		}
	}
	return found
}

func (c *comparison) compareRules(reader *node, w writer, of kinds) []schema.Problem {
	switch {
	case !c.spend(reader.weight() * (1 + len(w))):
		return givenUp
	case reader.kinds == 0:
		return because("the writer allows it and the reader does not")
	case of&^reader.kinds != 0:
		return because("the writer allows the type %v, and the reader only %v", of&^reader.kinds, reader.kinds)
	case of&^(null|boolean) == 0 && reader.values != nil:
		return c.compareValues(reader, w, []string{"null", "false", "true"}, of)
	case reader.values != nil:
		return because("the reader has an enum or a const, and the writer allows other values")
	}
	var found findings
	if of&number != 0 {
		found.add("", c.compareNumbers(reader, w, of))
	}
	if of&text != 0 {
		found.add("", compareStrings(reader, w))
	}
	if of&array != 0 {
		found.add("", c.compareArrays(reader, w))
	}
	if of&object != 0 {
		found.add("", c.compareObjects(reader, w))
	}
	for _, inner := range reader.all {
		found.add("", c.compare(inner, w, of))
	}
	for _, u := range reader.unions {
		found.add("", c.compareUnion(u, w, of))
	}
	found.add("", c.compareNot(reader.not, w, of))
	found.add("", c.compareCondition(reader, w, of))
	return found
}

// compareUnion looks for a branch for each kind, since a list of types is a union too.
func (c *comparison) compareUnion(u union, w writer, of kinds) []schema.Problem {
	// An unchanged branch is the usual case, and far cheaper to find.
	for _, branch := range u.branches {
		if slices.ContainsFunc(w, func(n *node) bool { return c.same(branch, n) }) {
			return nil
		}
	}
	var found findings
	for kind := null; kind <= object; kind <<= 1 {
		if of&kind != 0 {
			found.add("", c.compareBranches(u.branches, w, kind))
		}
	}
	return found
}

// compareBranches reports the problems of the branch that has the fewest, among those of the right kind.
func (c *comparison) compareBranches(branches []*node, w writer, kind kinds) (nearest []schema.Problem) {
	for _, branch := range branches {
		if c.steps < 0 {
			return givenUp
		}
		if c.excludesKinds(branch, kind) {
			continue
		}
		problems := c.compare(branch, w, kind)
		if len(problems) == 0 {
			return nil
		}
		if nearest == nil || len(problems) < len(nearest) {
			nearest = problems
		}
	}
	if nearest == nil {
		return because("the writer allows the type %v, and no alternative of the reader does", kind)
	}
	return nearest
}

func (c *comparison) excludesKinds(n *node, of kinds) bool {
	for _, inner := range c.flatten(n) {
		of &= inner.kinds
	}
	return of == 0
}

func (c *comparison) compareNot(forbidden *node, w writer, of kinds) []schema.Problem {
	if forbidden == nil || c.excludesKinds(forbidden, of) ||
		slices.ContainsFunc(w, func(n *node) bool { return n.not != nil && c.admits(n.not, []*node{forbidden}, of) }) {
		return nil
	}
	return because(`the reader's "not" may forbid what the writer allows`)
}

func (c *comparison) compareCondition(reader *node, w writer, of kinds) []schema.Problem {
	if reader.condition == nil {
		return nil
	}
	met, unmet := w.with(reader.condition), w.with()
	for _, n := range w {
		if c.same(reader.condition, n.condition) {
			met, unmet = append(met, n.then), append(unmet, n.otherwise)
		}
	}
	var found findings
	found.add("", c.compare(reader.then, met, of))
	found.add("", c.compare(reader.otherwise, unmet, of))
	return found
}
