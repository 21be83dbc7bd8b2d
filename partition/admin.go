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
}

// AwaitProducers lists those that the partition remembers.
func (p *Partition) AwaitProducers(f *reactor.Flow) ([]Producer, *kerr.Error) {
	if code := p.awaitLeading(f, NoEpoch); code != nil {
		return nil, code
	}
	p.producers.forgetSilent()
	var listed []Producer
	for from := p.producers.bySilence.Front(); from != nil; from = from.link.Next() {
		if w := &from.applied; w.count > 0 {
			last := w.batches[w.count-1]
			listed = append(listed, Producer{from.id, w.epoch, last.lastSequence, last.timestamp})
		}
	}
	return listed, nil
}
