package group

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
)

// The values of a consumer group's records, which kmsg lacks. Each is | version 0: 2 | fields | tagged fields |,
// with compact lengths, and none has a tag other than 0.

// groupEpoch rises with every change that calls for a new assignment.
type groupEpoch struct {
	epoch int32
	// topics is a hash of the subscribed topics as they were then.
	topics int64
}

// targetEpoch is the group's epoch that the targets were computed for, and when.
type targetEpoch struct {
	epoch int32
	at    int64
}

// profile is what a member has said about itself.
type profile struct {
	instanceID, rackID, assignor *string
	clientID, clientHost         string
	// topics is a sorted set.
	topics           []string
	regex            string
	rebalanceTimeout int32
	// A member that speaks the classic protocol has at least one of protocols.
	sessionTimeout int32
	protocols      []protocol
}

// target is what the assignor has given a member.
type target struct {
	partitions partitions
}

// progress is how far a member has come towards its target.
type progress struct {
	epoch, previousEpoch int32
	stage                stage
	assigned, revoking   partitions
}

type stage int8

const (
	settled stage = iota
	// unrevoked has to give partitions up, and unreleased waits for others to.
	unrevoked
	unreleased
)

// matches is the sorted set of topics that a regular expression matched, and when.
type matches struct {
	topics []string
	at     int64
}

func beginValue(dst []byte) []byte { return kbin.AppendInt16(dst, 0) }

func appendNoTags(dst []byte) []byte { return append(dst, 0) }

func appendTag(dst, field []byte) []byte {
	return append(kbin.AppendUvarint(append(dst, 1, 0), uint32(len(field))), field...)
}

func appendNames(dst []byte, names []string) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(names))
	for _, name := range names {
		dst = kbin.AppendCompactString(dst, name)
	}
	return dst
}

type valueReader struct {
	kbin.Reader
}

// readValue checks the version, and what read made of the rest.
func readValue(src []byte, read func(*valueReader)) error {
	r := &valueReader{kbin.Reader{Src: src}}
	if r.Int16() != 0 {
		return errMalformed
	}
	read(r)
	return r.Complete()
}

// each calls read for each element of an array.
func (r *valueReader) each(read func()) {
	for count := r.CompactArrayLen(); count > 0 && r.Ok(); count-- {
		read()
	}
}

// tags ends a structure, and calls read for tag 0 if that is there and read is not nil.
func (r *valueReader) tags(read func(*valueReader)) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		tag := r.Uvarint()
		if field := (&valueReader{kbin.Reader{Src: r.Span(int(r.Uvarint()))}}); tag == 0 && read != nil {
			if read(field); !field.Ok() {
				r.Reader = field.Reader
			}
		}
	}
}

func (r *valueReader) names() (names []string) {
	r.each(func() { names = append(names, r.CompactString()) })
	return sortedSet(names)
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Clone(slices.Compact(names)) // or the repeats would keep their memory
}

func (e *groupEpoch) appendTo(dst []byte) []byte {
	return appendTag(kbin.AppendInt32(beginValue(dst), e.epoch), kbin.AppendInt64(nil, e.topics))
}

func (e *groupEpoch) readFrom(src []byte) error {
	return readValue(src, func(r *valueReader) {
		e.epoch = r.Int32()
		r.tags(func(r *valueReader) { e.topics = r.Int64() })
	})
}

func (e *targetEpoch) appendTo(dst []byte) []byte { return (&groupEpoch{e.epoch, e.at}).appendTo(dst) }

func (e *targetEpoch) readFrom(src []byte) error {
	var alike groupEpoch
	err := alike.readFrom(src)
	*e = targetEpoch{alike.epoch, alike.topics}
	return err
}

