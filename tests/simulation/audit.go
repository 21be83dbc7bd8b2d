package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// search keeps asking for offsets while there is something to produce.
func search(c *client) {
	for {
		c.sleep(c.spread(time.Millisecond, 500*time.Millisecond))
		if targets := c.livePartitions(true); len(targets) > 0 && c.quota > 0 {
			if p := c.pick(targets...); c.listOffset(p) == kerr.KafkaStorageError.Code && !c.peer.mayFailReads() {
				c.unexpected("ListOffsets", p, kerr.KafkaStorageError.Code)
			}
		}
	}
}

// listOffset asks for an end of p or for a time near one of its records. It leaves KAFKA_STORAGE_ERROR to its caller.
func (c *client) listOffset(p *partition) (code int16) {
	target := c.pick(raw.Latest, raw.Earliest, c.world.WallTime().UnixMilli())
	if len(p.placed) > 0 && !c.oneIn(4) {
		target = c.pick(c.pick(p.placed...).times...) + c.between[int64](-1, 1)
	}
	if c.stale && c.oneIn(2) {
		target = raw.Latest
	}
	request := raw.ListOffsets(c.between[int16](1, raw.ListOffsetsVersion), p.wireName(), target)
	known := p.end
	reply := call[*kmsg.ListOffsetsResponse](c, request)
	if reply == nil || p.topic.stage != live { // the name may have passed to another topic
		return 0
	}
	answer := reply.Topics[0].Partitions[0]
	c.logf("%s: time %d in %s: %s, offset %d", c.name, target, p, codeName(answer.ErrorCode), answer.Offset)
	switch {
	case c.transient(answer.ErrorCode), answer.ErrorCode == kerr.KafkaStorageError.Code:
		c.forgetRoutes()
	case answer.ErrorCode != 0:
		c.unexpected("ListOffsets", p, answer.ErrorCode)
	case target == raw.Latest:
		c.reached(p, known, answer.Offset)
		p.leaderEnded(answer.LeaderEpoch, answer.Offset)
	case target != raw.Earliest:
		c.lookedUp(p, lookup{target: target, offset: answer.Offset, timestamp: answer.Timestamp, known: known})
	case answer.Offset != 0:
		c.failf("%s: records were lost: it starts at offset %d", p, answer.Offset)
	}
	return answer.ErrorCode
}

// audit lists the topics, and reads and searches every partition. Topics must not be changing.
// It returns the partitions that answered KAFKA_STORAGE_ERROR, having checked what they served before that.
func (s *scenario) audit() (offline []*partition) {
	reading := "the list of topics"
	auditor := s.spawn("auditor", func(c *client) {
		c.listTopics("")
		for _, p := range c.livePartitions(true) {
			reading = p.String()
			if !c.auditPartition(p) {
				offline = append(offline, p)
			}
		}
	})
	if !s.runUntil(patience, func() bool { return auditor.finished || !s.clustered && s.node.stopped }) {
		s.abortf("no progress in %v reading %s from %s", patience, reading, auditor.peer)
	}
	auditor.stop()
	return offline
}

func (c *client) auditPartition(p *partition) (online bool) {
	if !c.readAll(p, nil) {
		return false
	}
	p.replicas = c.replicasOf(p)
	for _, m := range p.replicas {
		if !c.readAll(p, m) {
			return false
		}
		c.seen[replicaRead]++
	}
	for range 4 {
		if c.listOffset(p) == kerr.KafkaStorageError.Code && !c.repairing() {
			return false
		}
	}
	c.readWhole(p)
	return true
}

// repairing reports whether the broker that answered last has damage which its peers can repair.
func (c *client) repairing() bool { return c.clustered && c.peer.damaged }

// readAll reads p to its known end: from replica, or from the leader if that is nil.
func (c *client) readAll(p *partition, replica *machine) (online bool) {
	at := &cursor{partition: p, watermark: nowhere}
	reader := &consumer{
		client: c, version: raw.FetchVersion, epoch: noSession, maxBytes: 1 << 20,
		partitionBytes: c.pick[int32](32<<10, 1<<20), cursors: []*cursor{at}, replica: replica,
	}
	for at.watermark == nowhere || at.code != 0 || at.position < p.end {
		before := at.position
		if reader.fetch(); at.code == kerr.KafkaStorageError.Code && !c.repairing() {
			return false
		}
		if at.position == before && at.position < p.end {
			c.sleep(time.Second)
		}
	}
	return true
}

// auditAll is an audit of a broker that has no excuse.
func (s *scenario) auditAll() {
	if offline := s.audit(); len(offline) > 0 {
		s.abortf("%v answered KAFKA_STORAGE_ERROR", offline)
	}
	s.auditOffsets()
}

// leftover describes a directory that outlives its topic or its replica, or returns "".
func (s *scenario) leftover() string {
	for _, t := range s.topics {
		for _, p := range t.partitions {
			for _, m := range s.brokers() {
				allowed := 1
				if t.stage == deleted || p.replicas != nil && !slices.Contains(p.replicas, m) {
					allowed = 0
				}
				if directories := m.directoriesOf(p); len(directories) > allowed {
					return fmt.Sprint(directories, " on ", m)
				}
			}
		}
	}
	return ""
}
