package storage

import (
	"errors"
	"hash/maphash"
	"slices"
	"syscall"

	"pandad/reactor"
	"pandad/storage/record"
)

// keyHash stands for a key. Its seeds are random, so nobody can choose keys that collide.
type keyHash [2]uint64

// bytesPerKey is the most heap that a map takes for one of its keyHash entries.
const bytesPerKey = 56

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
	seeds   [2]maphash.Seed
	latest  map[keyHash]int64
	// The map covers the offsets from mappedFrom to mappedTo. Tombstones below expiredTo go.
	mappedFrom, mappedTo, expiredTo int64
	expiredAges                     int
	hasNewTombstones                bool
}

func (l *Log) awaitCompaction(f *reactor.Flow) error {
	now := l.store.shard.WallMillis()
	if l.compactionDue() > now {
		return nil // the policy changed while the log waited its turn
	}
	for policy, end := l.options.Policy, l.compactableEnd(now); ; {
		c := l.newCompaction(f, policy)
		err := c.awaitMap(end)
		if err == nil {
			err = c.awaitRewrite()
		}
		if err != nil || c.mappedTo >= end {
			return err
		}
	}
}

func (l *Log) newCompaction(f *reactor.Flow, policy *Policy) *compaction {
	c := &compaction{
		log: l, flow: f, policy: policy, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		latest: map[keyHash]int64{}, mappedFrom: max(l.cleanup.compactedTo, l.segments[0].first.offset),
	}
	for _, age := range l.cleanup.tombstones {
		if later(age.since, c.policy.TombstoneMillis) > l.store.shard.WallMillis() {
			break
		}
		c.expiredTo, c.expiredAges = age.below, c.expiredAges+1
	}
	c.mappedTo = c.mappedFrom
	return c
}

func (c *compaction) hash(key []byte) keyHash {
	return keyHash{maphash.Bytes(c.seeds[0], key), maphash.Bytes(c.seeds[1], key)}
}

// awaitWork runs work on a batch, unless the compaction should end.
func (c *compaction) awaitWork(batch record.Batch, work func()) error {
	l := c.log
	switch {
	case l.interrupted() || *l.options.Policy != *c.policy:
		return errInterrupted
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

var errMapFull = errors.New("the map of keys is full")

// awaitMap raises mappedTo towards end.
func (c *compaction) awaitMap(end int64) error {
	var batch record.Batch
	limit := max(1, c.log.store.tuning.CompactionKeys)
	note := func() {
		for r := range c.decoder.Records(batch) {
			if r.Offset < c.mappedFrom || r.Key == nil {
				continue
			}
			if c.latest[c.hash(r.Key)] = r.Offset; len(c.latest) == limit {
				c.mappedTo = r.Offset + 1
				return
			}
		}
		c.mappedTo = batch.NextOffset()
	}
	for seg := c.log.segments[0]; seg.first.offset < end; seg = seg.next {
		if seg.applied.offset <= c.mappedFrom {
			continue
		}
		err := c.log.awaitWalk(c.flow, seg, func(next record.Batch) error {
			if batch = next; batch.NextOffset() <= c.mappedFrom {
				return nil
			}
			if err := c.awaitWork(batch, note); err != nil || len(c.latest) < limit {
				return err
			}
			return errMapFull
		})
		if errors.Is(err, errMapFull) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (c *compaction) keeps(r record.Record) bool {
	switch {
	case r.Offset >= c.mappedTo:
		return true
	case r.Key == nil, r.Value == nil && r.Offset < c.expiredTo, r.Offset < c.latest[c.hash(r.Key)]:
		return false
	}
	c.hasNewTombstones = c.hasNewTombstones || r.Value == nil && r.Offset >= c.mappedFrom
	return true
}

func (c *compaction) awaitRewrite() error {
	l := c.log
	if l.segments[0].first.offset >= c.mappedTo { // retention has taken all that was compacted
		return l.awaitEdit(c.flow, c.conclude)
	}
	newest := slices.MaxFunc(l.segments, func(a, b *segment) int { return int(a.generation) - int(b.generation) })
	w := segmentWriter{log: l, flow: c.flow, generation: newest.generation + 1, buffer: l.store.shard.Memory.Scratch.Get(cleanupWindow)}
	err := c.awaitCopy(&w)
	w.close()
	return err
}

// awaitCopy replaces segments in order, so that a tombstone never goes before the records that it deletes.
func (c *compaction) awaitCopy(w *segmentWriter) error {
	l := c.log
	var batch record.Batch
	filter := func() { batch = c.decoder.Filter(batch, c.policy.Levels, c.keeps) }
	for seg := l.segments[0]; seg.first.offset < c.mappedTo; {
		first := seg
		w.begin(first)
		for ; seg.first.offset < c.mappedTo && (seg == first || w.written < min(l.store.tuning.CompactionBytes, l.store.space.granted)); seg = seg.next {
			err := l.awaitWalk(c.flow, seg, func(next record.Batch) error {
				batch = next
				if err := c.awaitWork(batch, filter); err != nil {
					return err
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
				if seg.first.offset >= c.mappedTo {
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
	state.compactedTo, state.tombstones = c.mappedTo, slices.Delete(state.tombstones, 0, c.expiredAges)
	if c.hasNewTombstones {
		state.tombstones = addTombstoneAge(state.tombstones, tombstoneAge{c.mappedTo, c.log.store.shard.WallMillis()})
	}
}
