package simulation

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// doctored is a history in which one producer has sent the batches a, b and c, of two records each.
// The broker has acknowledged a at offset 0.
type doctored struct {
	history
	p       *partition
	a, b, c *batch
}

func newDoctored() *doctored {
	d := &doctored{}
	d.p = d.topicCreated("t", [16]byte{1}, 1, false).partitions[0]
	d.a, d.b, d.c = d.send(10, 30), d.send(20, 40), d.send(50, 60)
	d.stored(d.a, 0)
	return d
}

func (d *doctored) send(times ...int64) *batch {
	b := d.newBatch(d.p, "producer", raw.Producer{ID: 7}, times, []byte("filler"))
	d.sent(b)
	return b
}

// served returns b as the broker would serve it.
func served(b *batch, offset int64, epoch int32) []byte {
	encoded := slices.Clone(b.bytes)
	binary.BigEndian.PutUint64(encoded, uint64(offset))
	binary.BigEndian.PutUint32(encoded[epochAt:], uint32(epoch))
	return encoded
}

// read fetches a log that consists of batches.
func (d *doctored) read(batches ...*batch) {
	var records []byte
	for i, b := range batches {
		records = append(records, served(b, int64(2*i), 0)...)
	}
	d.reached(d.p, d.p.end, int64(2*len(batches)))
	d.fetched(d.p, 0, int64(2*len(batches)), records)
	d.readWhole(d.p)
}

func listing(id byte, partitions int) []kmsg.MetadataResponseTopic {
	return []kmsg.MetadataResponseTopic{{
		Topic: new("t"), TopicID: [16]byte{id}, Partitions: make([]kmsg.MetadataResponseTopicPartition, partitions),
	}}
}

func TestCheckerAcceptsAnHonestHistory(t *testing.T) {
	d := newDoctored()
	d.sent(d.c)
	d.refused(d.c) // its first attempt is still open
	d.lookedUp(d.p, lookup{target: 35, offset: 3, timestamp: 40, known: 2})
	d.read(d.a, d.b, d.c)
	d.stored(d.c, 4)
	cutShort := append(served(d.b, 2, 0), served(d.c, 4, 0)[:30]...)
	if next, batches := d.fetched(d.p, 3, 6, cutShort); next != 4 || batches != 1 {
		t.Errorf("a fetch went on to offset %d with %d batches", next, batches)
	}
	d.listed(listing(1, 1), "")
	if d.err != nil {
		t.Error(d.err)
	}
}

func TestCheckerAcceptsStaleAnswersWhenTold(t *testing.T) {
	d := newDoctored()
	d.stale = true
	d.read(d.a, d.b)
	d.p.leaderEnded(0, 2)
	d.lookedUp(d.p, lookup{target: 35, offset: nowhere, known: 4})
	d.read(d.a)
	d.listed(nil, "")
	if d.err != nil {
		t.Error(d.err)
	}
}

func TestCheckerCatchesDoctoredHistories(t *testing.T) {
	for name, test := range map[string]struct {
		want   string
		doctor func(*doctored)
	}{
		"acknowledged tail lost": {"were lost", func(d *doctored) { d.read() }},
		"acknowledged replaced":  {"was lost", func(d *doctored) { d.read(d.b) }},
		"consumed tail lost":     {"were lost", func(d *doctored) { d.read(d.a, d.b); d.read(d.a) }},
		"consumed replaced":      {"was lost", func(d *doctored) { d.read(d.a, d.b); d.read(d.a, d.c) }},
		"offset given again":     {"were lost", func(d *doctored) { d.reached(d.p, 2, 4); d.stored(d.send(70), 2) }},
		"doubled":                {"doubled", func(d *doctored) { d.read(d.a, d.a) }},
		"moved":                  {"moved", func(d *doctored) { d.stored(d.a, 2) }},
		"reordered":              {"reordered", func(d *doctored) { d.read(d.a, d.c, d.b) }},
		"refused, then served":   {"was refused", func(d *doctored) { d.refused(d.b); d.read(d.a, d.b) }},
		"served, then refused":   {"was refused", func(d *doctored) { d.read(d.a, d.b); d.refused(d.b) }},
		"changed":                {"changed", func(d *doctored) { d.a.bytes[70] ^= 1; d.read(d.a) }},
		"gap":                    {"a gap", func(d *doctored) { d.fetched(d.p, 2, 5, served(d.b, 3, 0)) }},
		"vast gap":               {"a gap", func(d *doctored) { d.stored(d.b, 1<<40) }},
		"served again":           {"served again", func(d *doctored) { d.fetched(d.p, 2, 2, served(d.a, 0, 0)) }},
		"uncommitted":            {"beyond the high watermark", func(d *doctored) { d.fetched(d.p, 2, 2, served(d.b, 2, 0)) }},
		"epoch changed":          {"leader epoch of", func(d *doctored) { d.read(d.a); d.fetched(d.p, 0, 2, served(d.a, 0, 1)) }},
		"epoch falls": {"leader epoch falls", func(d *doctored) {
			d.fetched(d.p, 0, 4, append(served(d.a, 0, 2), served(d.b, 2, 1)...))
			d.readWhole(d.p)
		}},
		"stale, and replaced":  {"was lost", func(d *doctored) { d.stale = true; d.read(d.b) }},
		"new leader is behind": {"before it had caught up", func(d *doctored) { d.stale = true; d.p.leaderEnded(1, 2); d.read(d.a, d.b) }},
		"search skips": {"the search", func(d *doctored) {
			d.lookedUp(d.p, lookup{target: 35, offset: 4, timestamp: 50})
			d.read(d.a, d.b, d.c)
		}},
		"search too early":     {"the search", func(d *doctored) { d.lookedUp(d.p, lookup{target: 20, offset: 0, timestamp: 10}) }},
		"search finds nothing": {"the search", func(d *doctored) { d.lookedUp(d.p, lookup{target: 20, offset: nowhere, known: 2}) }},
		"producer id reused":   {"reused", func(d *doctored) { d.producerIDIssued(3); d.producerIDIssued(3) }},
		"topic id reused":      {"reused", func(d *doctored) { d.topicCreated("u", [16]byte{1}, 1, false) }},
		"topic lost":           {"was lost", func(d *doctored) { d.listed(nil, "") }},
		"topic id changed":     {"was lost", func(d *doctored) { d.listed(listing(2, 1), "") }},
		"topic resized":        {"listed as", func(d *doctored) { d.listed(listing(1, 2), "") }},
		"topic returns":        {"was deleted", func(d *doctored) { d.p.topic.stage = deleted; d.listed(listing(1, 1), "") }},
		"topic appears":        {"never created", func(d *doctored) { d.p.topic.stage = deleted; d.listed(listing(2, 1), "") }},
	} {
		d := newDoctored()
		if test.doctor(d); d.err == nil || !strings.Contains(d.err.Error(), test.want) {
			t.Errorf("%s: the checker says %v, want %q", name, d.err, test.want)
		}
	}
}
