package jsonschema

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"

	"pandad/schema"
)

// kinds is a set of JSON's types. A number is an integer or a fraction, so that integer is a subset of number.
type kinds uint8

const (
	null kinds = 1 << iota
	boolean
	integer
	fraction
	text
	array
	object

	number  = integer | fraction
	anyKind = object<<1 - 1
)

var kindsByName = map[string]kinds{
	"null": null, "boolean": boolean, "integer": integer, "number": number, "string": text, "array": array, "object": object,
}

func (k kinds) String() string {
	if k&fraction != 0 {
		k &^= integer
	}
	var names []string
	for i, name := range []string{"null", "boolean", "integer", "number", "string", "array", "object"} {
		if k&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// A token is a value or a member's name. What a container holds follows it.
type token struct {
	start, end int32 // a scalar's text
	next       int32 // the first token that is not inside this one
	length     int32 // a container's items or members
	kind       kinds
}

// A document is parsed JSON that borrows its text. A value is the index of its token, and the whole is 0.
type document struct {
	source  []byte
	tokens  []token
	input   bytes.Buffer
	decoder jsontext.Decoder
}

func (d *document) parse(source []byte) *schema.Problem {
	d.source, d.tokens, d.input = source, d.tokens[:0], *bytes.NewBuffer(source)
	d.decoder.Reset(&d.input)
	if err := d.parseValue(0); err != nil {
		return &schema.Problem{Field: d.parsePosition(), Reason: syntaxReason(err)}
	}
	if end := d.decoder.InputOffset(); len(bytes.TrimLeft(source[end:], " \t\r\n")) > 0 {
		return &schema.Problem{Reason: fmt.Sprintf("data follows the JSON value, which ends at byte %d", end)}
	}
	return nil
}

var errTooDeep = fmt.Errorf("nested more than %d deep", schema.MaxDepth)

func (d *document) parseValue(depth int) error {
	switch d.decoder.PeekKind() {
	case '{':
		return d.parseContainer(object, '}', depth+1)
	case '[':
		return d.parseContainer(array, ']', depth+1)
	}
	raw, err := d.decoder.ReadValue()
	if err != nil {
		return err
	}
	var kind kinds
	switch raw[0] {
	case '"':
		kind = text
	case 'n':
		kind = null
	case 't', 'f':
		kind = boolean
	default:
		if kind, err = numberKind(raw); err != nil {
			return err
		}
	}
	end := int32(d.decoder.InputOffset())
	d.tokens = append(d.tokens, token{start: end - int32(len(raw)), end: end, next: int32(len(d.tokens) + 1), kind: kind})
	return nil
}

func (d *document) parseContainer(kind kinds, closing jsontext.Kind, depth int) error {
	if depth > schema.MaxDepth {
		return errTooDeep
	}
	if _, err := d.decoder.ReadToken(); err != nil {
		return err
	}
	at := len(d.tokens)
	d.tokens = append(d.tokens, token{kind: kind})
	var length int32
	for ; d.decoder.PeekKind() != closing; length++ {
		if err := d.parseValue(depth); err != nil {
			return err
		}
	}
	if kind == object {
		length /= 2
	}
	d.tokens[at].next, d.tokens[at].length = int32(len(d.tokens)), length
	_, err := d.decoder.ReadToken()
	return err
}

// parsePosition is the last field that the decoder reached.
func (d *document) parsePosition() string {
	field, level := "", 0
	for step := range d.decoder.StackPointer().Tokens() {
		level++
		if kind, _ := d.decoder.StackIndex(level); kind == '[' {
			field += "[" + step + "]"
		} else {
			field = joinFields(field, clip(step))
		}
	}
	return field
}

func syntaxReason(err error) string {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.EOF):
		return "not JSON: it is empty"
	case !ok:
		return err.Error()
	}
	return fmt.Sprintf("not JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
}

func (d *document) raw(value int32) []byte {
	return d.source[d.tokens[value].start:d.tokens[value].end]
}

func (d *document) unquoted(value int32) []byte {
	raw := d.raw(value)
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	plain, _ := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw) // parse has checked it
	return plain
}

// inside yields the position and the value of each item or member. A member's name is the token before its value.
func (d *document) inside(container int32) iter.Seq2[int, int32] {
	return func(yield func(int, int32) bool) {
		value := container + 1
		for i := range int(d.tokens[container].length) {
			if d.tokens[container].kind == object {
				value++
			}
			if !yield(i, value) {
				return
			}
			value = d.tokens[value].next
		}
	}
}

// appendNormal appends the one spelling that all equal values share.
func (d *document) appendNormal(out []byte, value int32) []byte {
	switch d.tokens[value].kind {
	case integer, fraction:
		return parseDecimal(d.raw(value)).appendTo(out)
	case text:
		if bytes.IndexByte(d.raw(value), '\\') >= 0 {
			out, _ = jsontext.AppendQuote(out, d.unquoted(value)) // parse has checked it
			return out
		}
	case array:
		out = append(out, '[')
		for i, item := range d.inside(value) {
			if i > 0 {
				out = append(out, ',')
			}
			out = d.appendNormal(out, item)
		}
		return append(out, ']')
	case object:
		return d.appendNormalObject(out, value)
	}
	return append(out, d.raw(value)...)
}

func (d *document) appendNormalObject(out []byte, value int32) []byte {
	type member struct {
		name  []byte
		value int32
	}
	members := make([]member, d.tokens[value].length)
	for i, inner := range d.inside(value) {
		members[i] = member{d.unquoted(inner - 1), inner}
	}
	slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.name, b.name) })
	out = append(out, '{')
	for i, m := range members {
		if i > 0 {
			out = append(out, ',')
		}
		out = d.appendNormal(append(d.appendNormal(out, m.value-1), ':'), m.value)
	}
	return append(out, '}')
}

// field names a value, or the member whose name is that token.
func (d *document) field(target int32) string {
	field := ""
	for container := int32(0); container < target; {
		for i, value := range d.inside(container) {
			if target >= d.tokens[value].next {
				continue
			}
			if d.tokens[container].kind == array {
				field += itemField(i)
			} else {
				field = joinFields(field, clip(string(d.unquoted(value-1))))
			}
			container = value
			break
		}
	}
	return field
}

func itemField(index int) string { return "[" + strconv.Itoa(index) + "]" }

func joinFields(outer, inner string) string {
	if outer == "" || inner == "" || inner[0] == '[' {
		return outer + inner
	}
	return outer + "." + inner
}

// clip keeps a user's text from swelling a message.
func clip(s string) string {
	const most = 200
	if len(s) <= most {
		return s
	}
	return strings.ToValidUTF8(s[:most], "") + "..."
}
