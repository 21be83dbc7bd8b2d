package replica

import (
	"errors"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// blank is an entry that is not a batch, and so takes no offsets.
type blank struct {
	index, term uint64
	// batches counts those before it.
	batches uint64
	kind    pb.EntryType
	data    []byte
}

// table lists the blanks in order. Every term begins with one, so it also gives each batch's term. The first element
// only stands for the entry before the first that Raft may ask for.
type table []blank

// place returns that of the last blank at or before index.
func (t table) place(index uint64) int {
	if last := len(t) - 1; t[last].index <= index {
		return last
	}
	return sort.Search(len(t), func(i int) bool { return t[i].index > index }) - 1
}

func (t table) at(index uint64) *blank { return &t[t.place(index)] }

// batchesThrough counts the batches up to the entry index.
func (t table) batchesThrough(index uint64) uint64 {
	b := t.at(index)
	return b.batches + index - b.index
}

// indexOf returns the index of the batch that makes so many.
func (t table) indexOf(batches uint64) uint64 {
	b := &t[max(0, sort.Search(len(t), func(i int) bool { return t[i].batches >= batches })-1)]
	return b.index + max(batches, b.batches) - b.batches
}

// The first byte of a normal entry's data says what it is. A new leader's entry has none.
const (
	entryBatch = iota + 1
	entryTrim
	entrySettle
)

var batchMark = []byte{entryBatch}

func isBatch(e *pb.Entry) bool {
	return len(e.Data) == 1 && e.Data[0] == entryBatch && e.GetType() == pb.EntryNormal
}

var errMalformed = errors.New("it is malformed")

// meaning returns the members that b sets, if any, and the offset before which it deletes records.
func (b *blank) meaning() (members *Members, trim int64, err error) {
	r := kbin.Reader{Src: b.data}
	switch {
	case b.kind == pb.EntryConfChangeV2:
		var change pb.ConfChangeV2
		if proto.Unmarshal(b.data, &change) != nil {
			return nil, 0, errMalformed
		}
		r.Src = change.Context
		members = new(readMembers(&r))
	case b.kind != pb.EntryNormal:
		return nil, 0, errMalformed
	case len(b.data) == 0:
	default:
		switch r.Int8() {
		case entryTrim:
			trim = r.Int64()
		case entrySettle:
			members = new(readMembers(&r))
		default:
			return nil, 0, errMalformed
		}
	}
	if !r.Ok() || len(r.Src) > 0 || members != nil && !members.sound() {
		return nil, 0, errMalformed
	}
	return members, trim, nil
}

// appendTo encodes the blank.
//
//	| index: 8 | term: 8 | batches: 8 | kind: 1 | length: 4 | data |
func (b *blank) appendTo(dst []byte) []byte {
	return kbin.AppendBytes(kbin.AppendInt8(appendNumbers(dst, b.index, b.term, b.batches), int8(b.kind)), b.data)
}

func readBlank(r *kbin.Reader) blank {
	return blank{number(r), number(r), number(r), pb.EntryType(r.Int8()), slices.Clone(r.Bytes())}
}

func appendNumbers[N ~uint64](dst []byte, numbers ...N) []byte {
	for _, n := range numbers {
		dst = kbin.AppendInt64(dst, int64(n))
	}
	return dst
}

func number(r *kbin.Reader) uint64 { return uint64(r.Int64()) }

// AppendIDs encodes a list of members.
//
//	| count: 4 | count times: broker plus one 4, incarnation 4 |
func AppendIDs(dst []byte, ids []ID) []byte {
	return appendNumbers(kbin.AppendArrayLen(dst, len(ids)), ids...)
}

// ReadIDs decodes what AppendIDs wrote.
func ReadIDs(r *kbin.Reader) (ids []ID) {
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		ids = append(ids, ID(number(r)))
	}
	return ids
}

// appendTo encodes the members.
//
//	| version: 4 | settled: 1 | voters | learners |
func (m *Members) appendTo(dst []byte) []byte {
	return AppendIDs(AppendIDs(kbin.AppendBool(kbin.AppendUint32(dst, m.Version), m.settled), m.Voters), m.Learners)
}

