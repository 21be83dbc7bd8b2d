package protobuf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"pandad/schema"
)

// printer writes a linked file as source, without comments. Each message keeps its index among its siblings,
// since a payload names its message by that.
type printer struct {
	source linker.File
	names  map[protoreflect.FullName]bool
	// sorted also orders imports, fields, enums, their values, services and what is reserved.
	sorted bool
	out    strings.Builder
	indent int
	err    error
}

func (l *loader) print(file linker.File, sorted bool) (string, error) {
	p := printer{source: file, names: l.names, sorted: sorted}
	p.file()
	return p.out.String(), p.err
}

func (p *printer) line(parts ...string) {
	if p.err != nil {
		return
	}
	p.out.WriteString(strings.Repeat("  ", p.indent))
	for _, part := range parts {
		p.out.WriteString(part)
	}
	if p.out.WriteByte('\n'); p.out.Len() > schema.MaxText {
		p.err = errTooLarge
	}
}

func (p *printer) block(head string, body func()) {
	if p.indent == 0 {
		p.line()
	}
	p.line(head, " {")
	p.indent++
	body()
	p.indent--
	p.line("}")
}

// ordered sorts items by key, if the printer sorts.
func ordered[T any, K cmp.Ordered](p *printer, items []T, key func(T) K) []T {
	if p.sorted {
		slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	}
	return items
}

func (p *printer) file() {
	file := p.source
	if file.Syntax() == protoreflect.Editions {
		p.line(`edition = "`, editionOf(file), `";`)
	} else {
		p.line(`syntax = "`, file.Syntax().String(), `";`)
	}
	if file.Package() != "" {
		p.line("package ", string(file.Package()), ";")
	}
	for i, imported := range ordered(p, all(file.Imports()), protoreflect.FileImport.Path) {
		if i == 0 {
			p.line()
		}
		if imported.IsPublic {
			p.line("import public ", quote(imported.Path()), ";")
		} else {
			p.line("import ", quote(imported.Path()), ";")
		}
	}
	if len(p.options(file.Options(), file.Package())) > 0 {
		p.line()
		p.optionLines(file)
	}
	p.declarations(file, nil)
	for _, service := range ordered(p, all(file.Services()), protoreflect.ServiceDescriptor.Name) {
		p.block("service "+string(service.Name()), func() { p.methods(service) })
	}
}

func editionOf(file protoreflect.FileDescriptor) string {
	if wrapper, ok := file.(interface {
		Unwrap() protoreflect.FileDescriptor
	}); ok {
		file = wrapper.Unwrap() // the linker's wrapper hides the edition
	}
	return strings.TrimPrefix(protodesc.ToFileDescriptorProto(file).GetEdition().String(), "EDITION_")
}

// container is a file or a message.
type container interface {
	protoreflect.Descriptor
	Messages() protoreflect.MessageDescriptors
	Enums() protoreflect.EnumDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

// impliesMessage says whether declaring the field declares its message too.
func impliesMessage(f protoreflect.FieldDescriptor) bool { return f.IsMap() || isGroup(f) }

func isGroup(f protoreflect.FieldDescriptor) bool {
	return f.Kind() == protoreflect.GroupKind && f.Syntax() != protoreflect.Editions
}

func (p *printer) declarations(c container, fields []protoreflect.FieldDescriptor) {
	extensions := ordered(p, all(c.Extensions()), protoreflect.FieldDescriptor.Name)
	implied := map[protoreflect.Name]bool{}
	for _, f := range slices.Concat(fields, extensions) {
		if impliesMessage(f) {
			implied[f.Message().Name()] = true
		}
	}
	messages := all(c.Messages())
	declareMessages := func() {
		for ; len(messages) > 0 && !implied[messages[0].Name()]; messages = messages[1:] {
			p.block("message "+string(messages[0].Name()), func() { p.messageBody(messages[0]) })
		}
	}
	// A map or a group takes a place among the messages, so those before that place must be declared before it.
	makeRoom := func(fields ...protoreflect.FieldDescriptor) {
		for _, f := range fields {
			if impliesMessage(f) {
				declareMessages()
				messages = messages[min(1, len(messages)):]
			}
		}
	}
	printed := map[protoreflect.Name]bool{}
	for _, f := range ordered(p, fields, protoreflect.FieldDescriptor.Number) {
		if oneof := realOneof(f); oneof == nil {
			makeRoom(f)
			p.field(f)
		} else if !printed[oneof.Name()] {
			printed[oneof.Name()] = true
			makeRoom(all(oneof.Fields())...)
			p.block("oneof "+string(oneof.Name()), func() { p.oneofBody(oneof) })
		}
	}
	for _, f := range extensions {
		makeRoom(f)
		p.block("extend "+p.typeName(f.ContainingMessage(), c.FullName()), func() { p.field(f) })
	}
	if declareMessages(); len(messages) > 0 {
		p.err = fmt.Errorf("message %s cannot be written as source: compile the schema with protoc", messages[0].FullName())
	}
	for _, enum := range ordered(p, all(c.Enums()), protoreflect.EnumDescriptor.Name) {
		p.block("enum "+string(enum.Name()), func() { p.enumBody(enum) })
	}
}

// realOneof leaves out the oneof that stands for "optional" in proto3.
func realOneof(f protoreflect.FieldDescriptor) protoreflect.OneofDescriptor {
	if oneof := f.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		return oneof
	}
	return nil
}

