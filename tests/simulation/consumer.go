package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const (
	firstFetchWithSessions = 7
	firstFetchWithRacks    = 11
	firstFetchWithIDs      = 13
	noSession              = -1 // as an epoch
)

// cursor is a consumer's place in a partition.
type cursor struct {
	*partition
	position int64
	told     int64 // the position that the session holds, or nowhere
	known    int64 // the partition's end when the last fetch was sent
	stage    stage // the topic's, likewise
	// watermark and code are from the last reply that mentioned the partition.
	watermark int64
	code      int16
}

// consumer fetches all the partitions that its version can name.
type consumer struct {
	*client
	version        int16
	maxWait        time.Duration
	minBytes       int32
	maxBytes       int32
	partitionBytes int32
	lagging        bool // it dawdles, stops reading and goes back
	// patient consumers wait longer than the broker may take to make progress, so a missed wake-up is a failure.
	// They cannot notice a new topic meanwhile, so they keep to the permanent ones.
	patient bool
	// In a cluster, a nearby consumer reads from any replica, and one with a replica only from that.
	nearby  bool
	replica *machine

	cursors        []*cursor
	asked          []*cursor // those that its broker should have
	session, epoch int32
}

func (s *scenario) spawnConsumer(name string) {
	c := &consumer{
		version: s.between[int16](firstFetchWithIDs, raw.FetchVersion), epoch: noSession,
		maxWait: s.spread(s.stretch(20*time.Millisecond), time.Second), minBytes: 1,
		maxBytes: s.pick[int32](1, 20<<10, 1<<20, 50<<20), partitionBytes: s.pick[int32](1, 5<<10, 64<<10, 1<<20),
		lagging: s.oneIn(2),
	}
	if min(c.maxBytes, c.partitionBytes) > maxBatchBytes && s.oneIn(2) {
		c.minBytes = 10 << 10
	}
	if s.oneIn(3) {
		c.version = s.between[int16](4, raw.FetchVersion)
	}
	if c.version >= firstFetchWithSessions && s.oneIn(2) {
		c.epoch = 0
	}
	c.nearby = s.clustered && c.version >= firstFetchWithRacks && s.oneIn(3)
	if c.patient = !c.lagging && !s.clustered && s.oneIn(2); c.patient {
		c.maxWait, c.minBytes = 2*patience, 1
	}
	c.client = s.spawn(name, func(*client) { c.run() })
	s.consumers = append(s.consumers, c)
}

func (c *consumer) subscription() []*partition {
	return c.livePartitions(c.version >= firstFetchWithIDs && !c.patient)
}

func (c *consumer) run() {
	for len(c.topics) < c.permanentTopics {
		c.backOff()
	}
	for {
		for _, p := range c.subscription() {
			if !slices.ContainsFunc(c.cursors, func(at *cursor) bool { return at.partition == p }) {
				c.cursors = append(c.cursors, &cursor{partition: p, told: nowhere})
			}
		}
		if c.lagging && c.quota > 0 {
			c.dawdle()
		}
		c.fetch()
		for _, at := range c.cursors {
			if at.code == kerr.KafkaStorageError.Code && !c.peer.mayFailReads() {
				c.unexpected("Fetch", at, at.code)
			}
			at.code = 0
		}
	}
}

func (c *consumer) dawdle() {
	c.rest(100*time.Microsecond, 300*time.Millisecond)
	switch choice := c.between(0, 9); {
	case choice < 2:
		at := c.pick(c.cursors...)
		at.position = c.between(0, at.position)
	case choice == 2 && c.conn != nil:
		c.conn.Pause()
		c.world.After(c.spread(time.Millisecond, time.Second), c.conn.Resume)
	case choice == 3 && c.conn != nil:
		c.world.After(c.spread(10*time.Microsecond, 10*time.Millisecond), func() {
			c.hangUp()
			c.wake()
		})
	}
}

// behind returns a partition that the consumer has not read to its known end, if there is one.
func (c *consumer) behind() *partition {
	for _, p := range c.subscription() {
		if !slices.ContainsFunc(c.cursors, func(at *cursor) bool { return at.partition == p && at.position >= p.end }) {
			return p
		}
	}
	return nil
}

func (c *consumer) endSession() { c.session, c.epoch = 0, min(c.epoch, 0) }

// seekRecords connects to a broker of the cluster, and returns the cursors that it should have.
func (c *consumer) seekRecords() []*cursor {
	unread := func(at *cursor) bool { return at.position < at.end && at.topic.stage == live }
	choices := c.cursors
	if behind := slices.DeleteFunc(slices.Clone(choices), func(at *cursor) bool { return !unread(at) }); len(behind) > 0 {
		choices = behind
	}
	first := c.pick(choices...)
	if stay := slices.IndexFunc(choices, func(at *cursor) bool { return slices.Contains(c.asked, at) }); stay >= 0 && !c.oneIn(4) {
		first = choices[stay]
	}
	switch {
	case c.replica != nil:
		c.aim(c.replica)
	case c.nearby:
		c.seekReplica(first.wireName())
	default:
		c.seekLeader(first.wireName())
	}
	return slices.DeleteFunc(slices.Clone(c.cursors), func(at *cursor) bool { return at != first && !c.peerServes(at.wireName(), c.nearby) })
}