func readMembers(r *kbin.Reader) Members {
	return Members{Version: r.Uint32(), settled: r.Bool(), Voters: ReadIDs(r), Learners: ReadIDs(r)}
}

// sound reports whether Raft can take the members.
func (m *Members) sound() bool {
	all := slices.Sorted(slices.Values(m.all()))
	return len(m.Voters) > 0 && all[0].Broker() >= 0 && all[len(all)-1] < 1<<63 && len(slices.Compact(all)) == len(m.Voters)+len(m.Learners)
}

func (m *Members) confState() *pb.ConfState {
	state := &pb.ConfState{AutoLeave: new(false)}
	for _, id := range m.Voters {
		state.Voters = append(state.Voters, uint64(id))
	}
	for _, id := range m.Learners {
		state.Learners = append(state.Learners, uint64(id))
	}
	return state
}

// raftStorage is a group as Raft reads it, from memory alone.
type raftStorage group

func (s *raftStorage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	return &pb.HardState{Term: new(s.hard.term), Vote: new(uint64(s.hard.vote)), Commit: new(s.applied)}, s.members.confState(), nil
}

func (s *raftStorage) LastIndex() (uint64, error) { return s.last, nil }

// FirstIndex follows the log's retention and compaction.
func (s *raftStorage) FirstIndex() (uint64, error) {
	if skipped := s.log.SkippedEntries(); skipped > s.table[0].batches && !s.busy {
		index := s.table.indexOf(skipped)
		at := s.table.place(index)
		s.table[at] = blank{index: index, term: s.table[at].term, batches: skipped}
		s.table = slices.Delete(s.table, 0, at)
	}
	return s.table[0].index + 1, nil
}

func (s *raftStorage) Term(index uint64) (uint64, error) {
	switch {
	case index < s.table[0].index:
		return 0, raft.ErrCompacted
	case index > s.last:
		return 0, raft.ErrUnavailable
	}
	return s.table.at(index).term, nil
}

// entryCell holds an entry and what it points to, so that a run of them is one allocation.
type entryCell struct {
	entry       pb.Entry
	index, term uint64
}

func (c *entryCell) set(index uint64, b *blank) *pb.Entry {
	c.index, c.term = index, b.term
	c.entry.Index, c.entry.Term, c.entry.Data = &c.index, &c.term, batchMark
	if b.index == index {
		c.entry.Type, c.entry.Data = b.kind.Enum(), b.data
	}
	return &c.entry
}

// maxEntryBytes is what Raft counts for a batch, at most.
const maxEntryBytes = 24

func (s *raftStorage) Entries(from, to, maxSize uint64) ([]*pb.Entry, error) {
	if from <= s.table[0].index {
		return nil, raft.ErrCompacted
	}
	count := min(to-from, max(1, maxSize/maxEntryBytes))
	cells, entries := make([]entryCell, count), make([]*pb.Entry, count)
	for i := range count {
		entries[i] = cells[i].set(from+i, s.table.at(from+i))
	}
	return entries, nil
}

// Snapshot describes the applied state. Its receiver copies the batches itself.
func (s *raftStorage) Snapshot() (*pb.Snapshot, error) {
	if s.log.Damaged() && !s.metadata {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	state := snapshot{members: s.members, batches: s.appliedBatches, offset: s.appliedOffset}
	return &pb.Snapshot{
		Data:     s.machine.Snapshot(state.appendTo(nil)),
		Metadata: &pb.SnapshotMetadata{Index: new(s.applied), Term: new(s.table.at(s.applied).term), ConfState: s.members.confState()},
	}, nil
}

// snapshot is the applied state of a group.
//
//	| members | batches: 8 | offset: 8 | the Machine's snapshot |
type snapshot struct {
	members Members
	batches uint64
	offset  int64
}

func (s *snapshot) appendTo(dst []byte) []byte {
	return appendNumbers(s.members.appendTo(dst), s.batches, uint64(s.offset))
}

func readSnapshot(r *kbin.Reader) snapshot { return snapshot{readMembers(r), number(r), r.Int64()} }
