package simulation

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// spawnGroups adds clients that commit offsets, read them, and are members of a group of each protocol.
func (s *scenario) spawnGroups() {
	for i := range s.between(1, 3) {
		group := fmt.Sprint("offsets-", i)
		s.offsetGroups = append(s.offsetGroups, group)
		s.spawn("committer of "+group, func(c *client) { c.whileProducing(func() { c.commitOffsets(group) }) })
	}
	s.spawn("offset reader", func(c *client) {
		c.whileProducing(func() { c.fetchOffset(c.pick(c.offsetGroups...), c.pick(c.livePartitions(true)...)) })
	})
	for i := range s.between(0, 3) {
		s.spawnClassicMember(fmt.Sprint("classic-", i))
	}
	for i := range s.between(0, 3) {
		s.spawnConsumerMember(fmt.Sprint("member-", i))
	}
}

func (c *client) whileProducing(work func()) {
	c.findCoordinator()
	for {
		if c.quota == 0 {
			c.sleep(c.stretch(100 * time.Millisecond))
		} else if work(); c.clustered {
			c.rest(time.Millisecond, 300*time.Millisecond)
		} else if c.oneIn(2) {
			c.rest(100*time.Microsecond, 100*time.Millisecond)
		}
	}
}

// findCoordinator returns once the permanent topics and the offsets topic exist.
func (c *client) findCoordinator() {
	for len(c.topics) < c.permanentTopics {
		c.backOff()
	}
	if c.offsetsTopic == nil {
		c.offsetsTopic = c.awaitInternalTopic(raw.OffsetsTopic, groupKey)
	}
}

// awaitInternalTopic has one made by asking for a coordinator of its kind.
func (c *client) awaitInternalTopic(name string, kind keyKind) *kmsg.MetadataResponseTopic {
	for {
		if reply := call[*kmsg.FindCoordinatorResponse](c, kind.find(c.name)); reply == nil || c.unavailable("FindCoordinator", reply.ErrorCode) {
			continue
		}
		if reply := call[*kmsg.MetadataResponse](c, raw.Metadata(raw.MetadataVersion, name)); reply != nil && len(reply.Topics[0].Partitions) > 0 {
			return &reply.Topics[0]
		}
	}
}

// unavailable reports whether code asks for another try, and backs off if so. A move is no excuse for that.
func (c *client) unavailable(api string, code int16) bool {
	if code != kerr.CoordinatorNotAvailable.Code && code != kerr.NotCoordinator.Code &&
		(!c.clustered || code != kerr.CoordinatorLoadInProgress.Code && code != kerr.RequestTimedOut.Code) {
		return false
	}
	// A shard that is short of memory for requests ends the waits that hold some.
	hurried := c.peer.cramped && code == kerr.NotCoordinator.Code && (api == "JoinGroup" || api == "SyncGroup")
	if !c.clustered && !c.peer.diskTrouble() && !c.peer.draining && !hurried {
		c.unexpected(api, "a group", code)
	}
	c.seen[coordinatorUnavailable]++
	c.backOff()
	return true
}

func (c *client) commitOffsets(group string) {
	version := c.pick(raw.OffsetsVersion, c.between[int16](2, raw.OffsetsVersion))
	var partitions []*partition
	var positions []raw.Position
	for _, p := range c.livePartitions(version == raw.OffsetsVersion) {
		if c.oneIn(2) {
			partitions, positions = append(partitions, p), append(positions, p.wireName().At(c.newOffset(group, p)))
		}
	}
	reply := call[*kmsg.OffsetCommitResponse](c, raw.Outsider(group).Commit(version, positions...))
	for i, p := range partitions {
		if reply == nil {
			if known := c.offsetsOf(group, p); c.gaveUp {
				known.abandoned = append(known.abandoned, positions[i].Offset)
			}
			continue
		}
		code := reply.Topics[i].Partitions[0].ErrorCode
		c.logf("%s: offset %d for %s: %s", c.name, positions[i].Offset, p, codeName(code))
		switch {
		case code == 0:
			c.seen[offsetCommitted]++
			c.offsetShown(group, p, nowhere, positions[i].Offset)
		case c.unavailable("OffsetCommit", code):
			return
		case !gone(p.topic, code) && !c.lags(code):
			c.unexpected("OffsetCommit", p, code)
		}
	}
}

// fetchOffset reports whether it got an answer.
func (c *client) fetchOffset(group string, p *partition) bool {
	floor := c.offsetsOf(group, p).vouched
	reply := call[*kmsg.OffsetFetchResponse](c, raw.FetchOffsets(c.between[int16](2, raw.OffsetsVersion), group, p.wireName()))
	if reply == nil || p.topic.stage != live { // the name may have passed to another topic
		return false
	}
	code, answers := raw.FetchedOffsets(reply)
	switch {
	case c.unavailable("OffsetFetch", code):
		return false
	case code == 0 && c.lags(answers[0].ErrorCode):
		return false
	case code != 0 || answers[0].ErrorCode != 0:
		c.failf("%s: OffsetFetch of %s was answered with %+v", c.name, p, reply)
	default:
		c.logf("%s: %s has offset %d for %s", c.name, group, answers[0].Offset, p)
		if c.peer.mayBeDeposed() {
			floor = nowhere
		}
		c.offsetShown(group, p, floor, answers[0].Offset)
	}
	return true
}

// auditOffsets reads every group's offset for every partition.
func (s *scenario) auditOffsets() {
	if s.offsetsTopic == nil {
		return
	}
	s.perform("the audit of offsets", func(c *client) {
		for _, group := range c.offsetGroups {
			for _, p := range c.livePartitions(true) {
				for answered := false; !answered; {
					answered = c.fetchOffset(group, p)
				}
			}
		}
	})
}
