package load

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/storage/record"
)

// auditor follows a read_committed consumer. It checks that what an ordinary one would hand to its
// application is exactly what was committed, and times each transaction until all of it is visible.
type auditor struct {
	meter     *meter
	producers map[int64]*transactor // by every id that they have had
	// seen counts batches, by transactor and by the partition's place among its own.
	seen [][]int64
	// aborts has the offset of each producer's last abort marker in the fetched records at hand.
	aborts map[int64]int64
}

func newAuditor(m *meter) *auditor {
	return &auditor{meter: m, producers: map[int64]*transactor{}, aborts: map[int64]int64{}}
}

func (a *auditor) add(t *transactor) {
	a.producers[t.id], a.seen = t, append(a.seen, make([]int64, len(t.partitions)))
}

// check takes the next batch of a partition's fetched records.
func (a *auditor) check(part fetched, batch record.Batch, now time.Duration) error {
	offset := batch.BaseOffset()
	if offset == record.Batch(part.records).BaseOffset() {
		clear(a.aborts)
	}
	if batch.Control() {
		if abortsTransaction(batch) {
			a.aborts[batch.ProducerID()] = offset
		}
		return nil
	}
	t := a.producers[batch.ProducerID()]
	if t == nil || t.place(part.partition) < 0 || !batch.Transactional() {
		return violation(part.partition, "the batch at offset %d, from producer id %d, is of no transaction of this run", offset, batch.ProducerID())
	}
	s, seen := &a.meter.result.Scenario, &a.seen[t.number][t.place(part.partition)]
	produces := int64(s.ProducesPerTransaction)
	index, sequence := *seen/produces-t.read, sequenceAfter(*seen%produces*int64(s.RecordsPerBatch))
	if index >= int64(len(t.unread)) {
		return violation(part.partition, "records are duplicated: offset %d is beyond all that producer %d wrote", offset, t.number)
	}
	owner := &t.unread[index]
	switch dropped := a.dropped(part.aborted, batch); {
	case owner.identity != identity{batch.ProducerID(), batch.ProducerEpoch()} || batch.BaseSequence() != sequence:
		return violation(part.partition, "records are lost, duplicated or out of order: offset %d has epoch %d and sequence %d of producer %d, where %d and %d were next",
			offset, batch.ProducerEpoch(), batch.BaseSequence(), t.number, owner.epoch, sequence)
	case !owner.decided:
		return violation(part.partition, "offset %d was read while its transaction was open", offset)
	case dropped && owner.commit:
		return violation(part.partition, "offset %d was committed, but is listed as aborted", offset)
	case !dropped && !owner.commit:
		return violation(part.partition, "offset %d was aborted, but is not listed as such", offset)
	case dropped:
		a.meter.result.Verified.Aborted += recordCount(batch)
	default:
		a.meter.received(0, now, batch)
	}
	if *seen++; *seen%produces == 0 {
		if owner.hidden--; owner.hidden == 0 {
			a.meter.revealed(owner.began, now)
			t.forget()
		}
	}
	return nil
}

// dropped reports whether a consumer skips a batch: the reply lists an aborted transaction of its
// producer that starts at or before it, and has had no abort marker of that producer since.
func (a *auditor) dropped(aborted []byte, batch record.Batch) bool {
	for r := (kbin.Reader{Src: aborted}); len(r.Src) > 0; {
		if producer, first := r.Int64(), r.Int64(); producer == batch.ProducerID() && first <= batch.BaseOffset() {
			if marker, ended := a.aborts[producer]; !ended || marker < first {
				return true
			}
		}
	}
	return false
}

// abortsTransaction reads the key of a control batch's record: a version and a type.
func abortsTransaction(batch record.Batch) bool {
	r := kbin.Reader{Src: batch[record.HeaderSize:]}
	r.Varint()  // length
	r.Int8()    // attributes
	r.Varlong() // timestamp delta
	r.Varint()  // offset delta
	key := r.VarintBytes()
	return len(key) >= 4 && binary.BigEndian.Uint16(key[2:]) == 0
}
