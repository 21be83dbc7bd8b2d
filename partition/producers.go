package partition

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/storage/record"
)

const (
	// windowSize is how many batches of a producer are recognised when sent again: the most that it has in flight.
	windowSize = 5
	// maxProducers bounds one partition's producers. Beyond it, the one that has been silent longest is forgotten.
	maxProducers = 100_000
	// retryMillis is how long clients retry a batch by default. A producer that has written since is never pushed out by a new one.
	retryMillis = 2 * 60 * 1000
	// producerBytes is roughly the heap that one takes.
	producerBytes = 256
)

type sentBatch struct {
	firstSequence, lastSequence int32
	baseOffset, timestamp       int64
}

// window is a producer's latest batches in one epoch, oldest first.
type window struct {
	epoch   int16
	count   int
	batches [windowSize]sentBatch
	// next is the sequence that must come next.
	next int32
	// known says that the log has had a batch or a marker of the producer.
	known bool
	standing
}

func (w *window) add(epoch int16, sent sentBatch) {
	if epoch != w.epoch {
		w.epoch, w.count = epoch, 0
	}
	if w.count == windowSize {
		w.count = copy(w.batches[:], w.batches[1:])
	}
	w.batches[w.count] = sent
	w.count++
	w.next = (sent.lastSequence + 1) & math.MaxInt32
}

func (w *window) addBatch(batch record.Batch) {
	if m, ok := batch.Marker(); ok {
		w.addMarker(&m)
	} else {
		w.add(batch.ProducerEpoch(), sentBatch{batch.BaseSequence(), batch.LastSequence(), batch.BaseOffset(), batch.MaxTimestamp()})
		if batch.Transactional() && !w.open {
			w.open, w.first = true, batch.BaseOffset()
		}
	}
	w.known = true
}

// producer is an idempotent producer, as one partition knows it. A nil producer is an unknown one.
type producer struct {
	id      int64
	applied window
	// reserved is applied plus the batches in flight, the last of which has reservedIndex. Only a leader has it.
	reserved      *window
	reservedIndex uint64
	// seenAt is by the broker's clock, so that old record times cannot shorten deduplication.
	seenAt int64
	// stray is one more than the first offset of an open transaction that its coordinator did not know of.
	stray                    int64
	table                    *producers
	link, hostLink, openLink reactor.Link[producer]
}

// busy reports whether the producer must not be forgotten.
func (p *producer) busy() bool { return p.reserved != nil || p.applied.open }

func (p *producer) forget() {
	p.table.bySilence.Remove(&p.link)
	p.table.host.producers.Remove(&p.hostLink)
	p.table.open.Remove(&p.openLink)
	delete(p.table.byID, p.id)
}

func (p *producer) latest() *window {
	if p.reserved != nil {
		return p.reserved
	}
	return &p.applied
}

func (p *producer) duplicateOf(batch record.Batch) *sentBatch {
	if p == nil || p.latest().epoch != batch.ProducerEpoch() || p.latest().next == batch.BaseSequence() {
		return nil
	}
	w := p.latest()
	for i := range w.batches[:w.count] {
		if sent := &w.batches[i]; sent.firstSequence == batch.BaseSequence() && sent.lastSequence == batch.LastSequence() {
			return sent
		}
	}
	return nil
}

// check refuses a batch that does not follow the producer's last. As in Kafka, an unknown producer may start anywhere.
func (p *producer) check(batch record.Batch, sequenced bool) (*kerr.Error, string) {
	if p == nil {
		return nil, ""
	}
	w, epoch := p.latest(), batch.ProducerEpoch()
	expected := w.next
	if epoch > w.epoch {
		expected = 0
	}
	switch {
	case epoch < w.epoch:
		return kerr.InvalidProducerEpoch, fmt.Sprintf("producer %d has epoch %d, but %d was seen", p.id, epoch, w.epoch)
	case batch.BaseSequence() != expected && sequenced:
		return kerr.OutOfOrderSequenceNumber, fmt.Sprintf("producer %d sent sequence %d, but %d comes next", p.id, batch.BaseSequence(), expected)
	case w.open && !batch.Transactional():
		return kerr.InvalidTxnState, fmt.Sprintf("producer %d has an open transaction, and the batch is not part of it", p.id)
	}
	return nil, ""
}

// producers is a partition's table of them.
type producers struct {
	host *Host
	byID map[int64]*producer
	// bySilence starts with the producer that was seen longest ago.
	bySilence reactor.List[producer]
	// open has those with an open transaction, the oldest first.
	open reactor.List[producer]
	// flying has the producer of each batch in flight, in order, which spares apply a look-up.
	flying reactor.Queue[*producer]
}

func (t *producers) find(id int64) *producer {
	if t.crowded() {
		t.forgetSilent()
	}
	p := t.byID[id]
	if p == nil {
		t.forgetSilent() // only a new producer adds to the table
	} else if !p.busy() && p.seenAt <= t.expiredAt() {
		p.forget()
		return nil
	}
	return p
}

func (t *producers) crowded() bool {
	return t.bySilence.Len() > maxProducers/2 || t.host.producers.Len() > t.host.producerLimit/2
}

func (t *producers) expiredAt() int64 {
	return t.host.shard.WallMillis() - t.host.producerExpiry.Milliseconds()
}

func (t *producers) forgetSilent() {
	expired := t.expiredAt()
	for p := t.bySilence.Front(); p != nil && !p.busy(); p = t.bySilence.Front() {
		if p.seenAt > expired && t.bySilence.Len() <= maxProducers {
			break
		}
		p.forget()
	}
	all := &t.host.producers
	for excess := all.Len() - t.host.producerLimit; excess > 0; excess-- {
		if p := all.Front(); !p.busy() {
			p.forget()
		} else {
			all.PushBack(&p.hostLink, p)
		}
	}
}

