package load

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"pandad/storage/record"
)

// ErrVerification marks a run in which what was read is not what was written.
var ErrVerification = errors.New("verification failed")

// identity is what a batch's header says of its producer. Without idempotence
// the id is -1, so brokers ignore the epoch and the sequence; they still store
// them, and the epoch then numbers the producers.
type identity struct {
	id    int64
	epoch int16
}

// source is what one producer has written.
type source struct {
	identity
	number       int     // its place in ledger.sources
	acknowledged []int64 // records, by partition
	writer       *writer // nil for an ordinary client
}

// ledger holds what the brokers have acknowledged.
type ledger struct {
	sources    []*source
	byIdentity map[identity]*source
	starts     []int64 // the offset at which the run found each partition
	ends       []int64 // the offset that each partition must have reached
}

func newLedger(partitions int) *ledger {
	return &ledger{byIdentity: map[identity]*source{}, starts: make([]int64, partitions), ends: make([]int64, partitions)}
}

func (l *ledger) add(who identity) *source {
	s := &source{identity: who, number: len(l.sources), acknowledged: make([]int64, len(l.ends))}
	l.sources, l.byIdentity[who] = append(l.sources, s), s
	return s
}

func (l *ledger) acknowledge(s *source, partition int32, records int64) {
	s.acknowledged[partition] += records
	l.ends[partition] += records
}

// checker follows one reading of all that the run wrote. Every source must be in the
// ledger before it is made.
type checker struct {
	ledger  *ledger
	offsets []int64   // the next, by partition
	seen    [][]int64 // records, by source and partition
}

func newChecker(l *ledger) *checker {
	c := &checker{ledger: l, offsets: slices.Clone(l.starts), seen: make([][]int64, len(l.sources))}
	for i := range c.seen {
		c.seen[i] = make([]int64, len(l.ends))
	}
	return c
}

func sequenceAfter(records int64) int32 { return int32(records & math.MaxInt32) }

func recordCount(batch record.Batch) int64 { return int64(batch.LastOffsetDelta()) + 1 }

// advance checks that a batch is whole, and the partition's next.
func (c *checker) advance(partition int32, batch record.Batch) error {
	offset := c.offsets[partition]
	if !batch.Intact() {
		return violation(partition, "the batch at offset %d is corrupt: its CRC does not match", offset)
	}
	if batch.BaseOffset() != offset {
		return violation(partition, "offset %d came where %d was next", batch.BaseOffset(), offset)
	}
	c.offsets[partition] = batch.NextOffset()
	return nil
}

// check takes a partition's next batch. It returns who wrote it, and how many
// records they had written to the partition before.
func (c *checker) check(partition int32, batch record.Batch) (from *source, earlier int64, err error) {
	offset := c.offsets[partition]
	if err := c.advance(partition, batch); err != nil {
		return nil, 0, err
	}
	from = c.ledger.byIdentity[identity{batch.ProducerID(), batch.ProducerEpoch()}]
	if from == nil {
		return nil, 0, violation(partition, "the batch at offset %d is from producer id %d, epoch %d, which is not of this run", offset, batch.ProducerID(), batch.ProducerEpoch())
	}
	earlier = c.seen[from.number][partition]
	if got, want := batch.BaseSequence(), sequenceAfter(earlier); got != want {
		fault := "lost or out of order"
		if got < want {
			fault = "duplicated"
		}
		return nil, 0, violation(partition, "records are %s: offset %d has sequence %d of producer %d, where %d was next", fault, offset, got, from.number, want)
	}
	c.seen[from.number][partition] += recordCount(batch)
	return from, earlier, nil
}

// finish compares what was read with what was acknowledged.
func (c *checker) finish() error {
	for _, s := range c.ledger.sources {
		for partition, want := range s.acknowledged {
			if got := c.seen[s.number][partition]; got != want {
				return violation(int32(partition), "producer %d had %d records acknowledged, but %d were read", s.number, want, got)
			}
		}
	}
	return nil
}

func violation(partition int32, format string, args ...any) error {
	return fmt.Errorf("%w in partition %d: %s", ErrVerification, partition, fmt.Sprintf(format, args...))
}
