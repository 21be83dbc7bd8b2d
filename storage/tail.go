package storage

import (
	"sort"
	"time"

	"pandad/reactor"
	"pandad/storage/record"
)

// Chunks come in few sizes, so that the pool reuses them whatever the load: new memory is slow to touch.
const (
	smallChunk  = reactor.BlockSize
	mediumChunk = 32 << 10
	largeChunk  = 256 << 10
)

// chunk is a run of a log's bytes in memory, starting on a block boundary.
type chunk struct {
	log    *Log
	buffer *reactor.Buffer
	pos    int64
	size   int
	// from and to bound the whole, verified batches of a chunk that was read from a segment.
	from, to point
	// spent says that a reader has reached to.
	spent bool
	// missed says that the next read is the retry of a miss.
	missed bool
	usedAt time.Duration
	cached reactor.Link[chunk]
}

func (c *chunk) end() int64 { return c.pos + int64(c.size) }

func (c *chunk) bytesFrom(pos int64) []byte { return c.buffer.Bytes()[pos-c.pos : c.size] }

// tail is the newest bytes of a log, without gaps. Its first chunks are only a cache. The others hold bytes
// that no segment has yet, and cannot be evicted.
type tail struct {
	chunks reactor.Queue[*chunk]
	cached int
	// growth is the bytes appended lately, which sizes the next chunk.
	growth int
}

func (t *tail) last() *chunk { return t.chunks.At(t.chunks.Len() - 1) }

// find returns the chunk that holds pos.
func (t *tail) find(pos int64) *chunk {
	if last := t.last(); last.pos <= pos {
		return last
	}
	return t.chunks.At(t.indexOf(pos))
}

func (t *tail) indexOf(pos int64) int {
	return sort.Search(t.chunks.Len()-1, func(i int) bool { return t.chunks.At(i).end() > pos })
}

// tailReach returns how far one write that starts at pos can go.
func (l *Log) tailReach(pos int64) int64 {
	t := &l.tail
	return t.chunks.At(min(t.indexOf(pos)+reactor.MaxVec, t.chunks.Len()) - 1).end()
}

// tailStart returns the position from which the log's bytes are in memory.
func (l *Log) tailStart() int64 {
	if l.tail.chunks.Len() == 0 {
		return l.active().appended.pos
	}
	return l.tail.chunks.At(0).pos
}

func (l *Log) tailEvicted() bool { return l.tail.chunks.Len() == 0 && l.tailStart() > l.durable }

// appendToTail adds data, which belongs at pos, the tail's end.
func (l *Log) appendToTail(pos int64, data []byte) {
	t := &l.tail
	t.growth += len(data)
	for len(data) > 0 {
		c := l.chunkWithRoom(pos, len(data))
		copied := copy(c.buffer.Bytes()[c.size:], data)
		c.size += copied
		pos += int64(copied)
		data = data[copied:]
	}
}

func (l *Log) chunkWithRoom(pos int64, need int) *chunk {
	s, t := l.store, &l.tail
	if t.chunks.Len() > 0 && t.last().size < len(t.last().buffer.Bytes()) {
		l.holdLastChunk()
		return t.last()
	}
	c := s.cache.spares.Get()
	*c = chunk{log: l, pos: pos, buffer: s.shard.Memory.Unwritten.Get(l.nextChunkSize(need))}
	t.chunks.Push(c)
	return c
}

// holdPartialBlock keeps what the next snapshot needs.
func (l *Log) holdPartialBlock() {
	if l.active().appended.pos > l.durable {
		l.holdLastChunk()
	}
}

// holdLastChunk takes it back from the cache.
func (l *Log) holdLastChunk() {
	if c := l.tail.last(); c.cached.Linked() {
		l.store.cache.tails.Remove(&c.cached)
		c.buffer.MoveTo(l.store.shard.Memory.Unwritten)
		l.tail.cached--
	}
}

// nextChunkSize keeps the unused part of a chunk small beside what the log has taken lately, and beside the account
// when very many logs are active. Only large batches get large chunks, whose huge pages stall the shard when first touched.
func (l *Log) nextChunkSize(need int) int {
	s := l.store
	fairShare := s.shard.Memory.Unwritten.Limit() / (4 * (s.checkpoints.pinned.Len() + 1))
	switch affordable := max(need, min(l.tail.growth/4, fairShare)); {
	case need > reactor.MaxVec/8*largeChunk:
		return need // one write must be able to take the batch
	case need >= largeChunk || affordable >= largeChunk && l.lastBatchBytes >= mediumChunk/4:
		return largeChunk
	case affordable >= mediumChunk/4 && fairShare >= mediumChunk || need >= mediumChunk:
		return mediumChunk
	}
	return smallChunk
}

var zeroBlock [reactor.BlockSize]byte

// padTail fills the last block of the active segment, so that the next segment starts on a block boundary.
func (l *Log) padTail() {
	end := l.active().appended.pos
	l.appendToTail(end, zeroBlock[:reactor.AlignUp(end)-end])
}

// appendTailPieces appends the slices that hold the bytes in [from, to), until vec has reactor.MaxVec of them.
// It returns where it stopped.
func (l *Log) appendTailPieces(vec [][]byte, from, to int64) ([][]byte, int64) {
	for from < to && len(vec) < reactor.MaxVec {
		piece := l.tailPiece(from, to)
		vec = append(vec, piece)
		from += int64(len(piece))
	}
	return vec, from
}

func (l *Log) tailPiece(from, to int64) []byte {
	piece := l.tail.find(from).bytesFrom(from)
	return piece[:min(int64(len(piece)), to-from)]
}

// copyTail appends the bytes in [from, to) to dst.
func (l *Log) copyTail(dst []byte, from, to int64) []byte {
	for from < to {
		piece := l.tailPiece(from, to)
		dst = append(dst, piece...)
		from += int64(len(piece))
	}
	return dst
}

// tailBytes returns size bytes in one slice, which is valid until the store's next call of it.
func (l *Log) tailBytes(pos int64, size int) []byte {
	end := pos + int64(size)
	if piece := l.tailPiece(pos, end); len(piece) == size {
		return piece
	}
	l.store.joined = l.copyTail(l.store.joined[:0], pos, end)
	return l.store.joined
}

func (l *Log) tailHeader(pos int64) record.Batch { return l.tailBytes(pos, record.HeaderSize) }

func (l *Log) tailSummary(pos int64) record.Batch {
	header := l.tailHeader(pos)
	if size := header.SummarySize(); size > len(header) {
		return l.tailBytes(pos, size)
	}
	return header
}

// cacheTail hands the cache the chunks that are no longer the only copy: full ones that segments hold,
// and the last one of a log whose checkpoint is up to date.
func (l *Log) cacheTail() {
	t := &l.tail
	for t.cached < t.chunks.Len() {
		c := t.chunks.At(t.cached)
		if inSegment := c.end() <= l.durable && c.size == len(c.buffer.Bytes()); !inSegment && !l.atRest() {
			break
		}
		t.cached++
		l.store.cache.addTail(c)
	}
	l.store.cache.evictTails()
	l.store.releaseHeld()
}

func (l *Log) dropFirstChunk() {
	c := l.tail.chunks.Pop()
	if c.cached.Linked() {
		l.tail.cached--
	}
	l.store.cache.free(&l.store.cache.tails, c)
}

func (l *Log) dropTail() {
	for l.tail.chunks.Len() > 0 {
		l.dropFirstChunk()
	}
}
