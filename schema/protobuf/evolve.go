package protobuf

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"pandad/schema"
)

const maxProblems = 100

// CannotRead compares messages by name and their fields by number. A problem's field is "Message.field".
func (c *compiled) CannotRead(writer schema.Schema) []schema.Problem {
	other, ok := writer.(*compiled)
	if !ok {
		return []schema.Problem{{Reason: "the writer's schema is not Protobuf"}}
	}
	if c.packageName != other.packageName {
		return []schema.Problem{{Reason: fmt.Sprintf("the package is %q for the writer and %q for the reader", other.packageName, c.packageName)}}
	}
	cmp := comparison{prefix: c.packageName + ".", met: map[[2]*message]bool{}}
	cmp.declarations(c.messages, other.messages)
	return cmp.problems
}

type comparison struct {
	prefix   string // of the names in the schemas' own package
	met      map[[2]*message]bool
	problems []schema.Problem
}

func (c *comparison) report(field, format string, args ...any) {
	if len(c.problems) < maxProblems {
		c.problems = append(c.problems, schema.Problem{Field: field, Reason: fmt.Sprintf(format, args...)})
	}
}

func (c *comparison) path(m *message, f *field) string {
	return strings.TrimPrefix(m.name, c.prefix) + "." + f.name
}

// declarations requires each message that the writer declares, since a payload can be any of them.
func (c *comparison) declarations(readers, writers []*message) {
	byName := make(map[string]*message, len(readers))
	for _, reader := range readers {
		byName[reader.name] = reader
	}
	for _, writer := range writers {
		if writer.mapEntry {
			continue
		}
		if reader := byName[writer.name]; reader == nil {
			c.report("", "the reader lacks the writer's message %s", writer.name)
		} else {
			c.messages(reader, writer)
			c.declarations(reader.nested, writer.nested)
		}
	}
}

// firstMeeting is true once for each pair, which ends recursion.
func (c *comparison) firstMeeting(reader, writer *message) bool {
	pair := [2]*message{reader, writer}
	met := c.met[pair]
	c.met[pair] = true
	return !met
}

func (c *comparison) messages(reader, writer *message) {
	if !c.firstMeeting(reader, writer) {
		return
	}
	oneofs := map[string]bool{}
	for _, r := range reader.fields {
		oneofs[r.oneof] = true
		w := writer.field(r.number)
		if w != nil {
			c.fields(c.path(reader, r), r, w)
		}
		if r.required > 0 && (w == nil || w.required == 0) {
			c.report(c.path(reader, r), "the reader requires it, and the writer does not")
		}
	}
	for _, w := range writer.fields {
		r := reader.field(w.number)
		if r == nil && w.required > 0 {
			c.report(c.path(writer, w), "the writer requires it, and the reader does not have it")
		}
		if w.oneof != "" && oneofs[w.oneof] && (r == nil || r.oneof != w.oneof) {
			c.report(c.path(writer, w), "it is in the writer's oneof %s and not in the reader's, which would seem unset", w.oneof)
		}
	}
	c.oneofs(reader, writer)
}

// oneofs finds fields that the writer can set together, of which the reader would keep only one.
func (c *comparison) oneofs(reader, writer *message) {
	first := map[string]*field{} // the writer's, by the reader's oneof
	for _, r := range reader.fields {
		w := writer.field(r.number)
		if r.oneof == "" || w == nil {
			continue
		}
		if rival := first[r.oneof]; rival == nil {
			first[r.oneof] = w
		} else if w.oneof == "" || w.oneof != rival.oneof {
			c.report(c.path(reader, r), "the writer can set it together with %s, but the reader has both in the oneof %s", rival.name, r.oneof)
		}
	}
}

func (c *comparison) fields(path string, r, w *field) {
	isMap := r.message != nil && w.message != nil && (r.message.mapEntry || w.message.mapEntry)
	switch {
	case family(r.kind) != family(w.kind), r.message != nil && !isMap && r.message.name != w.message.name:
		c.report(path, "the writer's %s cannot be read as %s: give the new type a new field number", w.typeName(), r.typeName())
	case r.numeric() && r.repeated != w.repeated:
		c.report(path, "it is repeated in only one of the schemas, and repeated numbers are packed: use a new field number")
	case isMap:
		c.entries(path, r.message, w.message)
	case r.message != nil:
		c.messages(r.message, w.message) // it may be imported, and differ between the references
	}
}

// entries compares a map's entry with another, or with a message that stands for it. Their names do not matter.
func (c *comparison) entries(path string, reader, writer *message) {
	if !c.firstMeeting(reader, writer) {
		return
	}
	if len(reader.required) > 0 {
		c.report(path, "the writer's map cannot be read as %s, which has required fields", reader.name)
	}
	entry := reader
	if !entry.mapEntry {
		entry = writer
	}
	for _, part := range entry.fields {
		if r, w := reader.field(part.number), writer.field(part.number); r != nil && w != nil {
			c.fields(path[:min(len(path), 2*maxName)]+"."+part.name, r, w)
		}
	}
}

// family returns one kind for all that can be read as each other.
func family(kind protoreflect.Kind) protoreflect.Kind {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.BoolKind, protoreflect.EnumKind:
		return protoreflect.Int64Kind
	case protoreflect.Sint32Kind:
		return protoreflect.Sint64Kind
	case protoreflect.Sfixed32Kind:
		return protoreflect.Fixed32Kind
	case protoreflect.Sfixed64Kind:
		return protoreflect.Fixed64Kind
	case protoreflect.StringKind:
		return protoreflect.BytesKind
	}
	return kind
}