func (p *printer) oneofBody(oneof protoreflect.OneofDescriptor) {
	p.optionLines(oneof)
	for _, f := range ordered(p, all(oneof.Fields()), protoreflect.FieldDescriptor.Number) {
		p.field(f)
	}
}

func (p *printer) messageBody(m protoreflect.MessageDescriptor) {
	p.optionLines(m)
	var reserved []span
	for _, r := range all(m.ReservedRanges()) {
		reserved = append(reserved, span{int64(r[0]), int64(r[1]) - 1})
	}
	p.reserved(reserved, m.ReservedNames(), int64(protowire.MaxValidNumber))
	indexes := make([]int, m.ExtensionRanges().Len())
	for i := range indexes {
		indexes[i] = i
	}
	for _, i := range ordered(p, indexes, func(i int) protowire.Number { return m.ExtensionRanges().Get(i)[0] }) {
		r := m.ExtensionRanges().Get(i)
		options := p.options(m.ExtensionRangeOptions(i), m.FullName())
		p.line("extensions ", span{int64(r[0]), int64(r[1]) - 1}.format(int64(protowire.MaxValidNumber)), brackets(options), ";")
	}
	p.declarations(m, all(m.Fields()))
}

// span is a range of numbers that includes both ends.
type span struct{ first, last int64 }

func (s span) format(highest int64) string {
	switch s.last {
	case s.first:
		return strconv.FormatInt(s.first, 10)
	case highest:
		return fmt.Sprintf("%d to max", s.first)
	}
	return fmt.Sprintf("%d to %d", s.first, s.last)
}

func (p *printer) reserved(spans []span, names protoreflect.Names, highest int64) {
	spans = ordered(p, spans, func(s span) int64 { return s.first })
	for i := 0; i < len(spans); i++ {
		joined := spans[i]
		for ; p.sorted && i+1 < len(spans) && spans[i+1].first == joined.last+1; i++ {
			joined.last = spans[i+1].last
		}
		p.line("reserved ", joined.format(highest), ";")
	}
	for _, name := range ordered(p, all(names), func(name protoreflect.Name) protoreflect.Name { return name }) {
		if p.source.Syntax() == protoreflect.Editions && name.IsValid() {
			p.line("reserved ", string(name), ";")
		} else {
			p.line("reserved ", quote(string(name)), ";")
		}
	}
}

