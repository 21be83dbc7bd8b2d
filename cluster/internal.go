package cluster

import (
	"math"
	"unicode/utf16"

	"pandad/cluster/settings"
)

// The internal topics hold the groups with their committed offsets, and the transactional ids.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// SchemasTopic holds the registry's state. It is not internal: a mirror, or another registry, may write to it.
const SchemasTopic = "_schemas"

// SchemasRequest returns the request that creates that topic.
func SchemasRequest() NewTopic {
	return NewTopic{Name: SchemasTopic, Partitions: 1, Replicas: -1, Settings: settings.Overrides{
		{Name: "cleanup.policy", Value: "compact"}, {Name: "compression.type", Value: "producer"}, {Name: "max.message.bytes", Value: "1048588"},
	}}
}

// IsInternal reports whether only the broker writes to the topic of this name.
func IsInternal(name string) bool { return name == OffsetsTopic || name == TransactionsTopic }

// Internal is IsInternal of the topic's name.
func (t *Topic) Internal() bool { return IsInternal(t.Name) }

// PartitionOf is Kafka's choice for a group or a transactional id, so that tools find its records where they expect them.
func PartitionOf(id string, partitions int32) int32 {
	hash := JavaHash(id)
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitions
}

// JavaHash is String.hashCode.
func JavaHash(text string) (hash int32) {
	for _, r := range text {
		if utf16.RuneLen(r) == 2 {
			var high rune
			high, r = utf16.EncodeRune(r)
			hash = 31*hash + high
		}
		hash = 31*hash + r
	}
	return hash
}
