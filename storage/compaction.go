package storage

import (
	"errors"
	"slices"
	"syscall"

	"pandad/reactor"
	"pandad/storage/record"
)

// A batch takes longer than a slice, and so leaves the shard, if it has more records or more compressed bytes.
const (
	slowRecords         = 512
	slowCompressedBytes = 4 << 10
)

// compaction is one pass. It notes the last offset of each key, for as much of the dirty log as its memory allows.
// Then it copies the log up to there, oldest first, without the records that those replace.
type compaction struct {
	log     *Log
	flow    *reactor.Flow
	policy  *Policy
	decoder record.Decoder
	keys    *keyTable
	outcomes
	// Tombstones below expiredTo go.
	expiredTo        int64
	expiredAges      int
	hasNewTombstones bool
}

func (l *Log) awaitCompaction(f *reactor.Flow) error {
	now := l.store.shard.WallMillis()
	if l.compactionDue() > now {
		return nil // the policy changed while the log waited its turn
	}
	for policy, end := l.options.Policy, l.compactableEnd(now); ; {
		c := l.newCompaction(f, policy)
		err := c.awaitKeys(end)
		if err == nil {
			err = c.awaitRewrite()
		}
		if err != nil || c.keys.to >= end {
			return err
		}
	}
}

func (l *Log) newCompaction(f *reactor.Flow, policy *Policy) *compaction {
	c := &compaction{log: l, flow: f, policy: policy, outcomes: l.newOutcomes()}
	for _, age := range l.cleanup.tombstones {
		if later(age.since, c.policy.TombstoneMillis) > l.store.shard.WallMillis() {
			break
		}
		c.expiredTo, c.expiredAges = age.below, c.expiredAges+1
	}
	return c
}

// awaitWork runs work on a batch, unless the compaction should end.
func (c *compaction) awaitWork(batch record.Batch, work func()) error {
	l := c.log
	switch {
	case l.interrupted() || *l.options.Policy != *c.policy:
		return errInterrupted
	case l.awaited():
		return errAwaited
	case l.store.space.full:
		return syscall.ENOSPC
	case batch.RecordCount() > slowRecords || batch.Codec() != record.Uncompressed && len(batch) > slowCompressedBytes:
		l.store.shard.AwaitOffShard(c.flow, work)
	default:
		work()
		c.flow.AwaitTurn()
	}
	return nil
}

var errTableFull = errors.New("the table of keys is full")

// awaitKeys notes those of the dirty records, up to end if there is room.
func (c *compaction) awaitKeys(end int64) error {
	l := c.log
	from, room := max(l.cleanup.compactedTo, l.segments[0].first.offset), max(1, l.store.tuning.CompactionKeys)
	l.store.shard.AwaitOffShard(c.flow, func() { c.keys = newKeyTable(from, end, room) })
	var batch record.Batch
	add := func() { c.keys.add(&c.decoder, batch) }
	visit := func(next record.Batch) error {
		if c.keys.full() {
			return errTableFull
		}
		if batch = next; batch.NextOffset() <= from {
			return nil
		}
		if batch.Control() || c.isAborted(batch) {
			batch = emptied(batch)
		}
		return c.awaitWork(batch, add)
	}
	for seg := l.segments[0]; !c.keys.full(); seg = seg.next {
		if seg.applied.offset > from {
			c.enter(seg)
			if err := l.awaitWalk(c.flow, seg, visit); err != nil && !errors.Is(err, errTableFull) {
				return err
			}
		}
	}
	return nil
}

func (c *compaction) keeps(r record.Record) bool {
	switch {
	case r.Offset >= c.keys.to:
		return true
	case r.Key == nil, r.Value == nil && r.Offset < c.expiredTo, c.keys.replaces(&r):
		return false
	}
	c.hasNewTombstones = c.hasNewTombstones || r.Value == nil && r.Offset >= c.keys.from
	return true
}

func (c *compaction) awaitRewrite() error {
	l := c.log
	if l.segments[0].first.offset >= c.keys.to { // retention has taken all that was compacted
		return l.awaitEdit(c.flow, c.conclude)
	}
	w := l.newSegmentWriter(c.flow)
	err := c.awaitCopy(&w)
	w.close()
	return err
}

func emptied(batch record.Batch) record.Batch {
	return record.EmptyBatch(batch.NextOffset()-1, batch.LeaderEpoch())
}

// awaitCopy replaces segments in order, so that neither a tombstone nor a marker goes before the records that it is for.
func (c *compaction) awaitCopy(w *segmentWriter) error {
	l := c.log
	var batch record.Batch
	filter := func() {
		if !batch.Control() {
			batch = c.decoder.Filter(batch, c.policy.Levels, c.keeps)
		}
	}
	for seg := l.segments[0]; seg.first.offset < c.keys.to; {
		first := seg
		w.begin(first)
		for ; seg.first.offset < c.keys.to && (seg == first || w.written < min(l.store.tuning.CompactionBytes, l.store.space.granted)); seg = seg.next {
			c.enter(seg)
			err := l.awaitWalk(c.flow, seg, func(next record.Batch) error {
				if batch = next; batch.Control() && !c.keepsMarker(batch) || !batch.Control() && c.isAborted(batch) {
					batch = emptied(batch)
				}
				if err := c.awaitWork(batch, filter); err != nil {
					return err
				}
				if batch.Transactional() && !batch.Control() && batch.RecordCount() > 0 {
					c.surviving[batch.ProducerID()] = true
				}
				return w.awaitAdd(batch, seg)
			})
			if err != nil {
				return err
			}
		}
		written, err := w.awaitEnd()
		if err == nil {
			err = l.awaitReplaceSegments(c.flow, first, seg, written, func() {
				if seg.first.offset >= c.keys.to {
					c.conclude()
				}
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *compaction) conclude() {
	state := &c.log.cleanup
	state.compactedTo, state.tombstones = c.keys.to, slices.Delete(state.tombstones, 0, c.expiredAges)
	if c.hasNewTombstones {
		state.tombstones = addTombstoneAge(state.tombstones, tombstoneAge{c.keys.to, c.log.store.shard.WallMillis()})
	}
}
