package partition

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/storage/record"
)

// The timestamps by which ListOffsets asks for something other than a time.
const (
	Latest                = -1
	Earliest              = -2
	MaxTimestamp          = -3
	EarliestLocal         = -4
	LatestTiered          = -5
	EarliestPendingUpload = -6
)

// Found is an offset, with its record's time and leader epoch. Each is -1 where it does not apply.
type Found struct {
	Offset, Timestamp int64
	Epoch             int32
}

// NotFound is the answer where no record matches.
var NotFound = Found{Offset: -1, Timestamp: -1, Epoch: NoEpoch}

func (p *Partition) awaitLeading(f *reactor.Flow, leaderEpoch int32) *kerr.Error {
	if err := p.log.AwaitOpen(f); err != nil {
		return errorCode(err)
	}
	if code := p.checkEpoch(leaderEpoch); code != nil || p.replica.Leading() {
		return code
	}
	return kerr.NotLeaderForPartition
}

// AwaitOffset returns the lowest offset whose time is at least timestamp, or what a special timestamp asks for.
func (p *Partition) AwaitOffset(f *reactor.Flow, leaderEpoch int32, timestamp int64, onlyCommitted bool) (Found, *kerr.Error) {
	if code := p.awaitLeading(f, leaderEpoch); code != nil {
		return NotFound, code
	}
	switch timestamp {
	case Latest:
		return Found{Offset: p.end(onlyCommitted), Timestamp: -1, Epoch: p.replica.Epoch()}, nil
	case Earliest, EarliestLocal:
		return Found{Offset: p.log.StartOffset(), Timestamp: -1, Epoch: p.epochAt(p.log.StartOffset())}, nil
	}
	found, code := p.awaitTime(f, timestamp)
	if code == nil && found.Offset >= p.end(onlyCommitted) {
		return NotFound, nil
	}
	return found, code
}

func (p *Partition) awaitTime(f *reactor.Flow, timestamp int64) (Found, *kerr.Error) {
	if timestamp != MaxTimestamp {
		return p.awaitSearch(f, timestamp, false)
	}
	found, code := p.awaitSearch(f, p.log.MaxTimestamp(), false)
	if found == NotFound && code == nil && p.log.MaxTimestamp() >= 0 { // that record is deleted
		return p.awaitSearch(f, 0, true)
	}
	return found, code
}

// awaitSearch finds the first record at or after a time or, with greatest, the first that has the greatest such time.
func (p *Partition) awaitSearch(f *reactor.Flow, timestamp int64, greatest bool) (Found, *kerr.Error) {
	found := NotFound
	if timestamp < 0 {
		return found, nil
	}
	err := p.log.AwaitSearch(f, &timestamp, func(batch record.Batch) bool {
		for r := range p.host.decoder.Records(batch) {
			if r.Offset < p.log.StartOffset() || r.Timestamp < timestamp {
				continue
			}
			found = Found{Offset: r.Offset, Timestamp: r.Timestamp, Epoch: batch.LeaderEpoch()}
			if timestamp = r.Timestamp + 1; !greatest || r.Timestamp == math.MaxInt64 {
				return true
			}
		}
		return false
	})
	if err != nil {
		return NotFound, errorCode(err)
	}
	return found, nil
}

// AwaitEpochEnd tells a client where the records of epoch end, so that it can see whether the log was cut.
func (p *Partition) AwaitEpochEnd(f *reactor.Flow, leaderEpoch, epoch int32) (EpochEnd, *kerr.Error) {
	if code := p.awaitLeading(f, leaderEpoch); code != nil {
		return EpochEnd{NoEpoch, -1}, code
	}
	return p.endOfEpoch(epoch), nil
}

// AwaitConfirmed reports whether a majority has followed this leader since the call, so that its end is not an old one.
func (p *Partition) AwaitConfirmed(f *reactor.Flow) bool {
	const patience, lookAgain = 2 * time.Second, 50 * time.Millisecond
	var ticket uint64
	for deadline := p.host.shard.Now() + patience; p.awaitLeading(f, NoEpoch) == nil && p.host.shard.Now() < deadline; f.AwaitWakeWithin(lookAgain) {
		if p.replica.Confirm(&ticket, f.Waker()) {
			return true
		}
	}
	return false
}
