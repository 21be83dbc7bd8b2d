package partition

import (
	"encoding/binary"
	"fmt"
)

// Depth is how far keys or values are checked. Each includes those before it.
type Depth int8

// The depths, in the order of the setting's values.
const (
	Unchecked Depth = iota
	ToMagic
	ToID
	ToPayload
)

// Contract is what a topic demands of its records, which are in the registry's wire format:
//
//	| magic byte 0 | schema id: 4 | payload |
type Contract struct{ Key, Value Clause }

// Clause is the part of a Contract about keys, or about values.
type Clause struct {
	Depth   Depth
	Subject string
}

const (
	magicByte = 0
	payloadAt = 5
)

func (c *Contract) depth() Depth { return max(c.Key.Depth, c.Value.Depth) }

// Registry knows the schemas. Any thread may ask it, but a shard only Has.
type Registry interface {
	// Has reports whether an id belongs to a subject, as far as this broker has heard.
	Has(subject string, id int32) bool
	// Sync returns once this broker has heard of all earlier registrations.
	Sync() error
	// Checker returns a function that says why a payload is not of the schema, or "".
	Checker(id int32) func(payload []byte) string
}

// checker holds one batch to a contract.
type checker struct {
	*Contract
	registry   Registry
	key, value lastSchema
	// missed says that an id was not found, which a Sync might change.
	missed bool
}

// lastSchema spares most records the look-up.
type lastSchema struct {
	// idPlusOne is 0 until one is found.
	idPlusOne int64
	check     func([]byte) string
}

// Breach makes a checker a record.Contract. A tombstone passes, so that a key from before the contract can be deleted.
func (c *checker) Breach(key, value []byte) string {
	if value == nil {
		return ""
	}
	if c.Key.Depth != Unchecked && key != nil {
		if why := c.breach(&c.Key, &c.key, key); why != "" {
			return "The key " + why
		}
	}
	if c.Value.Depth != Unchecked {
		if why := c.breach(&c.Value, &c.value, value); why != "" {
			return "The value " + why
		}
	}
	return ""
}

func (c *checker) breach(clause *Clause, found *lastSchema, data []byte) string {
	if len(data) < payloadAt || data[0] != magicByte {
		return "does not begin with the magic byte 0 and a schema id: write it with a registry's serializer."
	}
	if clause.Depth == ToMagic {
		return ""
	}
	id := binary.BigEndian.Uint32(data[1:])
	if int64(id)+1 != found.idPlusOne {
		if c.registry == nil || !c.registry.Has(clause.Subject, int32(id)) {
			c.missed = true
			return fmt.Sprintf("has the schema id %d, which is not registered under the subject %s.", id, clause.Subject)
		}
		if found.idPlusOne = int64(id) + 1; clause.Depth == ToPayload {
			found.check = c.registry.Checker(int32(id))
		}
	}
	if clause.Depth == ToPayload {
		if why := found.check(data[payloadAt:]); why != "" {
			c.missed = c.missed || !c.registry.Has(clause.Subject, int32(id)) // the catalog may be loading anew
			return fmt.Sprintf("is not of the schema with id %d: %.500s", id, why)
		}
	}
	return ""
}
