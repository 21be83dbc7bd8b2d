package avro

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pandad/schema"
)

// maxName bounds a full name, or a field's: each name inside a namespace holds a copy of it, and errors quote them.
const maxName = 1024

var errLongName = fmt.Errorf("a name has over %d bytes with its namespace: shorten it", maxName)

// builder turns JSON into nodes, and rewrites the JSON to its canonical spelling as it goes.
// It refuses only what it cannot build or what is over a limit; the validator knows the other rules.
type builder struct {
	named map[string]*node
}

func (b *builder) build(v *value, namespace string, depth int) (*node, error) {
	if depth > schema.MaxDepth {
		return nil, fmt.Errorf("types are nested over %d deep: flatten them", schema.MaxDepth)
	}
	switch v.kind {
	case '"':
		return b.resolve(v, namespace)
	case '[':
		union := &node{kind: kindUnion}
		for _, item := range v.items {
			branch, err := b.build(item, namespace, depth+1)
			if err != nil {
				return nil, err
			}
			union.branches = append(union.branches, branch)
		}
		return union, nil
	}
	switch name, ok := v.getText("type", '"'); {
	case !ok:
		return nil, errors.New(`a type must be a name, a list of types, or an object whose "type" is a name`)
	case name == "record" || name == "error":
		return b.record(v, namespace, depth)
	case name == "enum":
		return b.enum(v, namespace)
	case name == "fixed":
		return b.fixed(v, namespace)
	case name == "array":
		return b.collection(kindArray, "items", v, namespace, depth)
	case name == "map":
		return b.collection(kindMap, "values", v, namespace, depth)
	}
	n, err := b.resolve(v.get("type"), namespace)
	if err != nil {
		return nil, err
	}
	if n.kind == kindBytes {
		n.readDecimal(v)
	}
	if v.arrange("type"); len(v.items) == 1 {
		*v = value{kind: '"', key: v.key, text: v.items[0].text}
	}
	return n, nil
}

// resolve finds the primitive or the earlier definition that v names.
func (b *builder) resolve(v *value, namespace string) (*node, error) {
	if i := slices.Index(kindNames[:kindRecord], v.text); i >= 0 {
		n := &node{kind: kind(i), empty: kind(i) == kindNull}
		switch n.kind {
		case kindFloat:
			n.size = 4
		case kindDouble:
			n.size = 8
		}
		return n, nil
	}
	n := b.named[qualify(namespace, v.text)]
	if n == nil {
		n = b.named[v.text]
	}
	if n == nil {
		return nil, fmt.Errorf("unknown type %.200q: define it before it is used, or add a reference to its schema", v.text)
	}
	v.text = spell(n.name, v.text, namespace)
	return n, nil
}

// spell returns a name without its namespace where that is implied, and otherwise as it was written.
func spell(full, written, namespace string) string {
	if own, short := splitName(full); own == namespace && short != "" && short != "error" && !slices.Contains(kindNames, short) {
		return short
	}
	return written
}

// define registers a named type, and returns it with its namespace.
func (b *builder) define(k kind, v *value, enclosing string) (*node, string, error) {
	name, _ := v.getText("name", '"')
	namespace, ok := v.getText("namespace", '"')
	if !ok {
		namespace = enclosing
	}
	n := &node{kind: k, name: qualify(namespace, name)}
	namespace, short := splitName(n.name)
	switch {
	case short == "":
		return nil, "", fmt.Errorf(`each %s needs a "name"`, kindNames[k])
	case len(n.name) > maxName:
		return nil, "", errLongName
	case b.named[n.name] != nil:
		return nil, "", fmt.Errorf("type %q is defined twice: after the first time, give only its name", n.name)
	case strings.HasPrefix(n.name, "."):
		return nil, "", fmt.Errorf("the name %q starts with a dot", n.name)
	}
	b.named[n.name] = n
	v.get("name").text = short
	if v.remove("namespace"); namespace != enclosing {
		v.items = append(v.items, &value{kind: '"', key: "namespace", text: namespace})
	}
	for _, alias := range aliasesOf(v) {
		full := qualify(namespace, alias.text)
		n.aliases = append(n.aliases, full)
		alias.text = spell(full, alias.text, namespace)
	}
	v.arrange("type", "name", "namespace", "doc", "fields", "symbols", "size", "default", "aliases")
	return n, namespace, nil
}

// aliasesOf returns the aliases of a type or a field, and marks them as a set.
func aliasesOf(v *value) []*value {
	aliases := v.getArray("aliases")
	if len(aliases) == 0 {
		v.remove("aliases")
		return nil
	}
	v.get("aliases").unordered = len(aliases)
	return aliases
}

func (b *builder) record(v *value, enclosing string, depth int) (*node, error) {
	n, namespace, err := b.define(kindRecord, v, enclosing)
	if err != nil {
		return nil, err
	}
	for _, item := range v.getArray("fields") {
		name, ok := item.getText("name", '"')
		if !ok || item.get("type") == nil {
			return nil, fmt.Errorf(`each field of %s needs a "name" and a "type"`, n)
		}
		if len(name) > maxName {
			return nil, errLongName
		}
		f := &field{name: name, hasDefault: item.get("default") != nil}
		if f.node, err = b.build(item.get("type"), namespace, depth+1); err != nil {
			return nil, fmt.Errorf("field %q: %w", name, err)
		}
		for _, alias := range aliasesOf(item) {
			f.aliases = append(f.aliases, alias.text)
		}
		if order, _ := item.getText("order", '"'); order == "ascending" {
			item.remove("order")
		}
		item.arrange("name", "type", "doc", "default", "order", "aliases")
		if n.fields = append(n.fields, f); !f.node.empty {
			n.encoded = append(n.encoded, f)
		}
	}
	n.empty = len(n.encoded) == 0
	return n, nil
}

func (b *builder) enum(v *value, enclosing string) (*node, error) {
	n, _, err := b.define(kindEnum, v, enclosing)
	if err != nil {
		return nil, err
	}
	for _, symbol := range v.getArray("symbols") {
		n.symbols = append(n.symbols, symbol.text)
	}
	n.size = len(n.symbols)
	_, n.hasDefault = v.getText("default", '"')
	return n, nil
}

func (b *builder) fixed(v *value, enclosing string) (*node, error) {
	n, _, err := b.define(kindFixed, v, enclosing)
	if err != nil {
		return nil, err
	}
	var ok bool
	if n.size, ok = count(v, "size"); !ok {
		return nil, fmt.Errorf(`%s needs a "size", a whole number of bytes`, n)
	}
	n.empty = n.size == 0
	n.readDecimal(v)
	return n, nil
}

func (b *builder) collection(k kind, key string, v *value, namespace string, depth int) (*node, error) {
	if v.get(key) == nil {
		return nil, fmt.Errorf("each %s needs %q, their type", kindNames[k], key)
	}
	element, err := b.build(v.get(key), namespace, depth+1)
	v.arrange("type", key)
	return &node{kind: k, element: element}, err
}

func (n *node) readDecimal(v *value) {
	if logical, _ := v.getText("logicalType", '"'); logical == "decimal" {
		n.precision, _ = count(v, "precision")
		n.scale, _ = count(v, "scale")
	}
}

// count returns a member that is a whole number, or 0 and false.
func count(v *value, key string) (int, bool) {
	text, _ := v.getText(key, '0')
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, false
	}
	return int(number), true
}
