package simulation

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// The checker of transactions takes every answer as a witness to a transaction's fate, and all witnesses must agree.
// So a transaction of unknown outcome is held to whatever the first reader saw of any part of it.

// fate is how a transaction has ended, or must end.
type fate string

const (
	undecided fate = ""
	commits   fate = "committed"
	aborts    fate = "aborted"
)

// transaction is one that a client has begun.
type transaction struct {
	// number is also the offset that it commits. It rises among those of one transactional id that commit.
	number      int64
	owner       string
	commitAsked bool
	fate        fate
	witness     string
}

func (t *transaction) String() string { return fmt.Sprintf("transaction %d of %s", t.number, t.owner) }

// entry is one record of a transaction. Its header is its place in transactionHistory.entries.
type entry struct {
	raw.Record
	transaction *transaction
	journal     *journal
	// given is the offset that its producer was told, and found the one at which it was read. Either may be nowhere.
	given, found int64
}

// journal is a partition that transactions write to.
type journal struct {
	*partition
	compacts, expires bool
	// mayDefer says that transaction.flush is commit at some time.
	mayDefer bool
	entries  []*entry
	// read has the entries that were found, by offset.
	read map[int64]*entry
}

// transactionHistory is the part of a history that only transactional clients use.
type transactionHistory struct {
	transactions []*transaction
	entries      []*entry
	// epochHolders has the client that was given each epoch.
	epochHolders map[raw.Producer]string
}

func (h *history) begin(owner string) *transaction {
	t := &transaction{number: int64(len(h.transactions)), owner: owner}
	h.transactions = append(h.transactions, t)
	return t
}

func (h *history) newEntry(t *transaction, j *journal, key string, value []byte) *entry {
	e := &entry{transaction: t, journal: j, given: nowhere, found: nowhere}
	e.Key, e.Value, e.Headers = []byte(key), value, []kmsg.Header{{Key: "entry", Value: binary.BigEndian.AppendUint32(nil, uint32(len(h.entries)))}}
	h.entries, j.entries = append(h.entries, e), append(j.entries, e)
	return e
}

// testify takes a witness to t's fate.
func (h *history) testify(t *transaction, f fate, format string, args ...any) {
	switch {
	case t.fate == f:
	case t.fate != undecided:
		h.failf("%s is %s, since %s; but it is %s, since %s", t, f, fmt.Sprintf(format, args...), t.fate, t.witness)
	case f == commits && !t.commitAsked:
		h.failf("%s was never asked to commit, but %s", t, fmt.Sprintf(format, args...))
	default:
		t.fate, t.witness = f, fmt.Sprintf(format, args...)
	}
}

func (h *history) epochGiven(to string, p raw.Producer) {
	if h.epochHolders == nil {
		h.epochHolders = map[raw.Producer]string{}
	}
	if other, taken := h.epochHolders[p]; taken && other != to {
		h.failf("%s and %s were both given epoch %d of producer %d", other, to, p.Epoch, p.ID)
	}
	h.epochHolders[p] = to
}

// stableAt takes a stable offset. A transaction below it has ended, so it is too late to ask for its commit.
func (h *history) stableAt(j *journal, stable int64, who string) {
	j.end = max(j.end, stable)
	for _, e := range j.entries {
		if t := e.transaction; e.given != nowhere && e.given < stable && !t.commitAsked && t.fate != aborts {
			h.testify(t, aborts, "%s was told the stable offset %d of %s, past its record at %d, before any commit", who, stable, j, e.given)
		}
	}
}

// fetchedCommitted checks a read_committed fetch from an offset, which it filters as a consumer does.
// It returns the entries that a consumer would be given, and the next offset to fetch.
func (h *history) fetchedCommitted(j *journal, from int64, answer *kmsg.FetchResponseTopicPartition, who string) (shown []*entry, next int64) {
	stable := answer.LastStableOffset
	if answer.LogStartOffset > stable || stable > answer.HighWatermark || answer.LogStartOffset > 0 && !j.expires {
		h.failf("%s was told that %s starts at %d, is stable at %d and ends at %d", who, j, answer.LogStartOffset, stable, answer.HighWatermark)
	}
	h.stableAt(j, stable, who)
	pass := sieve{history: h, journal: j, who: who, listed: slices.Clone(answer.AbortedTransactions), unmarked: map[int64]*transaction{}, served: map[*entry]bool{}}
	next = from
	for encoded, rest, whole := cutBatch(answer.RecordBatches); whole; encoded, rest, whole = cutBatch(rest) {
		end := pass.take(encoded)
		if end <= next || end > stable {
			h.failf("%s was given a batch of %s that ends at %d, after offset %d and with the stable offset %d", who, j, end, next, stable)
		}
		next = end
	}
	for _, a := range answer.AbortedTransactions {
		if e := j.read[a.FirstOffset]; e != nil {
			h.testify(e.transaction, aborts, "the aborted list that %s got for %s has its offset %d", who, j, a.FirstOffset)
		}
	}
	for _, e := range j.entries {
		if from <= e.given && e.given < next && !pass.served[e] && e.transaction.fate != aborts && !j.mayCompact(e) {
			h.testify(e.transaction, aborts, "%s read %s from %d to %d without its record at %d", who, j, from, next, e.given)
		}
	}
	return pass.shown, next
}

