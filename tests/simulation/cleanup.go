package simulation

import (
	"fmt"
	"path"
	"sort"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// What the cleanup script counts.
const (
	gapRead        = "gap left by compaction read"
	tombstoneGone  = "tombstone expired"
	startAdvanced  = "start moved by retention"
	recordsDeleted = "records deleted on request"
)

// spawnLedgers gives each of a few partitions a writer and a reader.
func (s *scenario) spawnLedgers() []*ledger {
	ledgers := make([]*ledger, s.between(1, 3))
	s.permanentTopics = len(ledgers)
	for i := range ledgers {
		l := s.drawLedger()
		ledgers[i] = l
		s.spawn(fmt.Sprint("writer-", i), func(c *client) { c.keepLedger(l, i) })
		s.spawn(fmt.Sprint("reader-", i), func(c *client) {
			for {
				if c.rest(time.Millisecond, time.Second); l.partition != nil {
					c.readLedger(l, nil)
				}
			}
		})
	}
	return ledgers
}

// cleanup has retention, compaction and DeleteRecords work on a few partitions while the broker crashes.
// In the end each must have lost all that it should, and no file may be left over.
func cleanup(s *scenario) {
	ledgers, filling := s.spawnLedgers(), s.oneIn(5)
	for range s.between(2, 5) {
		s.start()
		if s.quota = s.spread(10, 150); filling {
			s.world.After(s.spread(time.Millisecond, 500*time.Millisecond), func() { s.fillDisk(&filling) })
		}
		s.awaitMoment()
		s.node.end(s.drawEnding())
	}
	filling = false
	s.unfillDisk()
	s.start()
	s.await("the last round's work", func() bool { return s.workDone() && !anyPending(ledgers) })
	s.dismissClients()
	if s.oneIn(2) { // so that the rest is done to partitions that nobody has asked for
		s.node.end(powerLoss)
		s.start()
	}
	s.auditLedgers(ledgers)
}

// auditLedgers leaves time for all clean-up, and then checks every replica.
func (s *scenario) auditLedgers(ledgers []*ledger) {
	s.runFor(time.Minute)
	s.perform("the audit", func(c *client) {
		for _, l := range ledgers {
			replicas := c.replicasOf(l.partition)
			if !s.clustered {
				replicas = s.machines
			}
			for _, m := range replicas {
				files := m.storedBytes(l)
				c.report(l, l.settled(c.readLedger(l, m), files))
			}
		}
	})
}

func anyPending(ledgers []*ledger) bool {
	for _, l := range ledgers {
		if l.partition == nil || l.acknowledged < int64(len(l.records)) {
			return true
		}
	}
	return false
}

func (s *scenario) drawLedger() *ledger {
	l := &ledger{segmentBytes: s.spread[int64](3<<10, 40<<10), retention: -1, retentionBytes: -1, tombstones: s.spread[int64](1, 2000)}
	policy := s.pick("compact", "compact", "delete", "compact,delete")
	l.compacts, l.deletes = strings.Contains(policy, "compact"), strings.Contains(policy, "delete")
	if l.deletes && s.oneIn(2) {
		l.retention = s.spread[int64](50, 5000)
	} else if policy == "delete" && s.oneIn(2) {
		l.retentionBytes = s.spread[int64](1, 60<<10)
	}
	l.lag = s.pick(0, s.spread[int64](1, 1000))
	l.settings = strings.Fields(fmt.Sprintf(`cleanup.policy=%s internal.segment.bytes=%d retention.ms=%d retention.bytes=%d delete.retention.ms=%d
		min.compaction.lag.ms=%d max.compaction.lag.ms=%d segment.ms=%d min.cleanable.dirty.ratio=%s compression.type=%s`,
		policy, l.segmentBytes, l.retention, l.retentionBytes, l.tombstones,
		l.lag, 5000, s.spread(20, 10_000), s.pick("0", "0.5", "1"), s.pick("producer", "producer", "producer", "snappy")))
	return l
}

// storedBytes sums a partition's segment files.
func (m *machine) storedBytes(l *ledger) (bytes int64) {
	for _, directory := range m.directoriesOf(l.partition) {
		for _, name := range m.disk.List(directory) {
			if path.Ext(name) == ".log" {
				bytes += int64(len(m.disk.ReadFile(path.Join(directory, name))))
			}
		}
	}
	return bytes
}

func (c *client) report(l *ledger, problem error) {
	if problem != nil {
		c.failf("%s: %v on %s with %v: %v", c.name, l.partition, c.peer, l.settings, problem)
	}
}

// insist repeats a request until code finds success in the reply.
func insist[Reply interface {
	comparable
	kmsg.Response
}](c *client, request kmsg.Request, code func(Reply) int16) Reply {
	for {
		var lost Reply
		switch reply := call[Reply](c, request); {
		case reply == lost:
		case code(reply) == 0:
			return reply
		default:
			c.retryChange(kmsg.NameForKey(request.Key()), "its partition", code(reply))
		}
	}
}

// keepLedger makes the partition and is its only writer. It is idempotent, so it knows each record's offset.
func (c *client) keepLedger(l *ledger, turn int) {
	for len(c.topics) < turn { // one creation at a time
		c.backOff()
	}
	name := fmt.Sprint("cleaned-", turn)
	id := c.awaitCreation(name, 1)
	c.configure(name, l.settings)
	l.partition = c.topicCreated(name, id, 1, true).partitions[0]

	for keys := c.spread(1, 60); ; c.rest(100*time.Microsecond, 100*time.Millisecond) {
		switch {
		case c.quota == 0:
			continue
		case l.deletes && c.oneIn(30):
			c.deleteRecords(l)
		default:
			c.extendLedger(l, keys)
		}
		c.quota = max(0, c.quota-1)
	}
}

func (c *client) extendLedger(l *ledger, keys int) {
	base, now := int64(len(l.records)), c.world.WallTime().UnixMilli()
	batch := raw.NewBatch[string](now).From(raw.Producer{ID: 1, Sequence: int32(base)}).Compressed(c.pick(raw.None, raw.None, raw.None, raw.Snappy))
	for i := range c.spread[int64](1, 8) {
		r := raw.Record{Offset: i, Timestamp: now, Key: fmt.Append(nil, "key-", c.between(1, keys))}
		if !c.oneIn(6) {
			r.Value = c.filler(c.spread(1, 300))
		}
		batch.Records = append(batch.Records, r)
		r.Offset += base
		l.records = append(l.records, r)
	}
	reply := insist(c, raw.Produce(raw.ProduceVersion, -1, l.wireName().With(batch)),
		func(reply *kmsg.ProduceResponse) int16 { return reply.Topics[0].Partitions[0].ErrorCode })
	if got := reply.Topics[0].Partitions[0].BaseOffset; got != base {
		c.report(l, fmt.Errorf("the batch that follows offset %d got offset %d", base-1, got))
	}
	l.acknowledged = int64(len(l.records))
}

func (c *client) deleteRecords(l *ledger) {
	offset := c.pick(l.acknowledged, c.between(0, l.acknowledged))
	l.mayStart = max(l.mayStart, offset)
	insist(c, &kmsg.DeleteRecordsRequest{TimeoutMillis: adminTimeoutMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: l.topic.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}},
	}}}, func(reply *kmsg.DeleteRecordsResponse) int16 { return reply.Topics[0].Partitions[0].ErrorCode })
	l.mustStart = max(l.mustStart, offset)
	c.seen[recordsDeleted]++
}

