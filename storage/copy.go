package storage

import (
	"errors"
	"slices"
	"syscall"

	"pandad/reactor"
	"pandad/storage/record"
)

// Copy gathers another replica's committed batches in new segments. The log stays as it is until they take the place
// of its own: of all of them, or of the settled ones.
type Copy struct {
	log    *Log
	writer segmentWriter
	// start is the other replica's first offset.
	start     int64
	lastEpoch int32
	// segments are complete, and not the log's yet.
	segments []*segment
}

// AwaitCopy runs use with a Copy, while retention and compaction leave the log alone.
func (l *Log) AwaitCopy(f *reactor.Flow, use func(*Copy) error) error {
	l.awaitUntil(f, func() bool { return !l.cleanup.busy })
	if l.err != nil {
		return l.err
	}
	l.cleanup.busy = true
	l.store.janitor.logs.Remove(&l.cleanup.link)
	c := &Copy{log: l, writer: l.newSegmentWriter(f)}
	var err error
	if !l.upkeep.hasCheckpoint || !l.upkeep.housed { // segments without one look like damage
		err = l.awaitEdit(f, func() {})
	}
	if err == nil {
		err = use(c)
	}
	if outOfSpace(err) {
		l.store.space.ranOut()
	} else if _, diskFailed := errors.AsType[syscall.Errno](err); diskFailed || errors.Is(err, reactor.ErrFlush) {
		l.store.fail(err)
	}
	unused := slices.Concat(c.segments, c.writer.segments)
	c.writer.close()
	for _, seg := range unused { // the janitor leaves a damaged log alone
		l.store.forgetSegment(seg)
		l.awaitStep(f, func(f *reactor.Flow) error { return l.awaitRemoveFiles(f, seg) })
	}
	l.cleanup.busy = false
	l.wakeWatchers()
	l.planCleanup()
	return err
}

// StartAt drops what was gathered, because the other replica has nothing before offset.
func (c *Copy) StartAt(offset int64) {
	w := &c.writer
	w.abandon()
	w.segments, w.buffered, w.emptied, c.start = nil, 0, w.emptied[:0], offset
}

// AwaitAdd takes the next batch.
func (c *Copy) AwaitAdd(batch record.Batch) error {
	l, w := c.log, &c.writer
	switch {
	case l.err != nil:
		return l.err
	case l.store.space.full:
		return ErrDiskFull
	case w.segments == nil:
		w.startSegment(point{offset: min(c.start, batch.BaseOffset())})
	}
	now := l.store.shard.WallMillis()
	c.lastEpoch = batch.LeaderEpoch()
	return w.awaitAdd(batch, &segment{bornAt: now, touchedAt: now})
}

// AwaitEnd makes the batches durable as segments that reach end. next follows the last of them.
func (c *Copy) AwaitEnd(next, end int64) (err error) {
	if next < end { // compaction has left a gap
		err = c.AwaitAdd(record.EmptyBatch(end-1, c.lastEpoch))
	}
	if err == nil && c.writer.segments != nil {
		c.segments, err = c.writer.awaitEnd()
	}
	c.start = min(c.start, end)
	return err
}

func (c *Copy) adopt() {
	l := c.log
	c.segments = nil
	l.cleanup.cleaned, l.replica.damage = cleaned{trimmedTo: max(l.cleanup.trimmedTo, c.start)}, nil
}

// AwaitSettled makes all of the log's entries so far part of settled segments, and returns the offset after those.
// It gives up if the disk has no room for a second log, and once stop, which it asks now and then.
func (c *Copy) AwaitSettled(f *reactor.Flow, stop func() bool) (end int64, err error) {
	l := c.log
	if l.store.space.check(); l.Size() > l.store.space.usable() { // or the copy would fill the disk for all partitions
		return 0, errInterrupted
	}
	for entries := l.AppliedIndex(); l.firstUnsettled().first.index < min(entries, l.AppliedIndex()); f.AwaitDelay(retryDelay) {
		if stop() {
			return 0, errInterrupted
		}
		if l.applying.first.index < entries && l.applying.size() > 0 {
			if err := l.awaitRoll(f); err != nil {
				return 0, err
			}
		}
	}
	return l.firstUnsettled().first.offset, nil
}

// AwaitReplaceSettled puts the copy in the place of the segments before end, which AwaitSettled returned.
func (c *Copy) AwaitReplaceSettled(f *reactor.Flow, end int64) error {
	l := c.log
	return l.awaitReplaceSegments(f, l.segments[0], l.segmentOf(end), c.segments, c.adopt)
}

// AwaitReplaceAll makes the copy the whole log, of so many entries that end at offset. also runs at that moment,
// so that the Machine can follow.
func (c *Copy) AwaitReplaceAll(f *reactor.Flow, entries uint64, offset int64, also func()) error {
	l := c.log
	return l.awaitRewind(f, func() error { return nil }, func() []*segment {
		dropped := l.segments
		active := newSegment(point{offset: offset, pos: reactor.AlignUp(l.active().appended.pos), index: entries}, l.store.tuning.IndexInterval)
		l.segments = append(slices.Clip(c.segments), active)
		for i, seg := range c.segments {
			seg.next = l.segments[i+1]
		}
		l.endAt(active, active.first.pos, nil)
		c.adopt()
		also()
		return dropped
	})
}
