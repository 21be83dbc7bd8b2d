package storage

import (
	"pandad/reactor"
	"pandad/storage/record"
)

// cleanupWindow is what compaction reads or writes at a time. A commit may have to wait for that on the device.
const cleanupWindow = 256 << 10

// awaitWalk lends visit each batch of a settled segment, past the caches. It checks each batch before that,
// and the offsets of all at the end.
func (l *Log) awaitWalk(f *reactor.Flow, seg *segment, visit func(record.Batch) error) error {
	at, window := seg.first, int64(cleanupWindow)
	damage := func(reason string) error {
		return &Damage{File: l.key.segmentPath(seg.name()), Position: seg.filePos(at.pos), Reason: reason}
	}
	walkWindow := func() error {
		start := reactor.AlignDown(at.pos)
		wanted := min(window, seg.applied.pos-start)
		buffer := l.store.shard.Memory.Scratch.Get(int(window))
		defer buffer.Release()
		data, err := l.awaitReadSegment(f, seg, buffer.Bytes()[:reactor.AlignUp(wanted)], start)
		if err != nil {
			return err
		} else if int64(len(data)) < wanted {
			return damage("it is cut short")
		}
		for data = data[at.pos-start : wanted]; len(data) >= record.HeaderSize; {
			size := record.Batch(data).Size()
			if size > len(data) && at.pos+int64(size) <= seg.applied.pos {
				window = max(cleanupWindow, reactor.AlignUp(int64(size))+2*reactor.BlockSize)
				return nil
			}
			batch, ok := record.Next(data)
			if !ok || !batch.Intact() || !at.admits(batch) {
				return damage("a batch's checksum or offset is wrong")
			}
			if err := visit(batch); err != nil {
				return err
			}
			at, data = at.after(batch), data[size:]
		}
		return nil
	}
	for at.pos+record.HeaderSize <= seg.applied.pos {
		if err := walkWindow(); err != nil {
			return err
		}
	}
	if at != seg.applied {
		return damage("a batch header before this position does not match its checksum")
	}
	return nil
}

// segmentWriter packs batches into new, settled segments that span the same offsets as those that they replace.
type segmentWriter struct {
	log        *Log
	flow       *reactor.Flow
	generation uint32
	buffer     *reactor.Buffer
	buffered   int
	// segments are not the log's yet. The last is being written.
	segments []*segment
	written  int64
	// emptied is the last batch, if it has no records. Only at the very end is such a batch written: a reader gets
	// past a gap through the batch that follows it.
	emptied record.Batch
	source  *segment
}

func (l *Log) newSegmentWriter(f *reactor.Flow) segmentWriter {
	return segmentWriter{log: l, flow: f, generation: l.newestGeneration() + 1, buffer: l.store.shard.Memory.Scratch.Get(cleanupWindow)}
}

// begin starts at the first offset of seg.
func (w *segmentWriter) begin(seg *segment) {
	w.written = 0
	w.startSegment(seg.first.point)
}

func (w *segmentWriter) startSegment(at point) {
	at.pos = compactedPos
	seg := newSegment(at, w.log.store.tuning.IndexInterval)
	seg.generation = w.generation
	w.segments = append(w.segments, seg)
}

func (w *segmentWriter) last() *segment { return w.segments[len(w.segments)-1] }

// awaitAdd copies a batch that comes from the segment source.
func (w *segmentWriter) awaitAdd(batch record.Batch, source *segment) error {
	if w.source, w.emptied = source, w.emptied[:0]; batch.RecordCount() == 0 {
		w.emptied = append(w.emptied, batch...)
		return nil
	}
	return w.awaitCopy(batch)
}

func (w *segmentWriter) awaitCopy(batch record.Batch) error {
	if size := w.last().size(); size > 0 && size+int64(len(batch)) > w.log.options.SegmentBytes {
		if err := w.awaitSettle(); err != nil {
			return err
		}
		w.startSegment(w.last().applied.point)
	}
	seg := w.last()
	for rest := batch; len(rest) > 0; {
		copied := copy(w.buffer.Bytes()[w.buffered:cleanupWindow], rest)
		if w.buffered, rest = w.buffered+copied, rest[copied:]; w.buffered == cleanupWindow {
			if err := w.awaitFlush(seg.size() + int64(len(batch)-len(rest))); err != nil {
				return err
			}
		}
	}
	if seg.apply(batch, w.source.touchedAt); seg.size() == int64(len(batch)) {
		seg.bornAt = w.source.bornAt
	}
	w.written += int64(len(batch))
	return nil
}

// awaitFlush writes the buffer, which ends at the file position end. Each write is flushed, or else the device would
// make some commit's flush wait for many.
func (w *segmentWriter) awaitFlush(end int64) error {
	padded := w.buffer.Bytes()[:reactor.AlignUp(w.buffered)]
	clear(padded[w.buffered:])
	write := reactor.Op{Kind: reactor.WriteSync, Vec: [][]byte{padded}, Offset: end - int64(w.buffered)}
	w.buffered = 0
	space := &w.log.store.space
	if space.credit -= int64(len(padded)); space.credit < space.granted/2 {
		space.check()
	}
	return w.log.awaitSegmentOp(w.flow, "write", w.last(), write)
}

func (w *segmentWriter) awaitSettle() error {
	seg := w.last()
	if seg.appended = seg.applied.point; w.buffered > 0 {
		if err := w.awaitFlush(seg.size()); err != nil {
			return err
		}
	}
	return w.log.awaitSettle(w.flow, seg)
}

// awaitEnd returns the segments since begin, which are durable.
func (w *segmentWriter) awaitEnd() (segments []*segment, err error) {
	if len(w.emptied) > 0 {
		err = w.awaitCopy(w.emptied)
	}
	if err == nil {
		err = w.awaitSettle()
	}
	if err == nil {
		for _, seg := range w.segments {
			w.log.store.forgetSegment(seg) // so that none stays open if the log never gets it
		}
		segments, w.segments = w.segments, nil
	}
	return segments, err
}

// close leaves unfinished segments as litter.
func (w *segmentWriter) close() {
	w.buffer.Release()
	w.abandon()
}

func (w *segmentWriter) abandon() {
	for _, seg := range w.segments {
		w.log.store.forgetSegment(seg)
		w.log.cleanup.littered = true
	}
}
