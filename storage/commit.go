package storage

import (
	"io/fs"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/reactor"
	"pandad/storage/record"
)

const (
	// maxExtents bounds the segments that one commit writes to. Further logs go through the journal.
	maxExtents = 32
	// maxExtentBytes bounds one such write, unless a single batch is larger.
	maxExtentBytes = 16 << 20
)

// commit is one journal write and the segment writes that it stands for: gather, submit, OnComplete, finish.
type commit struct {
	journal *journal
	header  writeHeader
	buffer  *reactor.Buffer
	data    []byte
	entries []commitEntry
	// pending counts the writes that are not flushed yet.
	pending int
	// appends says that somebody is waiting for the commit. bytes counts all of its writes.
	appends     bool
	bytes       int
	submittedAt time.Duration
}

// commitEntry is one record of a commit.
type commitEntry struct {
	log *Log
	// segment is nil for a snapshot or a note.
	note     []byte
	segment  *segment
	sequence uint64
	end      int64
	extent   bool
}

// diskWrite is one write and flush of a commit.
type diskWrite struct {
	op     reactor.Op
	commit *commit
	// A write goes to the journal file path, or to a log's segment.
	path    string
	log     *Log
	segment *segment
}

func (j *journal) newCommit() *commit {
	c := j.spareCommits.Get()
	c.journal, c.header = j, writeHeader{salt: j.salt, at: j.head}
	c.buffer = j.store.shard.Memory.Scratch.Get(mediumChunk)
	c.data = c.buffer.Bytes()[:writeHeaderSize]
	return c
}

func (j *journal) recycle(c *commit) {
	c.buffer.Release()
	clear(c.entries)
	*c = commit{entries: c.entries[:0]}
	j.spareCommits.Put(c)
}

func (c *commit) newWrite(fd reactor.FD, pos int64) *diskWrite {
	w := c.journal.spareWrites.Get()
	*w = diskWrite{commit: c, op: reactor.Op{Kind: reactor.WriteSync, FD: fd, Offset: pos, Vec: w.op.Vec[:0], Handler: w}}
	c.pending++
	return w
}

// OnComplete stops the store on any error. The write was promised to recovery and cannot be taken back,
// and after a failed flush the kernel may have dropped it.
func (w *diskWrite) OnComplete(op *reactor.Op) {
	j := w.commit.journal
	if op.Err != nil {
		if w.log != nil {
			w.path = w.log.key.segmentPath(w.segment.name())
		}
		j.store.fail(&fs.PathError{Op: "write", Path: w.path, Err: op.Err})
		return
	}
	if w.log != nil {
		j.store.files.release(w.segment)
	}
	w.commit.pending--
	j.spareWrites.Put(w)
	j.acknowledge()
}

type gathered uint8

const (
	gatheredAll gathered = iota // or the log is waiting for something, and marks itself dirty again
	gatheredSome
	noRoom
)

// gather adds the logs' new bytes, and reports whether all of them fitted.
func (c *commit) gather(logs *reactor.List[Log], right claim) bool {
	limit := c.journal.ring.room(right)
	for l := logs.Front(); l != nil; l = logs.Front() {
		switch c.gatherLog(l, limit) {
		case gatheredAll:
			l.markClean()
		case gatheredSome:
			logs.PushBack(&l.dirty, l)
		case noRoom:
			return false
		}
	}
	return true
}

