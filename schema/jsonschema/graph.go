package jsonschema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"

	library "github.com/santhosh-tekuri/jsonschema/v6"

	"pandad/schema"
)

// maxExpansion bounds the subschemas that apply to one value, with each $ref written out.
const maxExpansion = 10_000

// A builder turns the library's schemas into nodes.
type builder struct {
	loader *loader
	root   *library.Schema
	nodes  map[*library.Schema]*node
	order  []*library.Schema
	err    error
}

func buildGraph(loader *loader, root *library.Schema) (*node, error) {
	b := builder{loader: loader, root: root, nodes: map[*library.Schema]*node{}}
	graph := b.node(root)
	if b.err != nil {
		return nil, b.err
	}
	known := map[*node]expansion{}
	for _, s := range b.order {
		switch e := expand(b.nodes[s], known); {
		case e.depth > schema.MaxDepth:
			return nil, fmt.Errorf("%s leads to a $ref that loops, or to more than %d subschemas in a row, without entering a property or an item",
				shortLocation(s.Location), schema.MaxDepth)
		case e.size > maxExpansion:
			return nil, fmt.Errorf("%s applies more than %d subschemas to one value: refer to each definition less often", shortLocation(s.Location), maxExpansion)
		}
	}
	return graph, nil
}

type expansion struct{ size, depth int }

func expand(n *node, known map[*node]expansion) expansion {
	e, ok := known[n]
	if ok || n == nil {
		return e
	}
	known[n] = expansion{depth: schema.MaxDepth} // what a loop finds
	for _, child := range n.inPlace() {
		inner := expand(child, known)
		e = expansion{min(e.size+inner.size, maxExpansion), max(e.depth, inner.depth)}
	}
	known[n] = expansion{e.size + 1, e.depth + 1}
	return known[n]
}

func (b *builder) node(s *library.Schema) *node {
	if n, ok := b.nodes[s]; ok || s == nil {
		return n
	}
	n := newNode(anyKind)
	b.nodes[s], b.order = n, append(b.order, s)
	if s.Bool != nil && !*s.Bool {
		n.kinds = 0
	}
	b.addReferences(n, s)
	if s.Ref != nil && s.DraftVersion < 2019 {
		return n // these drafts ignore what stands beside $ref
	}
	n.hasDefault = s.Default != nil
	b.addValues(n, s)
	addScalarRules(n, s)
	b.addArrayRules(n, s)
	b.addObjectRules(n, s)
	n.all = append(n.all, b.list(s.AllOf)...)
	if len(s.AnyOf) > 0 {
		n.unions = append(n.unions, union{branches: b.list(s.AnyOf)})
	}
	if len(s.OneOf) > 0 {
		n.unions = append(n.unions, union{branches: b.list(s.OneOf), exclusive: true})
	}
	n.not, n.condition, n.then, n.otherwise = b.node(s.Not), b.node(s.If), b.node(s.Then), b.node(s.Else)
	return n
}

func (b *builder) list(schemas []*library.Schema) (nodes []*node) {
	for _, s := range schemas {
		nodes = append(nodes, b.node(s))
	}
	return nodes
}

// either takes a keyword that the library leaves as a boolean or a schema.
func (b *builder) either(value any) *node {
	switch value := value.(type) {
	case *library.Schema:
		return b.node(value)
	case bool:
		if value {
			return everything
		}
		return nothing
	}
	return nil
}

func (b *builder) addReferences(n *node, s *library.Schema) {
	targets := []*library.Schema{s.Ref, s.RecursiveRef}
	if s.RecursiveRef != nil && s.RecursiveRef.RecursiveAnchor {
		targets[1] = b.dynamicTarget(s.RecursiveRef, "")
	}
	if ref := s.DynamicRef; ref != nil {
		targets = append(targets, ref.Ref)
		if ref.Anchor != "" && ref.Anchor == ref.Ref.DynamicAnchor {
			targets[2] = b.dynamicTarget(ref.Ref, ref.Anchor)
		}
	}
	for _, target := range b.list(targets) {
		if target != nil {
			target.shared = true
			n.all = append(n.all, target)
		}
	}
}

// dynamicTarget resolves a dynamic reference once for all payloads. The outermost declaration of its anchor wins,
// which is certain if the root has one or there is only one.
func (b *builder) dynamicTarget(initial *library.Schema, anchor string) *library.Schema {
	if anchor == "" && b.root.RecursiveAnchor {
		return b.root
	}
	if own, err := b.loader.compiler.Compile(rootURL + "#" + anchor); anchor != "" && err == nil && own.DynamicAnchor == anchor {
		return own
	}
	if b.loader.anchors[anchor] != 1 {
		b.err = fmt.Errorf("the dynamic anchor of %s is declared in several schemas: declare it in the outermost too, or use $ref", shortLocation(initial.Location))
	}
	return initial
}

