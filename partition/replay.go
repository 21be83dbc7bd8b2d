package partition

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/storage"
	"pandad/storage/record"
)

const (
	replayBytes = 256 << 10
	// recordsPerLook is how many records a replay visits between two looks at the clock.
	recordsPerLook = 32
)

type replay struct {
	*Partition
	flow    *reactor.Flow
	wanted  func() bool
	decoder record.Decoder
	// batches is a copy, so that no cached buffer is held between slices.
	batches []byte
	next    int64
	visited int
}

// AwaitReplay lends visit every record of a leader's log, for as long as that is wanted. It returns at a moment when
// the log has no other, not even one that is still being flushed.
func (p *Partition) AwaitReplay(f *reactor.Flow, wanted func() bool, visit func(record.Batch, record.Record)) *kerr.Error {
	r := replay{Partition: p, flow: f, wanted: wanted}
	for wanted() {
		if code := r.awaitBatches(); code != nil || !wanted() {
			return code
		}
		if len(r.batches) == 0 && p.held.Len() == 0 && p.log.NextOffset() <= max(r.next, p.log.StartOffset()) {
			break
		}
		if len(r.batches) == 0 {
			f.AwaitDelay(time.Millisecond)
		}
		for rest := r.batches; len(rest) > 0; {
			batch, ok := record.Next(rest)
			if !ok {
				return kerr.CorruptMessage
			}
			r.awaitVisit(batch, visit)
			rest = rest[len(batch):]
		}
	}
	return nil
}

func (r *replay) awaitBatches() *kerr.Error {
	r.batches = r.batches[:0]
	var fetched Fetched
	_ = storage.AwaitReady(r.flow, func(retry reactor.Task) error {
		if !r.wanted() {
			return nil
		}
		if r.log.Open(nil) == nil {
			r.next = max(r.next, r.log.StartOffset())
		}
		from := Fetch{Offset: r.next, LeaderEpoch: NoEpoch, LastEpoch: NoEpoch}
		pieces, done := r.Fetch(nil, &from, storage.ReadLimit{Bytes: replayBytes, AtLeastOne: true}, &fetched, retry)
		for _, piece := range pieces {
			r.batches = append(r.batches, piece.Bytes...)
			piece.Buffer.Release()
		}
		if !done {
			return storage.ErrPending
		}
		if len(pieces) == 0 {
			r.next = max(r.next, fetched.HighWatermark)
		}
		return nil
	})
	return fetched.Err
}

func (r *replay) awaitVisit(batch record.Batch, visit func(record.Batch, record.Record)) {
	for next := range r.decoder.Records(batch) {
		if next.Offset < r.next { // compaction has made new batches since the last read
			continue
		}
		visit(batch, next)
		if r.visited++; r.visited%recordsPerLook == 0 {
			r.flow.AwaitTurn()
		}
	}
	r.next = max(r.next, batch.NextOffset())
}