func (c *consumer) readsFollowers() bool { return c.nearby || c.replica != nil }

func (c *consumer) nextRequest() *kmsg.FetchRequest {
	var forgotten []kmsg.FetchRequestForgottenTopic
	c.cursors = slices.DeleteFunc(c.cursors, func(at *cursor) bool {
		// One more fetch follows a deletion, to see that the topic is no longer served.
		if at.stage == deleted && c.epoch > 0 {
			forgotten = append(forgotten, kmsg.FetchRequestForgottenTopic{TopicID: at.topic.id, Partitions: []int32{at.index}})
		}
		return at.stage == deleted
	})
	asked := c.cursors
	if c.clustered {
		connections := c.connections
		if asked = c.seekRecords(); c.connections != connections || !slices.Equal(asked, c.asked) {
			forgotten = nil
			c.endSession()
		}
	}
	c.asked = asked
	var positions []raw.Position
	turn := c.between(0, len(asked)-1) // whichever partition comes first may use up the limit
	for _, at := range slices.Concat(asked[turn:], asked[:turn]) {
		if c.epoch <= 0 || at.told != at.position {
			positions = append(positions, at.wireName().At(at.position))
		}
		at.told, at.known, at.stage = at.position, at.end, at.topic.stage
		if c.readsFollowers() {
			at.known = 0
		}
	}
	request := raw.Fetch(c.version, positions...)
	request.SessionID, request.SessionEpoch, request.ForgottenTopics = c.session, c.epoch, forgotten
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(c.maxWait.Milliseconds()), c.minBytes, c.maxBytes
	if c.readsFollowers() {
		request.Rack = c.peer.clientRack()
	}
	for _, t := range request.Topics {
		for i := range t.Partitions {
			t.Partitions[i].PartitionMaxBytes = c.partitionBytes
		}
	}
	return request
}

// fetch makes one request and moves the cursors. It leaves KAFKA_STORAGE_ERROR in them for its caller to judge.
func (c *consumer) fetch() {
	redialled := c.conn == nil // the session's id may mean another session there
	reply := exchange[*kmsg.FetchResponse](c.client, c.nextRequest())
	if reply == nil || reply.ErrorCode != 0 {
		if reply != nil && reply.ErrorCode != kerr.FetchSessionIDNotFound.Code &&
			(!redialled || reply.ErrorCode != kerr.InvalidFetchSessionEpoch.Code) {
			c.unexpected("Fetch", fmt.Sprintf("session %d at epoch %d", c.session, c.epoch), reply.ErrorCode)
		}
		c.endSession()
		return
	}
	if c.epoch > 0 {
		c.seen[incrementalFetch]++
	}
	if c.session = reply.SessionID; c.session != 0 {
		c.epoch++
	} else {
		c.endSession()
	}
	size, batches, failed := 0, 0, false
	for _, t := range reply.Topics {
		for _, answer := range t.Partitions {
			at := slices.IndexFunc(c.cursors, func(at *cursor) bool { return at.topic.is(t.TopicID, t.Topic) && at.index == answer.Partition })
			if at < 0 {
				c.failf("%s: a fetch returned partition %d of %q (%x) unasked", c.name, answer.Partition, t.Topic, t.TopicID)
				return
			}
			batches += c.take(c.cursors[at], &answer)
			size, failed = size+len(answer.RecordBatches), failed || answer.ErrorCode != 0 || redirects(&answer)
		}
	}
	if size > int(c.maxBytes) && batches > 1 {
		c.failf("%s: a fetch of at most %d bytes returned %d, in %d batches", c.name, c.maxBytes, size, batches)
	}
	if failed {
		c.backOff()
	}
}

// redirects reports whether a leader sends the client to a follower. Older versions leave the field at -1.
func redirects(answer *kmsg.FetchResponseTopicPartition) bool {
	return answer.PreferredReadReplica >= 0
}

func (c *consumer) take(at *cursor, answer *kmsg.FetchResponseTopicPartition) (batches int) {
	from, size := at.position, len(answer.RecordBatches)
	at.code, at.watermark = answer.ErrorCode, answer.HighWatermark
	switch {
	case at.code == 0 && at.stage == deleted && !c.stale:
		c.failf("%s: %s was served after its deletion", c.name, at)
	case at.code == 0:
		c.reached(at.partition, at.known, at.watermark)
		at.position, batches = c.fetched(at.partition, from, at.watermark, answer.RecordBatches)
	case at.code == kerr.OffsetOutOfRange.Code:
		c.failf("%s: records were lost: offset %d is out of range on %s, but it had reached %d", at, from, c.peer, at.end)
	case !c.transient(at.code) && !gone(at.topic, at.code) && at.code != kerr.KafkaStorageError.Code:
		c.unexpected("Fetch", at, at.code)
	}
	if size > int(c.partitionBytes) && batches > 1 {
		c.failf("%s: a fetch of at most %d bytes of %s returned %d, in %d batches", c.name, c.partitionBytes, at, size, batches)
	}
	if size > 0 || at.code != 0 {
		c.logf("%s: fetched %s on %s from offset %d to %d of %d: %s", c.name, at, c.peer, from, at.position, at.watermark, codeName(at.code))
	}
	return batches
}