func (p *profile) appendTo(dst []byte) []byte {
	dst = kbin.AppendCompactNullableString(kbin.AppendCompactNullableString(beginValue(dst), p.instanceID), p.rackID)
	dst = kbin.AppendCompactString(kbin.AppendCompactString(dst, p.clientID), p.clientHost)
	dst = kbin.AppendCompactString(appendNames(dst, p.topics), p.regex)
	dst = kbin.AppendCompactNullableString(kbin.AppendInt32(dst, p.rebalanceTimeout), p.assignor)
	const null, present = 0, 1
	if !p.classic() {
		return appendTag(dst, []byte{null})
	}
	field := kbin.AppendCompactArrayLen(kbin.AppendInt32([]byte{present}, p.sessionTimeout), len(p.protocols))
	for _, offered := range p.protocols {
		field = appendNoTags(kbin.AppendCompactBytes(kbin.AppendCompactString(field, offered.name), offered.metadata))
	}
	return appendTag(dst, appendNoTags(field))
}

func (p *profile) readFrom(src []byte) error {
	return readValue(src, func(r *valueReader) {
		p.instanceID, p.rackID = r.CompactNullableString(), r.CompactNullableString()
		p.clientID, p.clientHost = r.CompactString(), r.CompactString()
		p.topics, p.regex = r.names(), orEmpty(r.CompactNullableString())
		p.rebalanceTimeout, p.assignor = r.Int32(), r.CompactNullableString()
		r.tags(func(r *valueReader) {
			if r.Int8() <= 0 {
				return
			}
			p.sessionTimeout = r.Int32()
			r.each(func() {
				p.protocols = append(p.protocols, protocol{r.CompactString(), bytes.Clone(r.CompactBytes())})
				r.tags(nil)
			})
		})
	})
}

func (t *target) appendTo(dst []byte) []byte {
	return appendNoTags(t.partitions.appendTo(beginValue(dst), false))
}

func (t *target) readFrom(src []byte) error {
	return readValue(src, func(r *valueReader) {
		t.partitions = r.partitions()
		r.tags(nil)
	})
}

func (p *progress) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt8(kbin.AppendInt32(kbin.AppendInt32(beginValue(dst), p.epoch), p.previousEpoch), int8(p.stage))
	return appendNoTags(p.revoking.appendTo(p.assigned.appendTo(dst, true), true))
}

func (p *progress) readFrom(src []byte) error {
	return readValue(src, func(r *valueReader) {
		*p = progress{r.Int32(), r.Int32(), stage(r.Int8()), r.partitions(), r.partitions()}
		r.tags(nil)
	})
}

func (m *matches) appendTo(dst []byte) []byte {
	const metadataVersion = 0 // Kafka's offset in its metadata log; a load matches again instead
	return appendNoTags(kbin.AppendInt64(kbin.AppendInt64(appendNames(beginValue(dst), m.topics), metadataVersion), m.at))
}

func (m *matches) readFrom(src []byte) error {
	return readValue(src, func(r *valueReader) {
		m.topics, _, m.at = r.names(), r.Int64(), r.Int64()
		r.tags(nil)
	})
}

func (set partitions) appendTo(dst []byte, withEpochs bool) []byte {
	topics := slices.Collect(set.byTopic())
	dst = kbin.AppendCompactArrayLen(dst, len(topics))
	for _, run := range topics {
		dst = kbin.AppendCompactArrayLen(kbin.AppendUuid(dst, run[0].topic), len(run))
		for _, p := range run {
			dst = kbin.AppendInt32(dst, p.index)
		}
		if !withEpochs {
			dst = appendNoTags(dst)
			continue
		}
		epochs := kbin.AppendCompactArrayLen(make([]byte, 0, 4*len(run)+4), len(run))
		for _, p := range run {
			epochs = kbin.AppendInt32(epochs, p.since)
		}
		dst = appendTag(dst, epochs)
	}
	return dst
}

func (r *valueReader) partitions() (set partitions) {
	r.each(func() {
		topic, next := r.Uuid(), len(set)
		r.each(func() { set = append(set, holding{topicPartition: topicPartition{topic, r.Int32()}}) })
		r.tags(func(r *valueReader) {
			r.each(func() {
				if since := r.Int32(); next < len(set) {
					set[next].since = since
					next++
				}
			})
		})
	})
	return set.sorted()
}
