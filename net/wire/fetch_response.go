package wire

import "github.com/twmb/franz-go/pkg/kerr"

const (
	divergingEpochTag = 0
	currentLeaderTag  = 1

	int32Size = 4
	int64Size = 8
)

// FetchResult is the answer for one partition. Kafka sends -1 for an offset or replica that does not apply.
type FetchResult struct {
	Index            int32
	Err              *kerr.Error
	HighWatermark    int64
	LastStableOffset int64
	LogStartOffset   int64
	PreferredReplica int32
	RecordsLength    int

	// ListAborted sends an empty Aborted as an empty list instead of a null. Kafka sends a list for a successful
	// read-committed fetch and for a partition refused before any read (unknown topic, not authorized).
	ListAborted bool
	Aborted     []AbortedTransaction

	// Diverged tells a client whose last fetched epoch disagrees with the log where the two part.
	Diverged       bool
	DivergingEpoch EpochEnd
	// Leader goes with an error, and so never with Diverged.
	Leader *Leader
}

// AbortedTransaction tells a read-committed consumer which records to skip.
type AbortedTransaction struct {
	ProducerID  int64
	FirstOffset int64
}

// EpochEnd is a leader epoch and the offset that follows its last record.
type EpochEnd struct {
	Epoch     int32
	EndOffset int64
}

// FetchResponse encodes one response around its records, which it never copies: Begin, then Topic and its
// Partition calls for each topic, then End.
type FetchResponse struct {
	// ThrottleMillis is set before Begin.
	ThrottleMillis int32
	topicWriter
	spliced int
}

// Begin starts, at the end of dst, the frame that answers h with that many topics. Versions without fetch
// sessions have no room for err and sessionID.
func (w *FetchResponse) Begin(dst []byte, h *Header, err *kerr.Error, sessionID int32, topics int) {
	w.beginFrame(dst, h)
	w.spliced = 0
	w.int32(w.ThrottleMillis)
	if w.version >= firstSessionVersion {
		w.errorCode(err)
		w.int32(sessionID)
	}
	w.beginTopics(topics)
}

// Partition adds a result to the current topic, less the fields that the version lacks. The caller must send
// p.RecordsLength bytes of records just before index recordsAt of the slice that End returns.
func (w *FetchResponse) Partition(p *FetchResult) (recordsAt int) {
	w.int32(p.Index)
	w.errorCode(p.Err)
	w.int64(p.HighWatermark)
	w.int64(p.LastStableOffset)
	if w.version >= 5 {
		w.int64(p.LogStartOffset)
	}
	w.abortedTransactions(p)
	if w.version >= 11 {
		w.int32(p.PreferredReplica)
	}
	w.length(p.RecordsLength) // never null, which some clients cannot read
	recordsAt = len(w.out)
	w.spliced += p.RecordsLength
	w.partitionTags(p)
	w.endPartition()
	return recordsAt
}

// End returns dst extended by the frame without its records. The frame's size counts them.
func (w *FetchResponse) End() []byte { return w.endFrame(w.spliced, firstFetchWithLeaders) }

func (w *FetchResponse) abortedTransactions(p *FetchResult) {
	if len(p.Aborted) == 0 && !p.ListAborted {
		w.length(null)
		return
	}
	w.length(len(p.Aborted))
	for _, aborted := range p.Aborted {
		w.int64(aborted.ProducerID)
		w.int64(aborted.FirstOffset)
		w.noTags()
	}
}

func (w *FetchResponse) partitionTags(p *FetchResult) {
	if p.Leader != nil && w.version >= firstFetchWithLeaders {
		w.uvarint(1)
		w.leaderTag(currentLeaderTag, p.Leader)
		return
	}
	if !p.Diverged || !w.flexible {
		w.noTags()
		return
	}
	const tags, emptyTagsSize = 1, 1
	w.uvarint(tags)
	w.uvarint(divergingEpochTag)
	w.uvarint(int32Size + int64Size + emptyTagsSize)
	w.int32(p.DivergingEpoch.Epoch)
	w.int64(p.DivergingEpoch.EndOffset)
	w.noTags()
}
