package storage

import (
	"pandad/reactor"
	"pandad/storage/record"
)

// search is a walk over the batches that reach a time.
type search struct {
	log       *Log
	timestamp *int64
	visit     func(record.Batch) bool
	offset    int64
	done      bool
}

// AwaitSearch lends visit, in order from StartOffset, each applied batch whose greatest timestamp is at least
// *timestamp, until it reports true. visit may raise the timestamp.
func (l *Log) AwaitSearch(f *reactor.Flow, timestamp *int64, visit func(record.Batch) (done bool)) (err error) {
	s := search{log: l, timestamp: timestamp, visit: visit}
	for err == nil && !s.done {
		err = AwaitReady(f, s.step)
		f.AwaitTurn()
	}
	return err
}

// step passes over the segments that cannot match, and then over one span of the index.
func (s *search) step(retry reactor.Task) error {
	l := s.log
	if err := l.Open(retry); err != nil {
		return err
	}
	s.offset = max(s.offset, l.StartOffset())
	seg := l.segmentOf(s.offset)
	for seg != l.applying && seg.applied.maxTime < *s.timestamp {
		seg = seg.next
	}
	if s.done = seg.applied.maxTime < *s.timestamp || max(s.offset, seg.first.offset) >= l.EndOffset(); s.done {
		return nil
	}
	// A mark's time covers trimmed records too, so the walk may have to go on for more than one span.
	number, ok := seg.index.span(func(m mark) bool { return m.maxTime >= *s.timestamp && m.offset > s.offset })
	if !ok {
		return l.startIndexRead(seg, retry)
	}
	s.offset = max(s.offset, seg.markAt(number).offset)
	if s.done = s.offset >= l.EndOffset(); s.done {
		return nil
	}
	c, ok := l.seek(s.offset)
	if !ok {
		return l.startColdRead(s.offset, 0, retry)
	}
	for end := min(c.end.pos, seg.markAt(number+1).pos); c.at.pos < end && c.at.offset < l.EndOffset() && !s.done; {
		header := c.header()
		next := c.at.after(header)
		s.done = header.MaxTimestamp() >= *s.timestamp && s.visit(c.bytes(header.Size()))
		c.at = next
	}
	s.offset = c.at.offset
	return nil
}
