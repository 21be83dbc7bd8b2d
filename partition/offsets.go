package partition

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/storage"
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
	return p.checkEpoch(leaderEpoch)
}

// AwaitOffset returns the lowest offset whose time is at least timestamp, or what a special timestamp asks for.
func (p *Partition) AwaitOffset(f *reactor.Flow, leaderEpoch int32, timestamp int64) (Found, *kerr.Error) {
	if code := p.awaitLeading(f, leaderEpoch); code != nil {
		return NotFound, code
	}
	switch timestamp {
	case Latest:
		return Found{Offset: p.log.EndOffset(), Timestamp: -1, Epoch: p.epoch}, nil
	case Earliest, EarliestLocal:
		return Found{Offset: p.log.StartOffset(), Timestamp: -1, Epoch: p.epochAt(p.log.StartOffset())}, nil
	case MaxTimestamp:
		timestamp = p.log.MaxTimestamp()
	}
	if timestamp < 0 {
		return NotFound, nil
	}

	found := NotFound
	err := storage.AwaitReady(f, func(retry reactor.Task) error {
		batch, err := p.log.BatchAtTime(timestamp, retry)
		if batch != nil {
			if offset, at, ok := p.host.decoder.FirstAtOrAfter(batch, timestamp); ok {
				found = Found{Offset: offset, Timestamp: at, Epoch: batch.LeaderEpoch()}
			}
		}
		return err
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
