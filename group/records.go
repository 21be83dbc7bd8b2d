package group

import (
	"encoding/binary"
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/storage/record"
)

// kind is the first field of a key. The records are Kafka's, under these names:
type kind int16

const (
	kindOffset      kind = 1  // OffsetCommit
	kindClassic     kind = 2  // GroupMetadata
	kindEpoch       kind = 3  // ConsumerGroupMetadata
	kindProfile     kind = 5  // ConsumerGroupMemberMetadata
	kindTargetEpoch kind = 6  // ConsumerGroupTargetAssignmentMetadata
	kindTarget      kind = 7  // ConsumerGroupTargetAssignmentMember
	kindProgress    kind = 8  // ConsumerGroupCurrentMemberAssignment
	kindMatches     kind = 16 // ConsumerGroupRegularExpression
)

// kinds says whether a key has a name, and makes an empty value.
var kinds = map[kind]struct {
	named    bool
	newValue func() value
}{
	kindOffset:      {true, func() value { return new(offset) }},
	kindClassic:     {false, func() value { return new(classicRecord) }},
	kindEpoch:       {false, func() value { return new(groupEpoch) }},
	kindProfile:     {true, func() value { return new(profile) }},
	kindTargetEpoch: {false, func() value { return new(targetEpoch) }},
	kindTarget:      {true, func() value { return new(target) }},
	kindProgress:    {true, func() value { return new(progress) }},
	kindMatches:     {true, func() value { return new(matches) }},
}

// key is | kind: 2 | group | name, for some kinds | partition: 4, for an offset |.
type key struct {
	kind  kind
	group string
	// name is a topic, a member or a regular expression.
	name      string
	partition int32
}

// value is the body of a record. What readFrom keeps is a copy, or else apply copies it.
type value interface {
	appendTo(dst []byte) []byte
	readFrom(src []byte) error
}

var errMalformed = errors.New("the record is malformed")

// encode appends a record's bytes to dst.
func encode(dst []byte, k key, v value) (record.Record, []byte) {
	start := len(dst)
	dst = kbin.AppendString(kbin.AppendInt16(dst, int16(k.kind)), k.group)
	if k.kind == kindOffset {
		dst = kbin.AppendInt32(kbin.AppendString(dst, k.name), k.partition)
	} else if kinds[k.kind].named {
		dst = kbin.AppendString(dst, k.name)
	}
	if v == nil {
		return record.Record{Key: dst[start:]}, dst
	}
	middle := len(dst)
	dst = v.appendTo(dst)
	return record.Record{Key: dst[start:middle], Value: dst[middle:]}, dst
}

// decode gives a key of an unknown kind no other field.
func decode(r record.Record) (k key, v value, err error) {
	reader := kbin.Reader{Src: r.Key}
	k.kind = kind(reader.Int16())
	schema, known := kinds[k.kind]
	if !known {
		return k, nil, reader.Complete()
	}
	if k.group = reader.String(); schema.named {
		k.name = reader.String()
	}
	if k.kind == kindOffset {
		k.partition = reader.Int32()
	}
	if err = reader.Complete(); err == nil && r.Value != nil {
		v = schema.newValue()
		err = v.readFrom(r.Value)
	}
	return k, v, err
}

// offset is what a group has committed for a partition.
type offset struct {
	offset      int64
	leaderEpoch int32
	metadata    string
	committedAt int64
	// expiresAt is never, unless an old client asked for its own retention.
	expiresAt int64
	topic     cluster.ID
	// position is the offset of its record, or a bound below it. It orders the commits of transactions among the others.
	position int64
}

const (
	never = -1
	// expiryTag is a tagged field of our own: the version of Kafka's that has an expiry lacks the topic's id.
	expiryTag = 10_000
)

func (o *offset) appendTo(dst []byte) []byte {
	v := kmsg.OffsetCommitValue{
		Version: 4, Offset: o.offset, LeaderEpoch: o.leaderEpoch, Metadata: o.metadata, CommitTimestamp: o.committedAt, TopicID: o.topic,
	}
	if o.expiresAt != never {
		v.UnknownTags.Set(expiryTag, kbin.AppendInt64(nil, o.expiresAt))
	}
	return v.AppendTo(dst)
}

func (o *offset) readFrom(src []byte) error {
	var v kmsg.OffsetCommitValue
	err := v.ReadFrom(src)
	*o = offset{v.Offset, v.LeaderEpoch, v.Metadata, v.CommitTimestamp, v.ExpireTimestamp, v.TopicID, 0}
	v.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == expiryTag && len(field) == 8 {
			o.expiresAt = int64(binary.BigEndian.Uint64(field))
		}
	})
	return err
}

// classicRecord is a classic group that is stable or empty.
type classicRecord struct {
	kmsg.GroupMetadataValue
}

func (r *classicRecord) appendTo(dst []byte) []byte {
	r.Version = 3
	return r.AppendTo(dst)
}

func (r *classicRecord) readFrom(src []byte) error {
	if err := r.ReadFrom(src); err != nil {
		return err
	}
	if r.Protocol == nil && len(r.Members) > 0 {
		return errMalformed
	}
	return nil
}
