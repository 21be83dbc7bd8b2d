package partition

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/storage"
)

// Fetch is what a consumer asks of a partition.
type Fetch struct {
	Offset int64
	// LeaderEpoch is the one that the consumer believes current, and LastEpoch that of its last record.
	LeaderEpoch, LastEpoch int32
	// AnyReplica lets a follower answer (KIP-392).
	AnyReplica bool
	// OnlyCommitted is the isolation level read_committed.
	OnlyCommitted bool

	confirmation uint64
}

// Fetched is the answer to a Fetch, apart from the records.
type Fetched struct {
	Err                                         *kerr.Error
	HighWatermark, StableOffset, LogStartOffset int64
	// Aborted has the transactions that the records may be part of, if the consumer reads only committed ones.
	Aborted []storage.Abort
	Bytes   int
	// More says that the partition has records beyond those read.
	More bool
	// Diverged says that the consumer's history is not the log's, which leaves it at DivergedAt.
	Diverged   bool
	DivergedAt EpochEnd
	// Hint goes with NOT_LEADER_OR_FOLLOWER and FENCED_LEADER_EPOCH.
	Hint Hint
}

// FetchError returns the answer that is only an error.
func FetchError(code *kerr.Error) Fetched {
	return Fetched{Err: code, HighWatermark: -1, StableOffset: -1, LogStartOffset: -1, Hint: Hint{-1, -1}}
}

// Prepare starts loading the partition, so that a request for many does not wait for each in turn.
func (p *Partition) Prepare() { _ = p.log.Open(nil) }

// Fetch appends committed records to pieces, and fills result. If it has to wait for the disk, it reports false
// and runs retry when it is worth calling again.
func (p *Partition) Fetch(pieces []storage.Piece, q *Fetch, limit storage.ReadLimit, result *Fetched, retry reactor.Task) ([]storage.Piece, bool) {
	err := p.log.Open(retry)
	if err == nil && p.locate(q, result) {
		var read storage.ReadResult
		limit.Before = p.end(q.OnlyCommitted)
		pieces, read, err = p.log.Read(pieces, q.Offset, limit, retry)
		if result.Bytes, result.More = read.Bytes, read.NextOffset < limit.Before; q.OnlyCommitted && read.Bytes > 0 {
			result.Aborted = p.log.Aborts(nil, q.Offset, read.NextOffset)
		}
	}
	// A deposed leader must not tell a consumer that it has read what never was.
	beyond := err == nil && q.Offset > p.log.EndOffset() && (result.Diverged || result.Err == kerr.OffsetOutOfRange)
	if beyond && !p.replica.Confirm(&q.confirmation, retry) {
		return pieces, false
	}
	if errors.Is(err, storage.ErrPending) {
		return pieces, false
	}
	if err != nil {
		*result = FetchError(errorCode(err))
	}
	return pieces, true
}

// locate fills result, and reports whether the log can be read at the offset.
func (p *Partition) locate(q *Fetch, result *Fetched) bool {
	code := p.checkEpoch(q.LeaderEpoch)
	switch {
	case code != nil || p.replica.Leading():
	case !q.AnyReplica || !p.replica.Following():
		code = kerr.NotLeaderForPartition
	case q.Offset > p.log.EndOffset():
		code = kerr.OffsetNotAvailable
	}
	if code != nil {
		*result = FetchError(code)
		result.Hint = p.hint()
		return false
	}
	*result = Fetched{HighWatermark: p.log.EndOffset(), StableOffset: p.StableOffset(), LogStartOffset: p.log.StartOffset()}
	inRange := q.Offset >= result.LogStartOffset
	if q.LastEpoch >= 0 && inRange {
		end := p.endOfEpoch(q.LastEpoch)
		if inRange = end.Offset >= 0; inRange && (end.Epoch < q.LastEpoch || end.Offset < q.Offset) {
			result.Diverged, result.DivergedAt = true, end
			return false
		}
	}
	if !inRange || q.Offset > p.log.NextOffset() {
		*result = FetchError(kerr.OffsetOutOfRange)
		return false
	}
	// An offset past the end is in range if the log reaches it; there is just nothing to read yet.
	end := p.end(q.OnlyCommitted)
	return q.Offset < end || q.Offset == end && end == result.HighWatermark
}

// Watcher is told that a fetch may get a different answer. It must not call the partition back.
type Watcher interface {
	OnAdvance()
}

// Watch is a waiting fetch's place at one partition.
type Watch struct {
	watcher Watcher
	link    reactor.Link[Watch]
}

// Watch tells watcher once, when the high watermark is past seen or the partition is deleted. That may be at once.
func (p *Partition) Watch(w *Watch, seen int64, watcher Watcher) {
	if p.log.Open(nil) != nil || p.log.EndOffset() > seen {
		watcher.OnAdvance()
		return
	}
	w.watcher = watcher
	p.watches.PushBack(&w.link, w)
}

// Unwatch cancels w if it has not fired.
func (p *Partition) Unwatch(w *Watch) { p.watches.Remove(&w.link) }

func (p *Partition) wakeWatches() {
	for w := p.watches.Front(); w != nil; w = p.watches.Front() {
		p.watches.Remove(&w.link)
		w.watcher.OnAdvance()
	}
}
