package storage

import (
	"slices"
	"sort"

	"pandad/reactor"
)

// Bookmark is where a reader of entries last stopped. The zero value is nowhere.
type Bookmark struct {
	at      point
	rewinds uint32
	set     bool
}

// SkippedEntries returns how many entries ReadEntries cannot give, because retention or compaction has been there.
func (l *Log) SkippedEntries() uint64 {
	switch {
	case l.options.Essential && l.Damaged():
		return l.replica.committed.index
	case l.options.Essential: // its settled segments may be gone
		return l.firstUnsettled().first.index
	}
	return l.segments[l.firstOriginal()].first.index
}

// firstOriginal returns the place of the first segment that holds its entries as they were appended.
func (l *Log) firstOriginal() int {
	if l.segments[0].generation == 0 {
		return 0
	}
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].generation == 0 })
}

// segmentAfter returns the segment of the entry that follows the first so many.
func (l *Log) segmentAfter(entries uint64) *segment {
	if active := l.active(); active.first.index <= entries {
		return active
	}
	originals := l.segments[l.firstOriginal():]
	return originals[sort.Search(len(originals), func(i int) bool { return originals[i].first.index > entries })-1]
}

// ReadEntries appends to pieces some of the count entries that follow the first after, durable or not: at least one,
// and no more than fit in maxBytes. It returns their number and size.
func (l *Log) ReadEntries(pieces []Piece, b *Bookmark, after uint64, count, maxBytes int, retry reactor.Task) (_ []Piece, read, bytes int, err error) {
	c, err := l.seekEntry(b, after, retry)
	if err != nil {
		return pieces, 0, 0, err
	}
	from := c.at.pos
	if c.end.index-after <= uint64(count) && c.end.pos-from <= int64(maxBytes) {
		c.at = c.end
	}
	for c.at.pos < c.end.pos && c.at.index-after < uint64(count) {
		next := c.at.after(c.header())
		if next.pos-from > int64(maxBytes) && c.at.pos > from {
			break
		}
		c.at = next
	}
	pieces, b.at = c.appendPieces(pieces, from), c.at
	if c.cold != nil {
		l.store.cache.touchCold(c.cold, c.at.pos == c.end.pos)
		l.readAhead(c.end.offset, maxColdRead)
	}
	return pieces, int(c.at.index - after), int(c.at.pos - from), nil
}

// seekEntry returns a cursor on the entry that follows the first after.
func (l *Log) seekEntry(b *Bookmark, after uint64, retry reactor.Task) (cursor, error) {
	if l.err != nil {
		return cursor{}, l.err
	}
	seg := l.segmentAfter(after)
	if !b.set || b.rewinds != l.replica.rewinds || b.at.index != after || b.at.pos < seg.first.pos {
		start := seg.applied
		if after < start.index {
			number, ok := seg.index.span(func(m mark) bool { return m.index > after })
			if !ok {
				return cursor{}, l.startIndexRead(seg, retry)
			}
			start = seg.markAt(number)
		}
		*b = Bookmark{start.point, l.replica.rewinds, true}
	}
	for {
		c := cursor{log: l, at: b.at, end: seg.appended}
		if c.at.pos < l.tailStart() {
			if c.cold = l.coldChunkOf(c.at.offset); c.cold == nil {
				return c, l.startColdRead(c.at.offset, maxColdRead, retry)
			}
			c.end = c.cold.to
		}
		for c.at.index < after && c.at.pos < c.end.pos {
			c.at = c.at.after(c.header())
		}
		if b.at = c.at; c.at.pos < c.end.pos || c.cold == nil {
			return c, nil
		}
	}
}

// Edition changes whenever compaction removes records. A Copy that spans two editions could miss a tombstone, so
// asking holds compaction off for a while.
func (l *Log) Edition() uint32 {
	l.replica.copiedUntil = l.store.shard.WallMillis() + shortageDelay.Milliseconds()
	return l.newestGeneration()
}

func (l *Log) newestGeneration() uint32 {
	return slices.MaxFunc(l.segments, func(a, b *segment) int { return int(a.generation) - int(b.generation) }).generation
}
