package load

import (
	"iter"
	"slices"
	"time"

	"pandad/storage/record"
)

// readBackConnections share each broker's partitions when the topic is read
// back, so that the broker reads while the generator checks.
const readBackConnections = 4

// reader is one consumer's connection for some partitions of one broker. It
// keeps one fetch waiting there.
type reader struct {
	*socket
	engine     *engine
	checker    *checker
	partitions []int32
	offsets    []int64 // the next to fetch, by partition; shared by the consumer's readers
	request    []byte
	parts      []fetched
}

// connectConsumer adds a reading of the whole topic, over so many connections
// to each leader. It fetches nothing yet.
func (e *engine) connectConsumer(connections int) error {
	c, offsets := newChecker(e.ledger), slices.Clone(e.ledger.starts)
	e.checkers = append(e.checkers, c)
	for _, leader := range e.topic.leaders {
		count := len(leader.partitions)
		shares := min(connections, count)
		for i := range shares {
			r := &reader{engine: e, checker: c, offsets: offsets, partitions: leader.partitions[i*count/shares : (i+1)*count/shares]}
			const framingBytes = 64 << 10
			var err error
			if r.socket, err = e.connect(leader.addr, r, min(len(r.partitions)*fetchPartitionBytes, fetchReplyBytes)+framingBytes); err != nil {
				return err
			}
			e.readers = append(e.readers, r)
		}
	}
	return nil
}

func (e *engine) startReaders() error {
	for _, r := range e.readers {
		if r.requests == 0 {
			r.heard = e.now()
			if err := r.fetch(); err != nil {
				return r.blame(err)
			}
		}
	}
	return nil
}

func (r *reader) fetch() error {
	r.request = appendFetch(r.request[:0], int32(r.requests), r.engine.topic.name, r.partitions, r.offsets, r.engine.scenario.Transactional())
	r.requests++
	r.queue(r.request)
	return r.flush()
}

// onReply sends the next fetch before it checks this one's records, as
// ordinary consumers fetch ahead of the application.
func (r *reader) onReply(body []byte, now time.Duration) (err error) {
	if r.parts, err = parseFetchReply(r.parts[:0], body, len(r.offsets)); err != nil {
		return err
	}
	for _, part := range r.parts {
		for batch := range wholeBatches(part.records) {
			r.offsets[part.partition] += recordCount(batch)
		}
	}
	if err := r.fetch(); err != nil {
		return err
	}
	r.engine.meter.consumed.addFrame(len(body))
	for _, part := range r.parts {
		if err := r.check(part, now); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) check(part fetched, now time.Duration) error {
	checked := 0
	for batch := range wholeBatches(part.records) {
		if err := r.checkBatch(part, batch, now); err != nil {
			return err
		}
		r.heard, checked = now, checked+len(batch)
	}
	// A reply may end in a batch that its limit cut short, but not in a whole one that does not parse.
	if rest := record.Batch(part.records[checked:]); len(rest) >= record.HeaderSize && rest.Size() <= len(rest) {
		return violation(part.partition, "the batch at offset %d is corrupt: its header is damaged", r.checker.offsets[part.partition])
	}
	return nil
}

func (r *reader) checkBatch(part fetched, batch record.Batch, now time.Duration) error {
	e := r.engine
	if e.auditor != nil {
		if err := r.checker.advance(part.partition, batch); err != nil {
			return err
		}
		return e.auditor.check(part, batch, now)
	}
	from, earlier, err := r.checker.check(part.partition, batch)
	if err != nil {
		return err
	}
	var due time.Duration
	if from.writer != nil && e.scenario.Consumers > 0 {
		due = from.writer.dueTime(part.partition, earlier, batch)
	}
	e.meter.received(due, now, batch)
	return nil
}

func (r *reader) onDrained() error { return nil }

// behind returns a partition in which the reader has not reached the end.
func (r *reader) behind() (partition int32, found bool) {
	for _, partition := range r.partitions {
		if r.offsets[partition] < r.engine.ledger.ends[partition] {
			return partition, true
		}
	}
	return 0, false
}

func wholeBatches(records []byte) iter.Seq[record.Batch] {
	return func(yield func(record.Batch) bool) {
		for {
			batch, ok := record.Next(records)
			if !ok || !yield(batch) {
				return
			}
			records = records[len(batch):]
		}
	}
}