// gatherLog adds at most one record, so that a log with much to write does not crowd out the others.
func (c *commit) gatherLog(l *Log, limit int) gathered {
	room := int64(limit - len(c.data) - recordHeaderSize)
	if snapshot := l.checkpoint.restating; snapshot != nil {
		if int64(len(snapshot)) > room {
			return noRoom
		}
		c.addSnapshot(l, snapshot)
		return gatheredSome
	}
	seg, from := l.journalling, l.journalled
	if l.checkpoint.paused || !l.hasUnjournalled() || l.hasNotes() && l.tailEvicted() {
		return gatheredAll
	}
	if l.hasNotes() && l.noting.At(0).at.index == from.index {
		return c.addNote(l, room)
	}
	if room < 0 {
		return noRoom
	}
	if from.pos == seg.appended.pos {
		seg, from = seg.next, seg.next.first.point
	}

	end := seg.appended
	if l.hasNotes() && l.noting.At(0).at.index < end.index {
		end = l.noting.At(0).at
	}
	large := l.worthBypassing(from, end)
	if !large || !c.bypass(l, seg, from, &end, room) {
		if large && (l.upkeep.writingBack || l.upkeep.reserving) {
			return gatheredAll // in the journal it would only call for the next writeback, and so on for good
		}
		walk := cursor{log: l, at: from, end: end}
		walk.take(int(room), false)
		if end = walk.at; end == from && seg == l.journalling {
			if l.tailHeader(from.pos).Size() <= c.journal.store.tuning.maxWrite()-writeHeaderSize-recordHeaderSize {
				return noRoom
			}
			return c.waitForBypass(l, room)
		}
		start := c.beginRecord(end.pos - from.pos)
		c.data = l.copyTail(c.data, from.pos, end.pos)
		c.endRecord(start, recordBatches, l, seg, from, end)
	}
	if !l.hasUnjournalled() {
		return gatheredAll
	}
	return gatheredSome
}

// waitForBypass parks a log whose next batch is too large for any journal write.
func (c *commit) waitForBypass(l *Log, room int64) gathered {
	if room < extentFixedSize+extentEntrySize+reactor.BlockSize || c.pending >= maxExtents {
		return noRoom
	}
	if l.inFlight == 0 {
		l.want(wantWriteback | wantSpace)
	}
	return gatheredAll
}

// beginRecord makes room for a record whose body has at most size bytes, and returns where it starts.
// Small commits stay in a small buffer, so that they never wait for a huge page's first touch.
func (c *commit) beginRecord(size int64) int {
	start := len(c.data)
	if s := c.journal.store; start+recordHeaderSize+int(size) > cap(c.data) {
		small := c.buffer
		c.buffer = s.shard.Memory.Scratch.Get(s.tuning.maxWrite())
		c.data = append(c.buffer.Bytes()[:0], c.data...)
		small.Release()
	}
	c.data = c.data[:start+recordHeaderSize]
	return start
}

func (c *commit) endRecord(start int, kind recordKind, l *Log, seg *segment, from, end point) {
	l.sequence++
	c.appends = true
	header := recordHeader{
		kind: kind, newSegment: seg != l.journalling, key: l.key, sequence: l.sequence, pos: from.pos, index: from.index, trail: l.trail(end),
	}
	l.journalling, l.journalled = seg, end
	c.addEntry(start, &header, commitEntry{log: l, segment: seg, sequence: l.sequence, end: end.pos, extent: kind == recordExtent})
}

func (c *commit) addNote(l *Log, room int64) gathered {
	if int64(len(l.noting.At(0).body)) > room {
		return noRoom
	}
	body := l.noting.Pop().body
	start := c.beginRecord(int64(len(body)))
	c.data, c.appends = append(c.data, body...), true
	l.sequence++
	header := recordHeader{kind: recordNote, key: l.key, sequence: l.sequence, pos: l.journalled.pos, index: l.journalled.index}
	c.addEntry(start, &header, commitEntry{log: l, note: body, sequence: l.sequence})
	return gatheredSome
}

func (c *commit) addSnapshot(l *Log, snapshot []byte) {
	start := c.beginRecord(int64(len(snapshot)))
	c.data = append(c.data, snapshot...)
	l.checkpoint.restating = nil
	header := recordHeader{kind: recordSnapshot, key: l.key, sequence: l.appliedSequence, index: l.revision}
	c.addEntry(start, &header, commitEntry{log: l})
}

func (c *commit) addEntry(start int, header *recordHeader, entry commitEntry) {
	header.put(c.data[start:], c.header.recordSeed())
	c.entries = append(c.entries, entry)
	entry.log.inFlight++
	c.journal.store.checkpoints.pin(entry.log, c.header.at)
}

