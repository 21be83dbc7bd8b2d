package avro

import "strings"

type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindBytes
	kindString
	kindRecord
	kindEnum
	kindFixed
	kindArray
	kindMap
	kindUnion
)

var kindNames = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "fixed", "array", "map", "union"}

// node is a type. A named type is one node however often it is used, so nodes may form cycles.
type node struct {
	kind kind
	// empty says that a value takes no bytes: null, fixed of size 0, or a record of such.
	empty bool
	size  int // in bytes of a fixed, float or double; in symbols of an enum

	element  *node   // of an array or map
	branches []*node // of a union
	// encoded leaves out the empty fields, of which a few definitions can nest exponentially many.
	encoded []*field

	name       string   // full
	aliases    []string // full
	fields     []*field
	symbols    []string
	hasDefault bool // of an enum
	// precision is 0 unless this is a decimal.
	precision, scale int
}

type field struct {
	node       *node
	name       string
	aliases    []string
	hasDefault bool
}

func (n *node) String() string {
	if n.name == "" {
		return kindNames[n.kind]
	}
	return kindNames[n.kind] + " " + n.name
}

// splitName cuts a full name at its last dot.
func splitName(full string) (namespace, short string) {
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:]
}

// qualify returns the full name of name, as written inside namespace.
func qualify(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// joinPath puts the way to a value before a way that starts there.
func joinPath(outer, inner string) string {
	if outer == "" || inner == "" || inner[0] == '[' {
		return outer + inner
	}
	return outer + "." + inner
}
