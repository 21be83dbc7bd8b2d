package schemas

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
)

// A format describes a person, whose address is a schema of its own.
type format struct {
	kind            sr.SchemaType
	reference       string
	address, person string
	// Replacing the first with the second gives a person's age another type.
	age, compatibleAge, incompatibleAge string
	// The bad payload's fault is in address.city.
	good, bad string
}

var formats = []format{{
	kind:      sr.TypeAvro,
	reference: "shop.Address",
	address:   `{"type":"record","name":"Address","namespace":"shop","fields":[{"name":"city","type":"string"}]}`,
	person:    `{"type":"record","name":"Person","namespace":"shop","fields":[{"name":"age","type":"int"},{"name":"address","type":"shop.Address"}]}`,
	age:       `"int"`, compatibleAge: `"long"`, incompatibleAge: `"boolean"`,
	good: "\x02\x08Oslo", bad: "\x02\x10Oslo",
}, {
	kind:      sr.TypeProtobuf,
	reference: "shop/address.proto",
	address:   `syntax = "proto3"; package shop; message Address { string city = 1; }`,
	person:    `syntax = "proto3"; package shop; import "shop/address.proto"; message Person { int32 age = 1; Address address = 2; }`,
	age:       "int32", compatibleAge: "int64", incompatibleAge: "string",
	// The first byte selects the first message.
	good: "\x00\x08\x01\x12\x06\x0a\x04Oslo", bad: "\x00\x08\x01\x12\x06\x0a\x04Osl\xff",
}, {
	kind:      sr.TypeJSON,
	reference: "address.json",
	address:   `{"type":"object","properties":{"city":{"type":"string"}}}`,
	person:    `{"type":"object","properties":{"age":{"type":"integer"},"address":{"$ref":"address.json"}}}`,
	age:       `"integer"`, compatibleAge: `"number"`, incompatibleAge: `"string"`,
	good: `{"age":1,"address":{"city":"Oslo"}}`, bad: `{"age":1,"address":{"city":7}}`,
}}

func (f format) addressSubject() string { return "address-" + f.kind.String() }

func (f format) personWithAge(age string) sr.Schema {
	return sr.Schema{
		Type: f.kind, Schema: strings.Replace(f.person, f.age, age, 1),
		References: []sr.SchemaReference{{Name: f.reference, Subject: f.addressSubject(), Version: 1}},
	}
}

func (f format) register(t *testing.T, registry *sr.Client, subject string) (person, address sr.SubjectSchema) {
	t.Helper()
	address = register(t, registry, f.addressSubject(), sr.Schema{Type: f.kind, Schema: f.address})
	return register(t, registry, subject, f.personWithAge(f.age)), address
}

// framed puts the magic byte and a schema's id before a payload.
func framed(id int, payload string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), payload...)
}
