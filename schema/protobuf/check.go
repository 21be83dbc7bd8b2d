package protobuf

import (
	"fmt"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"pandad/schema"
)

// Check reads which message the payload claims to be, and walks the rest as that. It allocates only to describe a
// problem, or for a message with over 256 required fields.
func (c *compiled) Check(payload []byte) *schema.Problem {
	m, body, problem := c.choose(payload)
	if problem != nil {
		return problem
	}
	_, problem = m.check(body, 0, 1)
	return problem
}

func problemf(format string, args ...any) *schema.Problem {
	return &schema.Problem{Reason: fmt.Sprintf(format, args...)}
}

// choose reads Confluent's prefix, in zigzag varints: a count, then an index into the file's messages, into that one's
// nested messages, and so on. A count of 0 stands for the first message.
func (c *compiled) choose(payload []byte) (*message, []byte, *schema.Problem) {
	count, payload, ok := consumeZigZag(payload)
	if !ok || count < 0 {
		return nil, nil, problemf("the payload does not start with message indexes: put a zero byte before it for the schema's first message")
	}
	var chosen *message
	choices := c.messages
	for range max(count, 1) {
		var index int64
		if count > 0 {
			if index, payload, ok = consumeZigZag(payload); !ok {
				return nil, nil, problemf("the message indexes are cut short")
			}
		}
		if uint64(index) >= uint64(len(choices)) {
			return nil, nil, problemf("the schema has no message at the index %d, which the payload's prefix gives", index)
		}
		chosen = choices[index]
		choices = chosen.nested
	}
	return chosen, payload, nil
}

func consumeZigZag(data []byte) (int64, []byte, bool) {
	bits, n := protowire.ConsumeVarint(data)
	return protowire.DecodeZigZag(bits), data[max(n, 0):], n > 0
}

// unknownGroup has no fields, so all that is well formed passes.
var unknownGroup = &message{}

// check walks a message that fills data, or a group up to the end tag with its number. It returns the bytes read.
func (m *message) check(data []byte, group protowire.Number, depth int) (int, *schema.Problem) {
	if depth > schema.MaxDepth {
		return 0, problemf("messages are nested over %d deep", schema.MaxDepth)
	}
	var few [4]uint64
	present := few[:] // a bit for each required field
	if len(m.required) > 64*len(few) {
		present = make([]uint64, len(m.required)/64+1)
	}
	at := 0
	for at < len(data) {
		start := at
		tag, n := uint64(data[at]), 1
		if tag >= 0x80 {
			tag, n = protowire.ConsumeVarint(data[at:])
		}
		if n < 0 || tag>>3 == 0 || tag>>3 > uint64(protowire.MaxValidNumber) {
			return 0, problemf("a tag is cut short, or has no valid field number")
		}
		at += n
		number, wire := protowire.Number(tag>>3), protowire.Type(tag&7)
		if wire == protowire.EndGroupType {
			if number != group {
				return 0, problemf("group %d ends without a start", number)
			}
			group = 0
			break
		}
		f := m.field(number)
		if f == nil {
			f = &unknownFields[wire]
		} else if f.required > 0 {
			present[(f.required-1)/64] |= 1 << ((f.required - 1) % 64)
		}
		n, problem := f.check(data[at:], number, wire, depth)
		if problem != nil {
			return 0, blame(problem, f.step(number, data[:start]))
		}
		at += n
	}
	if group != 0 {
		return 0, problemf("the group has no end")
	}
	for i, f := range m.required {
		if present[i/64]&(1<<(i%64)) == 0 {
			return 0, &schema.Problem{Field: f.name, Reason: "it is required, and missing"}
		}
	}
	return at, nil
}

// unknownFields stand in, by wire type, for the fields that a message does not declare.
var unknownFields = func() (fields [8]field) {
	for wire := range fields {
		fields[wire].wire = protowire.Type(wire)
	}
	fields[protowire.StartGroupType].message = unknownGroup
	return fields
}()

var wireNames = [8]string{"a varint", "8 bytes", "bytes with a length", "a group", "", "4 bytes", "wire type 6", "wire type 7"}

// check walks the value at the start of data, and returns its length.
func (f *field) check(data []byte, number protowire.Number, wire protowire.Type, depth int) (int, *schema.Problem) {
	if wire != f.wire && (wire != protowire.BytesType || !f.packable) {
		return 0, problemf("its type is %s, but the payload has %s", f.typeName(), wireNames[wire])
	}
	var n int
	switch wire {
	case protowire.VarintType:
		_, n = protowire.ConsumeVarint(data)
	case protowire.Fixed32Type:
		_, n = protowire.ConsumeFixed32(data)
	case protowire.Fixed64Type:
		_, n = protowire.ConsumeFixed64(data)
	case protowire.StartGroupType:
		return f.message.check(data, number, depth+1)
	case protowire.BytesType:
		var content []byte
		if content, n = protowire.ConsumeBytes(data); n < 0 {
			break
		}
		switch {
		case f.utf8 && !utf8.Valid(content):
			return 0, problemf("the string is not valid UTF-8")
		case f.message != nil:
			_, problem := f.message.check(content, 0, depth+1)
			return n, problem
		case f.packable && !wholeValues(content, f.wire):
			return 0, problemf("its packed values are not a whole number of %s", f.typeName())
		}
	default:
		return 0, problemf("there is no %s", wireNames[wire])
	}
	if n < 0 {
		return 0, problemf("the value is cut short, or has a varint of over 64 bits")
	}
	return n, nil
}

func wholeValues(packed []byte, wire protowire.Type) bool {
	switch wire {
	case protowire.Fixed32Type:
		return len(packed)%4 == 0
	case protowire.Fixed64Type:
		return len(packed)%8 == 0
	}
	for len(packed) > 0 {
		_, n := protowire.ConsumeVarint(packed)
		if n < 0 {
			return false
		}
		packed = packed[n:]
	}
	return true
}

// step names a value of f, given the well-formed fields before it. An unknown field goes by its number.
func (f *field) step(number protowire.Number, before []byte) string {
	if f.name == "" {
		return strconv.Itoa(int(number))
	}
	if !f.repeated || f.packable {
		return f.name
	}
	index := 0
	for len(before) > 0 {
		earlier, _, n := protowire.ConsumeField(before)
		if n < 0 {
			break
		}
		if before = before[n:]; earlier == number {
			index++
		}
	}
	return fmt.Sprintf("%s[%d]", f.name, index)
}

// blame puts a step before the problem's path, on the way out.
func blame(problem *schema.Problem, step string) *schema.Problem {
	if problem.Field != "" {
		step += "." + problem.Field
	}
	problem.Field = step
	return problem
}
