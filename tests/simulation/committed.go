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
	firstFetchWithStart       = 5
	firstListWithIsolation    = 2
	firstOffsetFetchIfStable  = 7
	committedFetchWaitsMillis = 500
)

func (c *client) witness() string { return fmt.Sprint(c.name, " on ", c.peer) }

// writeBarrier appends a plain record. Whoever has read up to the offset returned is not behind, whichever replica it asked.
func (c *client) writeBarrier(j *journal) (end int64) {
	batch := raw.NewBatch(c.world.WallTime().UnixMilli(), "")
	batch.Records[0].Key = []byte("barrier")
	for {
		reply := call[*kmsg.ProduceResponse](c, raw.Produce(raw.ProduceVersion, -1, j.wireName().With(batch)))
		switch {
		case reply == nil:
		case codeOf(reply) == 0:
			return reply.Topics[0].Partitions[0].BaseOffset + 1
		default:
			c.retryChange("Produce", j, forgiveRepair(c, codeOf(reply)))
		}
	}
}

// forgiveRepair turns the error of a broker that is repairing damage into one that asks for another try.
func forgiveRepair(c *client, code int16) int16 {
	if code == kerr.KafkaStorageError.Code && c.repairing() {
		return kerr.LeaderNotAvailable.Code
	}
	return code
}

// committedCursor is a read_committed consumer's place in a journal.
type committedCursor struct {
	*journal
	position int64
	// lost says that retention has passed it, so that the next answer's start is the place to go on.
	lost bool
	// unstable says that the last answer had an open transaction.
	unstable bool
}

// readCommitted reads from the start to at least end: from replica, or from the leader if that is nil.
func (c *client) readCommitted(j *journal, replica *machine, end int64) (shown []*entry) {
	for at := (committedCursor{journal: j}); at.position < end || at.lost; {
		shown = append(shown, c.fetchCommitted(&at, replica)...)
	}
	return shown
}

func (c *client) fetchCommitted(at *committedCursor, replica *machine) (shown []*entry) {
	request := raw.Fetch(c.between[int16](firstFetchWithStart, raw.FetchVersion), at.wireName().At(at.position))
	request.IsolationLevel, request.MinBytes, request.MaxWaitMillis = readCommitted, 1, c.spread[int32](20, committedFetchWaitsMillis)
	request.Topics[0].Partitions[0].PartitionMaxBytes = c.pick[int32](1, 2<<10, 1<<20, 1<<20)
	if replica == nil {
		c.seekLeader(at.wireName())
	} else {
		c.aim(replica)
		request.Version, request.Rack = raw.FetchVersion, replica.clientRack()
	}
	reply := exchange[*kmsg.FetchResponse](c, request)
	if reply == nil {
		return nil
	}
	answer := &reply.Topics[0].Partitions[0]
	c.logf("%s: fetched %s on %s from offset %d: %s, %d bytes, offsets %d to %d, stable at %d, aborted %v", c.name, at.journal, c.peer, at.position,
		codeName(answer.ErrorCode), len(answer.RecordBatches), answer.LogStartOffset, answer.HighWatermark, answer.LastStableOffset, answer.AbortedTransactions)
	switch code := answer.ErrorCode; {
	case gone(at.topic, code), code == 0 && redirects(answer):
		c.backOff()
	case code == kerr.OffsetOutOfRange.Code && at.expires:
		c.seen[transactionsExpired]++
		c.backOff()
		c.listStable(at.journal)
		at.position, at.lost = at.end, true
	case code != 0:
		c.retryChange("Fetch", at.journal, forgiveRepair(c, code))
	default:
		shown, at.position = c.fetchedCommitted(at.journal, at.position, answer, c.witness())
		if at.unstable = answer.LastStableOffset < answer.HighWatermark; at.lost {
			at.position, at.lost = answer.LogStartOffset, false
		}
		c.seen[abortListed] += len(answer.AbortedTransactions)
	}
	return shown
}

func (c *client) listStable(j *journal) {
	request := raw.ListOffsets(c.between[int16](firstListWithIsolation, raw.ListOffsetsVersion), j.wireName(), raw.Latest)
	request.IsolationLevel = readCommitted
	if reply := call[*kmsg.ListOffsetsResponse](c, request); reply != nil && reply.Topics[0].Partitions[0].ErrorCode == 0 {
		c.stableAt(j, reply.Topics[0].Partitions[0].Offset, c.witness())
	}
}

// followJournals reads here and there, from leaders and followers, and sometimes goes back.
func followJournals(c *client) {
	cursors := map[*journal]*committedCursor{}
	for _, j := range c.journals {
		cursors[j] = &committedCursor{journal: j}
	}
	for {
		c.rest(100*time.Microsecond, 100*time.Millisecond)
		switch at := cursors[c.pick(c.liveJournals()...)]; c.between(0, 9) {
		case 0:
			at.position = c.between(0, at.position)
		case 1:
			c.listStable(at.journal)
		case 2, 3:
			c.fetchGroupOffset(c.pick(c.applications...), !c.oneIn(3))
		case 4, 5, 6:
			c.fetchCommitted(at, c.someReplica(at.journal))
		default:
			c.fetchCommitted(at, nil)
		}
	}
}

// someReplica returns nil if it knows of none.
func (c *client) someReplica(j *journal) *machine {
	if at := c.placement(j.wireName()); at != nil {
		return c.brokerOf(c.pick(at.Replicas...))
	}
	return nil
}

// fetchGroupOffset reports whether it was given one.
func (c *client) fetchGroupOffset(a *application, stable bool) bool {
	request := raw.FetchOffsets(c.between[int16](firstOffsetFetchIfStable, raw.OffsetsVersion), a.group(), c.journals[0].wireName())
	request.RequireStable = stable
	c.seekCoordinator(a.group(), groupKey)
	earlier := slices.Clip(a.withOffsets)
	reply := exchange[*kmsg.OffsetFetchResponse](c, request)
	if reply == nil {
		return false
	}
	code, answers := raw.FetchedOffsets(reply)
	if code == 0 {
		code = answers[0].ErrorCode
	}
	switch {
	case code == kerr.UnstableOffsetCommit.Code && stable:
		c.seen[offsetUnstable]++
	case c.retriable(code):
		c.backOff()
	case code != 0:
		c.unexpected("OffsetFetch", a.group(), code)
	default:
		if c.logf("%s: %s has offset %d on %s", c.name, a.group(), answers[0].Offset, c.peer); !stable || c.peer.mayBeDeposed() {
			earlier = nil
		}
		c.groupOffsetShown(a.id, answers[0].Offset, earlier, c.witness())
	}
	return code == 0
}
