// Package schema owns what the registry's formats have in common. Its values are immutable, and for ordinary goroutines:
// compiling and checking take too long for a shard.
package schema

// Format is a schema language, by its name in the REST API.
type Format string

// The formats.
const (
	Avro     Format = "AVRO"
	Protobuf Format = "PROTOBUF"
	JSON     Format = "JSON"
)

const (
	// MaxText bounds one schema.
	MaxText = 512 << 10
	// MaxReferences bounds those that it reaches, directly or not.
	MaxReferences = 256
	// MaxDepth bounds the nesting of a schema, and of a payload.
	MaxDepth = 100
)

// Source is a schema as it was registered. Nothing else is ever read for it: no file, and no URL.
type Source struct {
	Format     Format
	Text       string
	References []Reference
}

// Reference gives a name that Text uses its schema. The same Source may be reached by several ways.
type Reference struct {
	Name   string
	Source *Source
}

// Schema is a compiled Source. It is safe for concurrent use.
type Schema interface {
	// Canonical is the text that the registry stores. It is the same for texts that differ only in layout.
	Canonical() string
	// Normalized is also the same for texts that differ in an order or a spelling that means nothing.
	Normalized() string
	// CannotRead lists why a reader with this schema could fail on what was written with writer, which has the same format.
	CannotRead(writer Schema) []Problem
	// Check returns why payload, which is what follows the magic byte and the id, is not of this schema, or nil.
	Check(payload []byte) *Problem
}

// Problem blames a field, such as "address.lines[2]". Field is empty for the whole.
type Problem struct {
	Field, Reason string
}

func (p Problem) String() string {
	if p.Field == "" {
		return p.Reason
	}
	return "field " + p.Field + ": " + p.Reason
}
