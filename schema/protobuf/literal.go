package protobuf

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"pandad/schema"
)

func (p *printer) optionLines(d protoreflect.Descriptor) {
	for _, option := range p.options(d.Options(), d.FullName()) {
		p.line("option ", option, ";")
	}
}

func brackets(options []string) string {
	if len(options) == 0 {
		return ""
	}
	return " [" + strings.Join(options, ", ") + "]"
}

// options returns each as "name = value", by number. One that no import declares has no name, and is left out.
func (p *printer) options(options proto.Message, scope protoreflect.FullName) []string {
	if p.err != nil || options == nil || !options.ProtoReflect().IsValid() {
		return nil
	}
	// In a descriptor, custom options are unknown fields until they are decoded with the imports at hand.
	decoded := options.ProtoReflect().New()
	encoded, err := proto.MarshalOptions{AllowPartial: true}.Marshal(options)
	if err == nil {
		decoder := proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: 2 * schema.MaxDepth, Resolver: linker.ResolverFromFile(p.source)}
		err = decoder.Unmarshal(encoded, decoded.Interface())
	}
	if err != nil {
		p.err = fmt.Errorf("the options in %q are not valid: %w", scope, err)
		return nil
	}
	return p.settings(decoded, " = ", func(f protoreflect.FieldDescriptor) string { return "(" + p.optionName(f, scope) + ")" })
}

// optionName is in full, as Confluent's tools look for it, and has a leading dot only if it needs one.
func (p *printer) optionName(f protoreflect.FieldDescriptor, scope protoreflect.FullName) string {
	first, _, _ := strings.Cut(string(f.FullName()), ".")
	if p.hidden(first, scope, "") {
		return "." + string(f.FullName())
	}
	return string(f.FullName())
}

// settings returns a name and a value for each field that m has, and for each item of a list or a map.
func (p *printer) settings(m protoreflect.Message, separator string, extensionName func(protoreflect.FieldDescriptor) string) []string {
	var fields []protoreflect.FieldDescriptor
	for f := range m.Range {
		fields = append(fields, f)
	}
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	var settings []string
	size := 0
	for _, f := range fields {
		name := f.TextName()
		if f.IsExtension() {
			name = extensionName(f)
		}
		for _, value := range p.values(f, m.Get(f)) {
			settings = append(settings, name+separator+value)
			if size += len(name) + len(value); size > schema.MaxText {
				p.err = errTooLarge
				return nil
			}
		}
	}
	return settings
}

func (p *printer) values(f protoreflect.FieldDescriptor, v protoreflect.Value) []string {
	var values []string
	size := 0
	add := func(value string) bool {
		values = append(values, value)
		if size += len(value); size > schema.MaxText {
			p.err = errTooLarge
		}
		return p.err == nil
	}
	switch {
	case f.IsList():
		for i := 0; i < v.List().Len() && add(p.literal(f, v.List().Get(i))); {
			i++
		}
	case f.IsMap():
		v.Map().Range(func(key protoreflect.MapKey, item protoreflect.Value) bool {
			return add("{ key: " + p.literal(f.MapKey(), key.Value()) + ", value: " + p.literal(f.MapValue(), item) + " }")
		})
		slices.Sort(values)
	default:
		add(p.literal(f, v))
	}
	return values
}

func (p *printer) defaultValue(f protoreflect.FieldDescriptor) string {
	if value := f.DefaultEnumValue(); value != nil {
		return string(value.Name())
	}
	return p.literal(f, f.Default())
}

func (p *printer) literal(f protoreflect.FieldDescriptor, v protoreflect.Value) string {
	switch value := v.Interface().(type) {
	case protoreflect.Message:
		settings := p.settings(value, ": ", func(f protoreflect.FieldDescriptor) string { return "[" + string(f.FullName()) + "]" })
		if len(settings) == 0 {
			return "{}"
		}
		return "{ " + strings.Join(settings, ", ") + " }"
	case protoreflect.EnumNumber:
		if named := f.Enum().Values().ByNumber(value); named != nil {
			return string(named.Name())
		}
	case string:
		return quote(value)
	case []byte:
		return quote(string(value))
	case float32, float64:
		text := strings.TrimPrefix(strings.ToLower(fmt.Sprint(value)), "+") // inf, -inf and nan
		if text == "-0" {
			return "-0.0" // an integer would lose the sign
		}
		return text
	}
	return fmt.Sprint(v.Interface())
}

// quote writes a string literal with only the escapes that every parser knows.
func quote(text string) string {
	out := []byte{'"'}
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r == '\n':
			out = append(out, `\n`...)
		case size == 1 && (r == utf8.RuneError || !strconv.IsPrint(r)):
			out = fmt.Appendf(out, `\%03o`, text[0])
		default:
			out = append(out, text[:size]...)
		}
		text = text[size:]
	}
	return string(append(out, '"'))
}
