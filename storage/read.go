package storage

import (
	"cmp"
	"math"
	"sort"

	"pandad/reactor"
	"pandad/storage/record"
)

// Piece is a run of a log's bytes, with a reference to the buffer that holds them. Any shard may read the bytes.
// The log's shard releases the buffer.
type Piece struct {
	Buffer *reactor.Buffer
	Bytes  []byte
}

// ReadLimit bounds a Read.
type ReadLimit struct {
	Bytes int
	// AtLeastOne lets the first batch exceed Bytes, so that a reader always advances.
	AtLeastOne bool
	// Before is the offset of a batch at which to stop, or 0 for EndOffset.
	Before int64
}

// WholeBatches returns the size of the leading batches of pieces that limit allows. Any shard may call it.
func WholeBatches(pieces []Piece, limit ReadLimit) int {
	size, skip := 0, 0
	for {
		for len(pieces) > 0 && skip >= len(pieces[0].Bytes) {
			skip, pieces = skip-len(pieces[0].Bytes), pieces[1:]
		}
		if len(pieces) == 0 {
			return size
		}
		var header [record.HeaderSize]byte
		if have := copy(header[:], pieces[0].Bytes[skip:]); have < len(header) {
			copy(header[have:], pieces[1].Bytes) // a piece in the middle of a batch is at least a block
		}
		next := record.Batch(header[:]).Size()
		if size+next > limit.Bytes && (size > 0 || !limit.AtLeastOne) {
			return size
		}
		size, skip = size+next, skip+next
	}
}

// ReadResult describes what a Read appended.
type ReadResult struct {
	Bytes int
	// NextOffset follows the last batch. It is below EndOffset if there is more to read.
	NextOffset int64
}

// cursor walks the whole batches of a tail or of a cold chunk, within one segment.
type cursor struct {
	log  *Log
	cold *chunk // nil in the tail
	at   point
	end  point
}

func (c *cursor) bytes(size int) []byte {
	if c.cold != nil {
		return c.cold.bytesFrom(c.at.pos)[:size]
	}
	return c.log.tailBytes(c.at.pos, size)
}

func (c *cursor) header() record.Batch { return c.bytes(record.HeaderSize) }

// Read appends to pieces the applied batches from the one that holds offset, which must be in the log's range.
// It returns ErrPending only when it has nothing in memory to give.
func (l *Log) Read(pieces []Piece, offset int64, limit ReadLimit, retry reactor.Task) ([]Piece, ReadResult, error) {
	result := ReadResult{NextOffset: offset}
	if err := l.Open(retry); err != nil {
		return pieces, result, err
	}
	if offset == l.EndOffset() {
		l.reading.remember(l.applying.applied.point)
	}
	end := cmp.Or(limit.Before, l.EndOffset())
	for result.NextOffset < end && (limit.Bytes > 0 || limit.AtLeastOne) {
		c, ok := l.seek(result.NextOffset)
		if !ok {
			if result.Bytes > 0 {
				break
			}
			l.store.stats.Misses++
			if l.store.shard.Now() < l.reading.followedUntil {
				l.store.cache.boostTails()
			}
			return pieces, result, l.startColdRead(offset, limit.Bytes, retry)
		}
		from := c.at.pos
		if c.endAt(end, limit.Bytes-result.Bytes); c.end.pos == from { // only a gap is left before the end
			result.NextOffset = end
			break
		}
		c.take(limit.Bytes-result.Bytes, limit.AtLeastOne && result.Bytes == 0)
		if c.at.pos > from {
			pieces = c.appendPieces(pieces, from)
			result = ReadResult{Bytes: result.Bytes + int(c.at.pos-from), NextOffset: c.at.offset}
			l.reading.remember(c.at)
		}
		if c.cold == nil {
			l.store.stats.TailHits++
			l.reading.followedUntil = l.store.shard.Now() + l.store.tuning.IdleAfter
		} else {
			if !c.cold.missed {
				l.store.stats.ColdHits++
			}
			c.cold.missed = false
			l.store.cache.touchCold(c.cold, c.at.pos == c.end.pos)
			l.readAhead(c.end.offset, limit.Bytes)
		}
		if c.at.pos < c.end.pos {
			break
		}
	}
	return pieces, result, nil
}

// endAt keeps the cursor before the offset end, within about budget bytes.
func (c *cursor) endAt(end int64, budget int) {
	if c.end.offset <= end {
		return
	}
	walk := *c
	for walk.at.pos < c.end.pos && walk.header().BaseOffset() < end && walk.at.pos-c.at.pos <= int64(max(0, budget)) {
		walk.at = walk.at.after(walk.header())
	}
	c.end = walk.at
}

// take moves past the batches that fit in budget bytes.
func (c *cursor) take(budget int, atLeastOne bool) {
	limit := c.at.pos + int64(budget)
	if c.end.pos <= limit {
		c.at = c.end
		return
	}
	for c.at.pos < c.end.pos {
		next := c.at.after(c.header())
		if next.pos > limit && !atLeastOne {
			return
		}
		c.at, atLeastOne = next, false
	}
}

// appendPieces appends the bytes between from and the cursor.
func (c *cursor) appendPieces(pieces []Piece, from int64) []Piece {
	for from < c.at.pos {
		holder := c.cold
		if holder == nil {
			holder = c.log.tail.find(from)
		}
		bytes := holder.bytesFrom(from)
		bytes = bytes[:min(int64(len(bytes)), c.at.pos-from)]
		holder.buffer.Retain()
		pieces = append(pieces, Piece{Buffer: holder.buffer, Bytes: bytes})
		from += int64(len(bytes))
	}
	return pieces
}

// segmentOf returns the segment that holds offset.
func (l *Log) segmentOf(offset int64) *segment {
	if offset >= l.applying.first.offset {
		return l.applying
	}
	return l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].first.offset > offset })-1]
}

// seek returns a cursor on the applied batch that holds offset, if that is in memory.
func (l *Log) seek(offset int64) (cursor, bool) {
	seg := l.segmentOf(offset)
	start := l.nearest(seg, offset)
	c := cursor{log: l, at: start, end: seg.applied.point}
	if start.pos < l.tailStart() {
		if c.cold = l.coldChunkOf(offset); c.cold == nil {
			return c, false
		}
		c.end = c.cold.to
		if start.pos < c.cold.from.pos {
			c.at = c.cold.from
		}
	}
	for c.at.offset < offset {
		next := c.at.after(c.header())
		if next.offset > offset {
			break
		}
		c.at = next
	}
	return c, true
}

// nearest returns the closest known point of seg at or before offset. A reader usually asks for the offset at which
// an earlier read ended, so the index is rarely needed.
func (l *Log) nearest(seg *segment, offset int64) point {
	best := seg.first.point
	for _, hint := range l.reading.hints {
		if best.offset < hint.offset && hint.offset <= offset {
			best = hint
		}
	}
	if best.offset == offset {
		return best
	}
	if number, ok := seg.index.span(func(m mark) bool { return m.offset > offset }); ok {
		if indexed := seg.markAt(number); indexed.pos > best.pos {
			return indexed.point
		}
	} else if offset-best.offset > nearbyOffsets {
		return point{pos: math.MinInt64} // nowhere in memory: loading the index is cheaper than walking from best
	}
	return best
}

// nearbyOffsets is how far it is worth walking batch headers to spare loading an index.
const nearbyOffsets = 4096