func (p *printer) field(f protoreflect.FieldDescriptor) {
	var options []string
	if f.HasDefault() {
		options = append(options, "default = "+p.defaultValue(f))
	}
	if !f.IsExtension() && f.JSONName() != defaultJSONName(f.Name()) {
		options = append(options, "json_name = "+quote(f.JSONName()))
	}
	tail := fmt.Sprintf(" = %d%s", f.Number(), brackets(append(options, p.options(f.Options(), f.Parent().FullName())...)))
	switch {
	case f.IsMap():
		p.line("map<", p.fieldType(f.MapKey(), f), ", ", p.fieldType(f.MapValue(), f), "> ", string(f.Name()), tail, ";")
	case isGroup(f):
		if f.Message().Parent().FullName() != f.Parent().FullName() || strings.ToLower(string(f.Message().Name())) != string(f.Name()) {
			p.err = fmt.Errorf("group %s must be declared beside its field, and share its name", f.FullName())
			return
		}
		p.block(label(f)+"group "+string(f.Message().Name())+tail, func() { p.messageBody(f.Message()) })
	default:
		p.line(label(f), p.fieldType(f, f), " ", string(f.Name()), tail, ";")
	}
}

func label(f protoreflect.FieldDescriptor) string {
	if f.IsList() || f.HasOptionalKeyword() || f.Syntax() == protoreflect.Proto2 && f.ContainingOneof() == nil {
		return f.Cardinality().String() + " "
	}
	return ""
}

func defaultJSONName(name protoreflect.Name) string {
	words := strings.Split(string(name), "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}

// fieldType spells the type of f in the declaration of another field, or of itself.
func (p *printer) fieldType(f, declared protoreflect.FieldDescriptor) string {
	switch {
	case f.Message() != nil:
		return p.typeName(f.Message(), declared.Parent().FullName())
	case f.Enum() != nil:
		return p.typeName(f.Enum(), declared.Parent().FullName())
	}
	return f.Kind().String()
}

// keywords cannot start the name of a type.
var keywords = strings.Fields(`double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string
	bytes group map optional required repeated message enum oneof reserved extensions extend option stream`)

// typeName spells the name of d for use in scope: from the nearest scope around both, or in full if it is of another
// package. Where that would mean something else, it gets a leading dot.
func (p *printer) typeName(d protoreflect.Descriptor, scope protoreflect.FullName) string {
	name, base := string(d.FullName()), protoreflect.FullName("")
	if d.ParentFile().Package() == p.source.Package() {
		for base = scope; base != "" && !strings.HasPrefix(name, string(base)+"."); {
			base = base.Parent()
		}
	}
	if base != "" {
		name = name[len(base)+1:]
	}
	first, _, _ := strings.Cut(name, ".")
	if slices.Contains(keywords, first) || p.hidden(first, scope, base) {
		return "." + string(d.FullName())
	}
	return name
}

// hidden says whether a search for name, outward from scope, would find something before it reaches base.
func (p *printer) hidden(name string, scope, base protoreflect.FullName) bool {
	for ; scope != base; scope = scope.Parent() {
		if p.names[scope.Append(protoreflect.Name(name))] {
			return true
		}
	}
	return false
}

func (p *printer) enumBody(enum protoreflect.EnumDescriptor) {
	p.optionLines(enum)
	var reserved []span
	for _, r := range all(enum.ReservedRanges()) {
		reserved = append(reserved, span{int64(r[0]), int64(r[1])})
	}
	p.reserved(reserved, enum.ReservedNames(), math.MaxInt32)
	values := all(enum.Values())
	ordered(p, values[1:], protoreflect.EnumValueDescriptor.Number) // the first is the default
	for _, v := range values {
		p.line(string(v.Name()), " = ", strconv.Itoa(int(v.Number())), brackets(p.options(v.Options(), enum.FullName())), ";")
	}
}

func (p *printer) methods(service protoreflect.ServiceDescriptor) {
	p.optionLines(service)
	argument := func(streams bool, m protoreflect.MessageDescriptor) string {
		if streams {
			return "stream " + p.typeName(m, service.FullName())
		}
		return p.typeName(m, service.FullName())
	}
	for _, m := range ordered(p, all(service.Methods()), protoreflect.MethodDescriptor.Name) {
		head := fmt.Sprintf("rpc %s(%s) returns (%s)", m.Name(), argument(m.IsStreamingClient(), m.Input()), argument(m.IsStreamingServer(), m.Output()))
		if len(p.options(m.Options(), m.FullName())) == 0 {
			p.line(head, ";")
		} else {
			p.block(head, func() { p.optionLines(m) })
		}
	}
}
