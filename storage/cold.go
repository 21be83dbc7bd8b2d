package storage

import (
	"slices"
	"time"

	"pandad/reactor"
	"pandad/storage/record"
)

// maxColdRead bounds one read from a segment, unless a single span is larger.
const maxColdRead = 1 << 20

type readKind uint8

const (
	readNothing  readKind = iota
	readLoad              // the checkpoint
	readIndex             // the index of the segment that holds offset
	readExpected          // nothing yet: another shard still has the log
	readSpans             // about size bytes of spans, from the one that holds offset
)

// readState is a log's one read from disk at a time, and what readers have left behind.
type readState struct {
	kind    readKind
	offset  int64
	size    int
	waiters reactor.Queue[reactor.Task]
	// afterwards runs when the read has ended, before another can begin.
	afterwards func()

	cold []*chunk
	// followedUntil is how long the log counts as having a reader at its tail.
	followedUntil time.Duration
	// hints are the points where the latest reads ended.
	hints    [4]point
	nextHint uint8
}

func (r *readState) remember(p point) {
	if !slices.Contains(r.hints[:], p) {
		r.hints[int(r.nextHint)%len(r.hints)] = p
		r.nextHint++
	}
}

// forgetReads drops what earlier reads have left behind.
func (l *Log) forgetReads() {
	for len(l.reading.cold) > 0 {
		l.store.cache.dropCold(l.reading.cold[0])
	}
	clear(l.reading.hints[:])
}

// awaitBetweenReads runs change while no read is using a segment.
func (l *Log) awaitBetweenReads(f *reactor.Flow, change func()) {
	if l.reading.kind == readNothing {
		change()
		return
	}
	l.reading.afterwards = change
	l.awaitUntil(f, func() bool { return l.reading.afterwards == nil })
}

// startRead returns ErrPending. If another read is under way, the caller asks again after that one.
func (l *Log) startRead(kind readKind, retry reactor.Task) error {
	if kind != readLoad && l.Damaged() {
		return l.replica.damage
	}
	if retry != nil {
		l.reading.waiters.Push(retry)
	}
	if l.reading.kind == readNothing {
		l.reading.kind = kind
		l.store.reads.Add((*readJob)(l))
	}
	return ErrPending
}

func (l *Log) startIndexRead(seg *segment, retry reactor.Task) error {
	if l.reading.kind == readNothing {
		l.reading.offset = seg.first.offset
	}
	return l.startRead(readIndex, retry)
}

func (l *Log) startColdRead(offset int64, wanted int, retry reactor.Task) error {
	if l.reading.kind == readNothing {
		l.reading.offset = offset
		l.reading.size = min(2*min(wanted, maxColdRead), maxColdRead, l.store.shard.Memory.Cold.Limit()/8)
	}
	return l.startRead(readSpans, retry)
}

// readAhead starts reading from offset, for a reader that is in the cold chunk before it.
func (l *Log) readAhead(offset int64, wanted int) {
	if l.reading.kind != readNothing || offset >= l.EndOffset() || l.coldChunkOf(offset) != nil {
		return
	}
	if l.nearest(l.segmentOf(offset), offset).pos < l.tailStart() {
		_ = l.startColdRead(offset, wanted, nil)
	}
}

func (l *Log) coldChunkOf(offset int64) *chunk {
	for _, c := range slices.Backward(l.reading.cold) {
		if c.from.offset <= offset && offset < c.to.offset {
			return c
		}
	}
	return nil
}

type readJob Log

func (job *readJob) Work(f *reactor.Flow) {
	l := (*Log)(job)
	if l.err == nil {
		if err := l.awaitReadKind(f); err != nil {
			l.segmentDamaged(asDamage(err, l.key.checkpointPath(), 0))
		}
	}
	loaded := l.reading.kind == readLoad
	l.reading.kind = readNothing
	if change := l.reading.afterwards; change != nil {
		l.reading.afterwards = nil
		change()
	}
	// The waiters run at once, so that nothing can evict what was read before the first of them has it.
	for range l.reading.waiters.Len() {
		l.reading.waiters.Pop().Run()
	}
	if l.err == nil && l.hasNotes() {
		l.readyNotes()
	}
	if l.err == nil && loaded {
		l.restOrPin()
		l.planCleanup()
	} else if l.err == nil {
		l.cacheTail()
	}
	l.wakeWatchers()
}