// mayCompact reports whether e could be gone although it is committed.
func (j *journal) mayCompact(e *entry) bool {
	return j.compacts && (e.Value == nil || slices.ContainsFunc(j.entries, func(later *entry) bool {
		return later.given > e.given && later.transaction.commitAsked && later.transaction.fate != aborts && bytes.Equal(later.Key, e.Key)
	}))
}

// sieve is a consumer's pass over one fetch.
type sieve struct {
	*history
	journal *journal
	who     string
	// listed is the aborted list, less those whose markers have been passed.
	listed []kmsg.FetchResponseTopicPartitionAbortedTransaction
	// unmarked has the transaction of each producer's batches since its last marker.
	unmarked map[int64]*transaction
	served   map[*entry]bool
	shown    []*entry
}

// take returns the offset that follows the batch.
func (s *sieve) take(encoded []byte) (end int64) {
	var header kmsg.RecordBatch
	batches, err := raw.DecodeBatches(encoded)
	if err != nil || header.ReadFrom(encoded) != nil {
		s.failf("%s was given a bad batch of %s: %v", s.who, s.journal, err)
		return nowhere
	}
	end = header.FirstOffset + int64(header.LastOffsetDelta) + 1
	covers := func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return a.ProducerID == header.ProducerID && a.FirstOffset < end
	}
	for _, r := range batches[0].Records {
		switch {
		case header.Attributes&raw.ControlBit != 0:
			f := [...]fate{aborts, commits}[binary.BigEndian.Uint32(r.Key)]
			if f == aborts {
				s.listed = slices.DeleteFunc(s.listed, covers)
			}
			if t := s.unmarked[header.ProducerID]; t != nil {
				s.testify(t, f, "%s read its marker at offset %d of %s", s.who, r.Offset, s.journal)
			}
			delete(s.unmarked, header.ProducerID)
		case header.Attributes&transactionalBit != 0:
			s.takeRecord(r, header.ProducerID, slices.ContainsFunc(s.listed, covers))
		}
	}
	return end
}

func (s *sieve) takeRecord(r raw.Record, producerID int64, hidden bool) {
	e, j := s.entries[binary.BigEndian.Uint32(r.Headers[0].Value)], s.journal
	t := e.transaction
	switch {
	case e.journal != j || !bytes.Equal(r.Key, e.Key) || !bytes.Equal(r.Value, e.Value):
		s.failf("%s read a changed record of %s at offset %d of %s", s.who, t, r.Offset, j)
	case e.found != nowhere && e.found != r.Offset, !hidden && e.given != nowhere && e.given != r.Offset:
		s.failf("%s read a record of %s at offset %d of %s, but it was given %d and found at %d", s.who, t, r.Offset, j, e.given, e.found)
	case j.read[r.Offset] != nil && j.read[r.Offset] != e:
		s.failf("offset %d of %s has two records, of %s and %s", r.Offset, j, t, j.read[r.Offset].transaction)
	case hidden:
		s.testify(t, aborts, "the aborted list hid its record at offset %d of %s from %s", r.Offset, j, s.who)
	default:
		s.testify(t, commits, "%s read its record at offset %d of %s", s.who, r.Offset, j)
		s.shown = append(s.shown, e)
	}
	e.found, j.read[r.Offset], s.served[e], s.unmarked[producerID] = r.Offset, e, true, t
}

// groupOffsetShown takes a group's offset. earlier has the transactions whose offsets a stable answer must reflect.
func (h *history) groupOffsetShown(owner string, offset int64, earlier []*transaction, who string) {
	switch {
	case offset == nowhere:
	case offset < 0 || offset >= int64(len(h.transactions)) || h.transactions[offset].owner != owner:
		h.failf("%s was given the offset %d, which %s never sent", who, offset, owner)
	default:
		h.testify(h.transactions[offset], commits, "%s was given its group offset", who)
	}
	for _, t := range earlier {
		if t.number > offset {
			h.testify(t, aborts, "%s was given the older group offset %d as stable", who, offset)
		}
	}
}