// readLedger reads the partition once through, checking all that it gets and all that it does not.
// It fetches from replica, or from the leader if that is nil.
func (c *client) readLedger(l *ledger, replica *machine) (read reading) {
	for position, end := int64(nowhere), l.acknowledged; position < end; {
		if position == nowhere {
			mustStart := l.mustStart
			if c.stale {
				mustStart = 0
			}
			position = c.findStart(l, replica)
			read = reading{start: position}
			c.report(l, l.checkStart(position, mustStart, c.world.WallTime().UnixMilli(), c.seen))
			continue
		}
		reply := c.fetchLedger(l, replica, position)
		if reply == nil {
			position = nowhere // a crash may have undone a removal
			continue
		}
		switch answer := reply.Topics[0].Partitions[0]; {
		case answer.ErrorCode == kerr.OffsetOutOfRange.Code:
			position = nowhere
			if c.clustered { // another leader may have another start
				c.backOff()
			}
		case answer.ErrorCode == 0 && c.stale && answer.HighWatermark <= position:
			c.backOff()
		case answer.ErrorCode != 0:
			c.retryChange("Fetch", l.partition, answer.ErrorCode)
		default:
			var problem error
			position, problem = l.checkFetch(&read, position, answer.RecordBatches, c.world.WallTime().UnixMilli(), c.seen)
			if c.report(l, problem); problem != nil {
				return read
			}
		}
	}
	return read
}

// findStart asks the leader. Each replica applies retention to segments of its own, and only fetches show its start.
func (c *client) findStart(l *ledger, replica *machine) int64 {
	if replica == nil || !c.clustered {
		return insist(c, raw.ListOffsets(raw.ListOffsetsVersion, l.wireName(), raw.Earliest),
			func(reply *kmsg.ListOffsetsResponse) int16 { return reply.Topics[0].Partitions[0].ErrorCode }).Topics[0].Partitions[0].Offset
	}
	return int64(sort.Search(int(l.acknowledged)+1, func(offset int) bool {
		for {
			if reply := c.fetchLedger(l, replica, int64(offset)); reply != nil {
				code := reply.Topics[0].Partitions[0].ErrorCode
				if forgive(code, kerr.OffsetOutOfRange) == 0 {
					return code == 0
				}
				c.retryChange("Fetch", l.partition, code)
			}
		}
	}))
}

func (c *client) fetchLedger(l *ledger, replica *machine, position int64) *kmsg.FetchResponse {
	request := raw.Fetch(raw.FetchVersion, l.wireName().At(position))
	request.Topics[0].Partitions[0].PartitionMaxBytes = c.pick[int32](1, 2<<10, 1<<20)
	if replica == nil {
		c.seekLeader(l.wireName())
	} else {
		c.aim(replica)
		request.Rack = replica.clientRack()
	}
	reply := exchange[*kmsg.FetchResponse](c, request)
	if reply != nil {
		answer := reply.Topics[0].Partitions[0]
		c.logf("%s: fetched %s on %s from offset %d: %s, %d bytes, offsets %d to %d", c.name, l.partition, c.peer, position,
			codeName(answer.ErrorCode), len(answer.RecordBatches), answer.LogStartOffset, answer.HighWatermark)
	}
	return reply
}