func (l *Log) awaitReadKind(f *reactor.Flow) error {
	switch l.reading.kind {
	case readLoad:
		return l.awaitLoad(f)
	case readIndex:
		return l.awaitLoadIndex(f, l.segmentOf(l.reading.offset))
	default:
		return l.awaitSpans(f, l.reading.offset, l.reading.size)
	}
}

// awaitSpans reads whole spans into a cold chunk, verifying every byte before anybody can see it.
func (l *Log) awaitSpans(f *reactor.Flow, offset int64, size int) error {
	seg := l.segmentOf(offset)
	from, to, err := l.awaitSpanBounds(f, seg, offset, size)
	if err != nil || from.pos >= l.tailStart() {
		return err
	}
	start := reactor.AlignDown(from.pos)
	buffer := l.store.cache.coldBuffer(int(reactor.AlignUp(to.pos) - start))
	// The last span may reach into the tail, which the file need not have yet.
	onDisk := min(reactor.AlignUp(to.pos), l.tailStart()) - start
	if start+onDisk < to.pos {
		l.copyTail(buffer.Bytes()[:onDisk], start+onDisk, to.pos)
	}
	read, err := l.awaitReadSegment(f, seg, buffer.Bytes()[:onDisk], start)
	if err == nil {
		clear(buffer.Bytes()[len(read):onDisk])
		if at, reason := verifySpans(f, buffer.Bytes()[from.pos-start:to.pos-start], from, to); reason != "" {
			err = &Damage{File: l.key.segmentPath(seg.name()), Position: seg.filePos(at), Reason: reason}
		}
	}
	if err != nil {
		buffer.Release()
		return err
	}
	c := l.store.cache.spares.Get()
	*c = chunk{log: l, buffer: buffer, pos: start, size: int(to.pos - start), from: from.point, to: to.point, missed: l.reading.waiters.Len() > 0}
	l.reading.cold = append(l.reading.cold, c)
	l.store.cache.touchCold(c, false)
	return nil
}

// awaitSpanBounds chooses the spans to read, having loaded the index and the tail if they are needed.
func (l *Log) awaitSpanBounds(f *reactor.Flow, seg *segment, offset int64, size int) (from, to mark, err error) {
	for err == nil {
		number, ok := seg.index.span(func(m mark) bool { return m.offset > offset })
		if !ok {
			err = l.awaitLoadIndex(f, seg)
			continue
		}
		if seg.index.loaded != nil {
			l.store.cache.touchIndex(&seg.index)
		}
		from, to = seg.markAt(number), seg.markAt(number+1)
		for number += 2; to != seg.applied && seg.markAt(number).pos-from.pos <= int64(size); number++ {
			to = seg.markAt(number)
		}
		if to.pos <= l.durable || !l.tailEvicted() {
			break
		}
		err = l.awaitLoad(f)
	}
	return from, to, err
}

// awaitReadSegment reads from the log position pos.
func (l *Log) awaitReadSegment(f *reactor.Flow, seg *segment, buf []byte, pos int64) ([]byte, error) {
	files := &l.store.files
	err := files.awaitUse(f, l.key, seg, reactor.Open)
	if err == nil {
		op := f.Await(reactor.Op{Kind: reactor.Read, FD: seg.fd, Buf: buf, Offset: seg.filePos(pos)})
		files.release(seg)
		if err = op.Err; err == nil {
			return buf[:op.N], nil
		}
	}
	return nil, asDamage(err, l.key.segmentPath(seg.name()), seg.filePos(pos))
}

// verifySpans checks that data is the batches between two marks. If it is not, it returns where and why.
func verifySpans(f *reactor.Flow, data []byte, from, to mark) (pos int64, reason string) {
	const bytesPerLook = 128 << 10 // at the clock
	at, looked := from, from.pos
	for len(data) > 0 {
		batch, ok := record.Next(data)
		if !ok || !batch.Intact() || !at.admits(batch) {
			return at.pos, "a batch's checksum or offset is wrong"
		}
		at, data = at.after(batch), data[len(batch):]
		if at.pos-looked >= bytesPerLook {
			looked = at.pos
			f.AwaitTurn()
		}
	}
	if at != to {
		return from.pos, "a batch header at or after this position does not match its checksum"
	}
	return 0, ""
}
