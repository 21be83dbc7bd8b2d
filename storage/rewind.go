package storage

import (
	"slices"
	"time"

	"pandad/reactor"
)

// A replicated log goes back in three steps: it waits until nothing is using its files, changes in memory, and writes a
// checkpoint, which replaces its records in the journal. Only then may a segment change. A crash leaves the old log or
// the new. Nobody may append or Note meanwhile.

// awaitRewind runs prepare, which may wait, and then change, which returns the segments that the log no longer has.
func (l *Log) awaitRewind(f *reactor.Flow, prepare func() error, change func() []*segment) error {
	r := l.replica
	r.rewinding = true
	defer func() {
		r.rewinding = false
		l.wakeWatchers()
		l.planCleanup()
	}()
	quiet := func() bool {
		return l.err != nil || l.inFlight == 0 && !l.hasUnjournalled() && !l.upkeep.queued && l.reading.kind == readNothing
	}
	l.awaitUntil(f, quiet)
	l.store.journal.awaitWitness(f) // or recovery would take an extent that is overwritten for a torn write

	var dropped []*segment
	var failure error
	err := l.awaitEdit(f, func() {
		if failure = prepare(); failure != nil {
			return
		}
		if l.awaitUntil(f, quiet); l.err != nil {
			return
		}
		l.forgetReads()
		dropped = change()
		r.rewinds++
		for _, seg := range dropped {
			l.store.forgetSegment(seg)
		}
	})
	if failure != nil && err == nil {
		l.takeOffline(asDamage(failure, l.key.checkpointPath(), 0))
		return l.err
	}
	for _, seg := range dropped {
		if err == nil && !l.awaitStep(f, func(f *reactor.Flow) error { return l.awaitRemoveFiles(f, seg) }) {
			err = ErrDeleted
		}
	}
	return err
}

func (j *journal) awaitWitness(f *reactor.Flow) {
	for end := j.recordsEnd; j.witnessed < end; f.AwaitDelay(time.Millisecond) {
		j.witnessDue = true
		j.schedule()
	}
}

// endAt makes seg, which is the last, end at its applied mark. tail is the bytes from durable to there.
func (l *Log) endAt(seg *segment, durable int64, tail []byte) {
	l.dropTail() // a send may still be reading its chunks
	seg.next, seg.appended = nil, seg.applied.point
	l.applying, l.journalling, l.journalled = seg, seg, seg.appended
	l.durable, l.written = durable, durable
	l.appendToTail(durable, tail)
}

// AwaitCut durably removes all entries but the first so many, which include the committed ones.
// also runs at the moment of the cut, so that the Machine can follow.
func (l *Log) AwaitCut(f *reactor.Flow, entries uint64, also func()) error {
	var seg *segment
	var end mark
	var lastBlock []byte
	prepare := func() (err error) {
		seg = l.segmentAfter(entries)
		if end, err = l.awaitMarkAt(f, seg, entries); err == nil {
			lastBlock, err = l.awaitPartialBlock(f, seg, end.pos)
		}
		return err
	}
	return l.awaitRewind(f, prepare, func() []*segment {
		durable := min(l.durable, reactor.AlignDown(end.pos))
		tail := append(l.copyTail(nil, durable, reactor.AlignDown(end.pos)), lastBlock...)
		kept := slices.Index(l.segments, seg) + 1
		dropped := slices.Clone(l.segments[kept:])
		l.segments = slices.Delete(l.segments, kept, len(l.segments))
		seg.applied = end
		seg.cutAborts()
		// A mark stands only before an entry, or first.
		marks := &seg.index.recent
		for len(*marks) > 1 && (*marks)[len(*marks)-1].index >= entries {
			*marks = (*marks)[:len(*marks)-1]
		}
		l.endAt(seg, durable, tail)
		also()
		return dropped
	})
}

// awaitMarkAt returns the mark that follows the first entries, in seg, which has not settled.
func (l *Log) awaitMarkAt(f *reactor.Flow, seg *segment, entries uint64) (mark, error) {
	if entries == seg.applied.index {
		return seg.applied, nil
	}
	number, _ := seg.index.span(func(m mark) bool { return m.index > entries })
	at := seg.markAt(number)
	var b Bookmark
	err := AwaitReady(f, func(retry reactor.Task) error {
		for at.index < entries {
			c, err := l.seekEntry(&b, at.index, retry)
			if err != nil {
				return err
			}
			at = at.after(c.header())
			b.at = at.point
		}
		return nil
	})
	return at, err
}

// awaitPartialBlock returns a copy of the bytes from the last block boundary to end.
func (l *Log) awaitPartialBlock(f *reactor.Flow, seg *segment, end int64) ([]byte, error) {
	start := reactor.AlignDown(end)
	if start == end || start >= l.tailStart() {
		return l.copyTail(nil, start, end), nil
	}
	buffer := l.store.shard.Memory.Scratch.Get(reactor.BlockSize)
	defer buffer.Release()
	block, err := l.awaitReadSegment(f, seg, buffer.Bytes()[:reactor.BlockSize], start)
	if err == nil && len(block) < reactor.BlockSize {
		err = &Damage{File: l.key.segmentPath(seg.name()), Position: seg.filePos(start), Reason: "it is cut short"}
	}
	return slices.Clone(block[:min(int64(len(block)), end-start)]), err
}
