package storage

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/reactor"
	"pandad/storage/record"
)

// point is a place between two entries of a log.
type point struct {
	// offset is the next record's.
	offset int64
	// pos counts the log's bytes through all segments, each of which starts on a block boundary.
	// A compacted segment counts its own, from compactedPos.
	pos int64
	// index is the number of entries before the point.
	index uint64
}

// compactedPos is before every tail, so that a compacted segment is always read from its file.
const compactedPos = -1 << 60

// admits reports whether batch may come next. Only compaction leaves gaps.
func (p point) admits(batch record.Batch) bool {
	return batch.BaseOffset() == p.offset || p.pos < 0 && batch.BaseOffset() > p.offset
}

func (p point) after(batch record.Batch) point {
	return point{offset: batch.NextOffset(), pos: p.pos + int64(batch.Size()), index: p.index + 1}
}

// mark is a point with a summary of its segment up to there. Marks make up the offset, time and entry index.
type mark struct {
	point
	maxTime int64
	// chain is a checksum over the start of every batch: the base offset, length and leader epoch, which Kafka's
	// CRC leaves out, and that CRC itself.
	chain uint32
}

const markSize = 36

func (m mark) after(batch record.Batch) mark {
	return mark{
		point:   m.point.after(batch),
		maxTime: max(m.maxTime, batch.MaxTimestamp()),
		chain:   record.Checksum(m.chain, batch[:record.PrefixSize]),
	}
}

func (m mark) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt64(dst, m.offset)
	dst = kbin.AppendInt64(dst, m.pos)
	dst = kbin.AppendInt64(dst, int64(m.index))
	dst = kbin.AppendInt64(dst, m.maxTime)
	return kbin.AppendUint32(dst, m.chain)
}

func readMark(r *kbin.Reader) mark {
	return mark{
		offset: r.Int64(), pos: r.Int64(), index: uint64(r.Int64()),
		maxTime: r.Int64(), chain: r.Uint32(),
	}
}

// NoTime is the greatest timestamp of a log without records.
const NoTime = -1

// segment is one file's worth of a log. Only whole blocks are written to the file, each once.
type segment struct {
	first    mark
	applied  mark
	appended point
	next     *segment
	// settled means that the segment is full, all of it is in its file, and the file has its exact length.
	settled bool
	index   index
	aborts  *aborts
	// generation is zero unless compaction wrote the segment.
	generation uint32
	// bornAt and touchedAt are the broker's times, in Unix milliseconds, of the first and the last entry.
	bornAt, touchedAt int64

	fd    reactor.FD
	open  bool
	users int
	// reserved is the log position up to which the file has disk space, so that a write there cannot run out.
	reserved int64
	usedAt   time.Duration
	unused   reactor.Link[segment]
}

func newSegment(start point, indexInterval int) *segment {
	first := mark{point: start, maxTime: NoTime}
	return &segment{
		first: first, applied: first, appended: start,
		index: index{interval: int64(indexInterval), recent: []mark{first}},
	}
}

func (s *segment) name() segmentName { return segmentName{s.first.offset, s.generation} }

func (s *segment) size() int64 { return s.filePos(s.applied.pos) }

// filePos turns a log position into a position in the segment's file.
func (s *segment) filePos(pos int64) int64 { return pos - s.first.pos }

func (s *segment) apply(batch record.Batch, now int64) {
	if s.touchedAt = now; s.size() == 0 {
		s.bornAt = now
	}
	if m, ok := batch.Marker(); ok && !m.Commit && m.First >= 0 {
		s.addAbort(Abort{m.ProducerID, m.First, batch.BaseOffset()})
	}
	s.index.recent = s.index.extend(s.index.recent, s.applied)
	s.applied = s.applied.after(batch)
}

// openFiles keeps segment files open for a while after their last use, up to Tuning.OpenFiles.
type openFiles struct {
	store   *Store
	unused  reactor.List[segment]
	closing reactor.Spares[reactor.Op]
	vecs    reactor.Spares[[][]byte]
}

// use keeps the open file of seg open until release.
func (o *openFiles) use(seg *segment) {
	o.unused.Remove(&seg.unused)
	seg.users++
}

// awaitUse is use for a file that may be closed. kind is reactor.Open or reactor.Create.
func (o *openFiles) awaitUse(f *reactor.Flow, key Key, seg *segment, kind reactor.Kind) error {
	if !seg.open {
		fd, _, err := awaitOpen(f, kind, key.segmentPath(seg.name()))
		if err != nil {
			return err
		}
		if seg.open {
			o.close(fd) // another flow was faster
		} else {
			seg.fd, seg.open = fd, true
		}
	}
	o.use(seg)
	return nil
}

func (o *openFiles) release(seg *segment) {
	if seg.users--; seg.users > 0 {
		return
	}
	seg.usedAt = o.store.shard.Now()
	o.unused.PushBack(&seg.unused, seg)
	if o.unused.Len() > o.store.tuning.OpenFiles {
		o.closeSegment(o.unused.Front())
	}
	o.store.tidySoon()
}

func (o *openFiles) closeUnusedSince(when time.Duration) {
	for seg := o.unused.Front(); seg != nil && seg.usedAt <= when; seg = o.unused.Front() {
		o.closeSegment(seg)
	}
}

// closeSegment closes the file of seg, which has no users, if it is open.
func (o *openFiles) closeSegment(seg *segment) {
	if seg.open {
		o.unused.Remove(&seg.unused)
		seg.open = false
		o.close(seg.fd)
	}
}

func (o *openFiles) close(fd reactor.FD) {
	op := o.closing.Get()
	*op = reactor.Op{Kind: reactor.Close, FD: fd, Handler: o}
	o.store.shard.Submit(op)
}

// OnComplete ignores the result of a close: every write was flushed before.
func (o *openFiles) OnComplete(op *reactor.Op) { o.closing.Put(op) }