// bypass sends the whole blocks of a large append straight to the segment, so that they are written once.
// It moves end back to the last batch that it took, and reports false if it took none.
func (c *commit) bypass(l *Log, seg *segment, from point, end *point, room int64) bool {
	s := c.journal.store
	if c.pending >= maxExtents || !l.readyForBypass(seg) {
		return false
	}

	last, writable := from, min(seg.reserved, l.tailReach(l.written))
	size := int64(extentFixedSize)
	for last.pos < end.pos && last.pos-from.pos < maxExtentBytes {
		header := l.tailHeader(last.pos)
		next, entry := last.after(header), int64(extentEntrySize-record.HeaderSize+header.SummarySize())
		if size+entry+reactor.BlockSize > room || reactor.AlignDown(next.pos) > writable {
			break
		}
		last, size = next, size+entry
	}
	blocksEnd := reactor.AlignDown(last.pos)
	if blocksEnd <= from.pos {
		return false
	}
	write := c.newWrite(seg.fd, seg.filePos(l.written))
	write.op.Vec, _ = l.appendTailPieces(write.op.Vec, l.written, blocksEnd)
	write.log, write.segment = l, seg
	s.files.use(seg)
	s.shard.Submit(&write.op)
	s.stats.Extents++
	c.bytes += int(blocksEnd - l.written)

	start := c.beginRecord(size + last.pos - blocksEnd)
	c.data = l.appendExtent(c.data, seg, from, last)
	c.endRecord(start, recordExtent, l, seg, from, last)
	l.written, *end = blocksEnd, last
	return true
}

// worthBypassing reports whether the batches between two points are large, or begin with one that no journal write can hold.
func (l *Log) worthBypassing(from, end point) bool {
	t, size := &l.store.tuning, end.pos-from.pos
	most := t.maxWrite() - writeHeaderSize - recordHeaderSize
	return !l.options.Essential && (size-int64(end.index-from.index)*extentEntrySize >= int64(min(t.BypassBytes, t.maxWrite()/2)) ||
		size > int64(most) && l.tailHeader(from.pos).Size() > most)
}

// readyForBypass reports whether all of the log before seg is durable, and nothing else is writing to seg.
// It has the file opened, and space reserved, ahead of need.
func (l *Log) readyForBypass(seg *segment) bool {
	if seg != l.applying {
		return false
	}
	if !seg.open || seg.reserved < min(seg.appended.pos+l.reserveStep(seg)/2, l.reserveLimit(seg)) {
		l.want(wantSpace)
	}
	return seg.open && !l.upkeep.writingBack && l.durable >= seg.first.pos
}

func (l *Log) appendExtent(dst []byte, seg *segment, from, end point) []byte {
	var lead uint32
	for pos := l.written; pos < from.pos; {
		piece := l.tailPiece(pos, from.pos)
		lead = record.Checksum(lead, piece)
		pos += int64(len(piece))
	}
	for _, field := range [...]int64{seg.first.offset, seg.first.pos, l.written} {
		dst = kbin.AppendInt64(dst, field)
	}
	dst = kbin.AppendInt32(kbin.AppendUint32(dst, lead), int32(end.index-from.index))
	for from.pos < end.pos {
		header := l.tailSummary(from.pos)
		dst = kbin.AppendBytes(dst, header)
		from = from.after(header)
	}
	return l.copyTail(dst, reactor.AlignDown(end.pos), end.pos)
}

// finish applies a record that is durable.
func (e *commitEntry) finish() {
	l := e.log
	l.inFlight--
	switch {
	case e.note != nil:
		l.appliedSequence = e.sequence
		if err := l.takeNote(e.note); err != nil {
			l.store.fail(err)
		}
		l.machine.Advanced()
	case e.segment == nil:
		l.checkpoint.restated = true
	default:
		l.applyThrough(e.segment, e.end)
		l.appliedSequence = e.sequence
		if e.extent {
			l.durable = reactor.AlignDown(e.end)
			l.cacheTail()
		}
		l.machine.Advanced()
		l.planUpkeep()
	}
	if l.upkeep.flow != nil {
		l.upkeep.flow.Wake()
	}
	l.resumeJournalling()
	l.wakeWatchers()
}

// resumeJournalling puts a log that was waiting for something back in line.
func (l *Log) resumeJournalling() {
	if l.hasUnjournalled() && !l.deleted() {
		l.store.journal.markDirty(l)
	}
}

func (l *Log) hasUnjournalled() bool {
	return l.journalling.next != nil || l.journalled.pos < l.journalling.appended.pos || l.hasNotes()
}
