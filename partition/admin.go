package partition

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
)

// AwaitDeleteRecords deletes those before offset, or all for Latest, and returns the first offset that is left, or -1.
func (p *Partition) AwaitDeleteRecords(f *reactor.Flow, offset int64) (int64, *kerr.Error) {
	if code := p.awaitLeading(f, NoEpoch); code != nil {
		return -1, code
	}
	if offset == Latest {
		offset = p.log.EndOffset()
	}
	switch {
	case p.config.OnlyCompacted:
		return -1, kerr.PolicyViolation
	case offset < 0 || offset > p.log.EndOffset():
		return -1, kerr.OffsetOutOfRange
	}
	if err := p.replica.AwaitTrim(f, offset); err != nil {
		return -1, errorCode(err)
	}
	return p.log.StartOffset(), nil
}

// AwaitSize returns the bytes of the stored batches.
func (p *Partition) AwaitSize(f *reactor.Flow) (int64, *kerr.Error) {
	if err := p.log.AwaitOpen(f); err != nil {
		return 0, errorCode(err)
	}
	return p.log.Size(), nil
}

// Producer is an idempotent producer and its last batch.
type Producer struct {
	ID            int64
	Epoch         int16
	LastSequence  int32
	LastTimestamp int64
	// CoordinatorEpoch is that of its last marker, and OpenSince the first offset of its open transaction. Each may be -1.
	CoordinatorEpoch int32
	OpenSince        int64
}

// OpenSince returns the first offset of a producer's open transaction, or -1.
func (p *Partition) OpenSince(producerID int64) int64 {
	if from := p.producers.byID[producerID]; from != nil && from.applied.open {
		return from.applied.first
	}
	return -1
}

// AwaitProducers lists those that the partition remembers.
func (p *Partition) AwaitProducers(f *reactor.Flow) ([]Producer, *kerr.Error) {
	if code := p.awaitLeading(f, NoEpoch); code != nil {
		return nil, code
	}
	p.producers.forgetSilent()
	var listed []Producer
	for from := p.producers.bySilence.Front(); from != nil; from = from.link.Next() {
		w, described := &from.applied, Producer{from.id, from.applied.epoch, -1, from.seenAt, NoEpoch, -1}
		if w.count > 0 {
			described.LastSequence, described.LastTimestamp = w.batches[w.count-1].lastSequence, w.batches[w.count-1].timestamp
		}
		if w.marked > 0 {
			described.CoordinatorEpoch = w.coordinatorEpoch
		}
		if w.marked > 0 && !w.open {
			described.LastTimestamp = from.seenAt // that of the marker
		}
		if w.open {
			described.OpenSince = w.first
		}
		if w.known {
			listed = append(listed, described)
		}
	}
	return listed, nil
}