func (b *builder) addValues(n *node, s *library.Schema) {
	if s.Types != nil {
		n.kinds = 0
		for _, name := range s.Types.ToStrings() {
			n.kinds |= kindsByName[name]
		}
	}
	if s.Enum != nil {
		n.values = b.normalValues(s.Enum.Values)
	}
	if s.Const != nil {
		only := b.normalValues([]any{*s.Const})
		if s.Enum != nil {
			only = slices.DeleteFunc(only, func(value string) bool { return !slices.Contains(n.values, value) })
		}
		n.values = only
	}
	if (s.Enum != nil || s.Const != nil) && len(n.values) == 0 {
		n.kinds, n.values = 0, nil
	}
}

func (b *builder) normalValues(values []any) (normal []string) {
	var d document
	encoded, err := json.Marshal(values)
	if err != nil || d.parse(encoded) != nil {
		b.err = fmt.Errorf("an enum or a const cannot be read: %s", clip(string(encoded)))
		return nil
	}
	for _, value := range d.inside(0) {
		normal = append(normal, string(d.appendNormal(nil, value)))
	}
	return sortedSet(normal)
}

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func spanOf(least, most *int) span {
	return span{*cmp.Or(least, new(0)), *cmp.Or(most, new(math.MaxInt))}
}

func addScalarRules(n *node, s *library.Schema) {
	for i, limit := range []*big.Rat{s.Minimum, s.ExclusiveMinimum, s.Maximum, s.ExclusiveMaximum} {
		if limit != nil {
			n.bounds = append(n.bounds, newBound(limit, i/2*2-1, i%2 == 1))
		}
	}
	n.multipleOf = s.MultipleOf
	n.length = spanOf(s.MinLength, s.MaxLength)
	n.pattern, _ = s.Pattern.(*pattern)
	// The format regex means ECMAScript's syntax, which RE2 cannot judge.
	if s.Format != nil && s.Format.Name != "regex" {
		n.format = s.Format
	}
}

func (b *builder) addArrayRules(n *node, s *library.Schema) {
	n.items, n.unique = spanOf(s.MinItems, s.MaxItems), s.UniqueItems
	switch items := s.Items.(type) {
	case []*library.Schema:
		n.prefix, n.rest = b.list(items), b.either(s.AdditionalItems)
	case *library.Schema:
		n.rest = b.node(items)
	default:
		n.prefix, n.rest = b.list(s.PrefixItems), b.node(s.Items2020)
	}
	if n.contains = b.node(s.Contains); n.contains != nil {
		n.containsCount, n.containsMarks = spanOf(cmp.Or(s.MinContains, new(1)), s.MaxContains), s.DraftVersion >= 2020
	}
	n.unevaluatedItems = b.node(s.UnevaluatedItems)
}

func (b *builder) addObjectRules(n *node, s *library.Schema) {
	n.members, n.required = spanOf(s.MinProperties, s.MaxProperties), sortedSet(s.Required)
	n.names, n.properties = slices.Sorted(maps.Keys(s.Properties)), make(map[string]*node, len(s.Properties))
	for _, name := range n.names {
		n.properties[name] = b.node(s.Properties[name])
	}
	for expression, inner := range s.PatternProperties {
		n.patterned = append(n.patterned, patterned{expression.(*pattern), b.node(inner)})
	}
	slices.SortFunc(n.patterned, func(a, b patterned) int { return cmp.Compare(a.pattern.source, b.pattern.source) })
	n.additional, n.propertyNames, n.unevaluatedMembers = b.either(s.AdditionalProperties), b.node(s.PropertyNames), b.node(s.UnevaluatedProperties)

	depend := func(name string, on any) {
		inner := b.either(on)
		if names, ok := on.([]string); ok {
			inner = newNode(anyKind)
			inner.required = sortedSet(names)
		}
		n.dependencies = append(n.dependencies, dependency{name, inner})
	}
	for name, on := range s.Dependencies {
		depend(name, on)
	}
	for name, on := range s.DependentRequired {
		depend(name, on)
	}
	for name, on := range s.DependentSchemas {
		depend(name, on)
	}
	slices.SortStableFunc(n.dependencies, func(a, b dependency) int { return cmp.Compare(a.name, b.name) })
}
