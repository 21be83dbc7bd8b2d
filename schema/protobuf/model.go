package protobuf

import (
	"github.com/bufbuild/protocompile/protoutil"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// message is what checking and comparing need of a descriptor, in a form that is quick to search.
type message struct {
	low      []*field                    // by number, for as many numbers as keeps it dense
	high     map[protowire.Number]*field // the rest
	required []*field

	name     string // full
	fields   []*field
	nested   []*message // in the descriptor's order, which counts map entries
	mapEntry bool
}

type field struct {
	wire     protowire.Type
	packable bool
	utf8     bool
	repeated bool
	required int // 1 + its index in message.required, or 0
	message  *message

	name   string
	number protowire.Number
	kind   protoreflect.Kind
	oneof  string
}

func (m *message) field(number protowire.Number) *field {
	if int(number) < len(m.low) {
		return m.low[number]
	}
	return m.high[number]
}

// model holds the messages built so far, which may refer to each other.
type model map[protoreflect.FullName]*message

func (built model) messages(list protoreflect.MessageDescriptors) []*message {
	var messages []*message
	for _, d := range all(list) {
		messages = append(messages, built.message(d))
	}
	return messages
}

func (built model) message(d protoreflect.MessageDescriptor) *message {
	if m := built[d.FullName()]; m != nil {
		return m
	}
	m := &message{name: string(d.FullName()), mapEntry: d.IsMapEntry(), low: make([]*field, 4*d.Fields().Len())}
	built[d.FullName()] = m
	for _, declared := range all(d.Fields()) {
		f := built.field(declared)
		m.fields = append(m.fields, f)
		if declared.Cardinality() == protoreflect.Required {
			m.required = append(m.required, f)
			f.required = len(m.required)
		}
		if int(f.number) < len(m.low) {
			m.low[f.number] = f
			continue
		}
		if m.high == nil {
			m.high = map[protowire.Number]*field{}
		}
		m.high[f.number] = f
	}
	m.nested = built.messages(d.Messages())
	return m
}

func (built model) field(d protoreflect.FieldDescriptor) *field {
	f := &field{name: string(d.Name()), number: d.Number(), kind: d.Kind(), repeated: d.Cardinality() == protoreflect.Repeated}
	switch f.kind {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		f.wire = protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		f.wire = protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		f.wire = protowire.BytesType
	case protoreflect.GroupKind:
		f.wire = protowire.StartGroupType
	default:
		f.wire = protowire.VarintType
	}
	f.packable = f.repeated && f.numeric()
	f.utf8 = f.kind == protoreflect.StringKind && mustBeUTF8(d)
	if oneof := realOneof(d); oneof != nil {
		f.oneof = string(oneof.Name())
	}
	if d.Message() != nil {
		f.message = built.message(d.Message())
	}
	return f
}

func (f *field) numeric() bool {
	return f.wire != protowire.BytesType && f.wire != protowire.StartGroupType
}

func (f *field) typeName() string {
	switch {
	case f.message == nil:
		return f.kind.String()
	case f.message.mapEntry:
		return "map"
	}
	return f.kind.String() + " " + f.message.name
}

var utf8Feature = (&descriptorpb.FeatureSet{}).ProtoReflect().Descriptor().Fields().ByName("utf8_validation")

func mustBeUTF8(d protoreflect.FieldDescriptor) bool {
	if d.Syntax() != protoreflect.Editions {
		return d.Syntax() == protoreflect.Proto3
	}
	setting, err := protoutil.ResolveFeature(d, utf8Feature)
	return err != nil || setting.Enum() == descriptorpb.FeatureSet_VERIFY.Number()
}
