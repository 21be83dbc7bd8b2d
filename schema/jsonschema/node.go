package jsonschema

import (
	"fmt"
	"math"
	"math/big"
	"slices"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

// A node is a schema or a subschema. A nil node admits everything.
type node struct {
	kinds      kinds
	values     []string // enum and const, in their normal spelling and sorted; nil if there is neither
	hasDefault bool

	bounds     []bound
	multipleOf *big.Rat

	length  span
	pattern *pattern
	format  *library.Format

	items            span
	prefix           []*node
	rest             *node
	unique           bool
	contains         *node
	containsCount    span
	containsMarks    bool // what contains matches counts as evaluated
	unevaluatedItems *node

	members            span
	names              []string // of properties, sorted
	properties         map[string]*node
	patterned          []patterned
	additional         *node
	propertyNames      *node
	required           []string
	dependencies       []dependency
	unevaluatedMembers *node

	all                        []*node // allOf and the references
	unions                     []union
	not                        *node
	condition, then, otherwise *node

	shared bool // a reference leads here, so that it may meet the same value twice
}

type patterned struct {
	pattern *pattern
	node    *node
}

// A dependency applies to an object that has the member name.
type dependency struct {
	name string
	node *node
}

type union struct {
	branches  []*node
	exclusive bool // oneOf
}

// A span bounds a count.
type span struct{ least, most int }

var anyCount = span{0, math.MaxInt}

func (s span) has(count int) bool { return s.least <= count && count <= s.most }

func (s span) String() string {
	switch {
	case s.most == math.MaxInt:
		return fmt.Sprintf("at least %d", s.least)
	case s.least == 0:
		return fmt.Sprintf("at most %d", s.most)
	}
	return fmt.Sprintf("%d to %d", s.least, s.most)
}

func newNode(admitted kinds) *node {
	return &node{kinds: admitted, length: anyCount, items: anyCount, members: anyCount}
}

// The schemas true and false.
var everything, nothing = newNode(anyKind), newNode(0)

func (n *node) item(index int) *node {
	if index < len(n.prefix) {
		return n.prefix[index]
	}
	return n.rest
}

// inPlace lists the subschemas that apply to the same value as n.
func (n *node) inPlace() []*node {
	nodes := append([]*node{n.not, n.condition, n.then, n.otherwise}, n.all...)
	for _, u := range n.unions {
		nodes = append(nodes, u.branches...)
	}
	for _, d := range n.dependencies {
		nodes = append(nodes, d.node)
	}
	return nodes
}

// children lists all subschemas. Nodes of the same shape have them in the same places.
func (n *node) children() []*node {
	nodes := append(n.inPlace(), n.rest, n.contains, n.unevaluatedItems, n.additional, n.propertyNames, n.unevaluatedMembers)
	for _, name := range n.names {
		nodes = append(nodes, n.properties[name])
	}
	for _, p := range n.patterned {
		nodes = append(nodes, p.node)
	}
	return append(nodes, n.prefix...)
}

// sameShape compares all but the subschemas.
func (n *node) sameShape(o *node) bool {
	return n.kinds == o.kinds && slices.Equal(n.values, o.values) &&
		slices.EqualFunc(n.bounds, o.bounds, func(a, b bound) bool { return a.implies(b) && b.implies(a) }) &&
		bothOrNeither(n.multipleOf, o.multipleOf, func(a, b *big.Rat) bool { return a.Cmp(b) == 0 }) &&
		n.length == o.length && samePattern(n.pattern, o.pattern) && n.format == o.format &&
		n.items == o.items && len(n.prefix) == len(o.prefix) && n.unique == o.unique &&
		n.containsCount == o.containsCount && n.containsMarks == o.containsMarks &&
		n.members == o.members && slices.Equal(n.names, o.names) && slices.Equal(n.required, o.required) &&
		slices.EqualFunc(n.patterned, o.patterned, func(a, b patterned) bool { return samePattern(a.pattern, b.pattern) }) &&
		slices.EqualFunc(n.dependencies, o.dependencies, func(a, b dependency) bool { return a.name == b.name }) &&
		len(n.all) == len(o.all) &&
		slices.EqualFunc(n.unions, o.unions, func(a, b union) bool { return a.exclusive == b.exclusive && len(a.branches) == len(b.branches) })
}

// weight is the steps that a look at all of n's own keywords is charged.
func (n *node) weight() int {
	return 1 + len(n.names) + len(n.patterned) + len(n.prefix) + len(n.dependencies) + (len(n.values)+len(n.required))/8
}

func samePattern(a, b *pattern) bool {
	return bothOrNeither(a, b, func(a, b *pattern) bool { return a.source == b.source })
}

func bothOrNeither[T any](a, b *T, equal func(a, b *T) bool) bool {
	if a == nil || b == nil {
		return a == b
	}
	return equal(a, b)
}