// check is that of the producer, and also refuses a new one for which there is no room.
func (t *producers) check(p *producer, batch record.Batch, sequenced bool) (*kerr.Error, string) {
	mayRetry := func(list *reactor.List[producer], limit int) bool {
		return list.Len() >= limit && t.host.shard.WallMillis()-list.Front().seenAt < retryMillis
	}
	switch {
	case p != nil:
	case mayRetry(&t.bySilence, maxProducers):
		return kerr.PolicyViolation, fmt.Sprintf("the partition has reached its limit of %d active idempotent producers", maxProducers)
	case mayRetry(&t.host.producers, t.host.producerLimit):
		return kerr.PolicyViolation, fmt.Sprintf("the partitions of this core have reached their limit of %d active idempotent producers; raise --memory", t.host.producerLimit)
	}
	return p.check(batch, sequenced)
}

// touch returns p, or a new producer if p is nil, as the one seen last.
func (t *producers) touch(p *producer, id, now int64) *producer {
	if p == nil {
		if t.byID == nil {
			t.byID = map[int64]*producer{}
		}
		p = &producer{id: id, table: t}
		t.byID[id] = p
	}
	// Far from the bounds the order is kept only to the second: a move touches four other producers.
	if !p.link.Linked() || now/1000 != p.seenAt/1000 || t.crowded() {
		t.bySilence.PushBack(&p.link, p)
		t.host.producers.PushBack(&p.hostLink, p)
	}
	p.seenAt = now
	return p
}

// expect notes that a batch was refused and will be sent again.
// An unknown producer could otherwise start with the batch behind it.
func (t *producers) expect(p *producer, batch record.Batch) {
	if p == nil {
		p = t.touch(nil, batch.ProducerID(), t.host.shard.WallMillis())
		p.applied = window{epoch: batch.ProducerEpoch(), next: batch.BaseSequence()}
	}
}

func (t *producers) reserve(p *producer, index uint64, batch record.Batch) {
	p = t.touch(p, batch.ProducerID(), t.host.shard.WallMillis())
	if p.reserved == nil {
		p.reserved = t.host.windows.Get()
		*p.reserved = p.applied
	}
	p.reserved.addBatch(batch)
	p.reservedIndex = index
	t.flying.Push(p)
}

func (t *producers) apply(index uint64, batch record.Batch) *producer {
	var p *producer
	if t.flying.Len() > 0 && t.flying.At(0).id == batch.ProducerID() {
		p = t.flying.Pop()
	} else {
		p = t.touch(t.byID[batch.ProducerID()], batch.ProducerID(), t.host.shard.WallMillis())
	}
	p.applied.addBatch(batch)
	if p.reserved != nil && p.reservedIndex == index {
		t.host.windows.Put(p.reserved)
		p.reserved = nil
	}
	return p
}

// dropReserved forgets the batches in flight, whose fate another leader decides.
func (t *producers) dropReserved() {
	for t.flying.Len() > 0 {
		p := t.flying.Pop()
		if p.reserved != nil && !p.applied.known && p.reserved.count > 0 { // its first batch must still come first
			p.applied = window{epoch: p.reserved.epoch, next: p.reserved.batches[0].firstSequence}
		}
		if p.reserved != nil {
			t.host.windows.Put(p.reserved)
			p.reserved = nil
		}
	}
}

func (t *producers) forgetAll() {
	for p := t.bySilence.Front(); p != nil; p = t.bySilence.Front() {
		p.forget()
	}
}

// appendTo encodes the applied state, longest silent first.
//
//	| count: 4 | count times: id 8, seen at 8, epoch 2, batches 1, each: first 4, last 4, base offset 8, time 8 |
func (t *producers) appendTo(dst []byte) []byte {
	t.forgetSilent()
	countAt, count := len(dst), int32(0)
	dst = kbin.AppendInt32(dst, 0)
	for p := t.bySilence.Front(); p != nil; p = p.link.Next() {
		w := &p.applied
		if w.count == 0 {
			continue
		}
		count++
		dst = kbin.AppendInt64(kbin.AppendInt64(dst, p.id), p.seenAt)
		dst = kbin.AppendInt8(kbin.AppendInt16(dst, w.epoch), int8(w.count))
		for _, sent := range w.batches[:w.count] {
			dst = kbin.AppendInt32(kbin.AppendInt32(dst, sent.firstSequence), sent.lastSequence)
			dst = kbin.AppendInt64(kbin.AppendInt64(dst, sent.baseOffset), sent.timestamp)
		}
	}
	kbin.AppendInt32(dst[:countAt], count)
	return t.appendStandings(dst)
}

func (t *producers) readFrom(r *kbin.Reader) bool {
	for count := r.Int32(); count > 0 && r.Ok(); count-- {
		id, seenAt, epoch, batches := r.Int64(), r.Int64(), r.Int16(), r.Int8()
		if t.byID[id] != nil || batches < 1 || batches > windowSize {
			return false
		}
		p := t.restore(id, seenAt)
		for range batches {
			p.applied.add(epoch, sentBatch{r.Int32(), r.Int32(), r.Int64(), r.Int64()})
		}
	}
	t.readStandings(r)
	t.forgetSilent()
	return true
}

func (t *producers) restore(id, seenAt int64) *producer {
	p := t.touch(nil, id, seenAt)
	p.applied.known = true
	// Loading an idle partition must not push out the producers of others.
	if seenAt <= t.host.shard.WallMillis()-retryMillis {
		t.host.producers.PushFront(&p.hostLink, p)
	}
	return p
}
