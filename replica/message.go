package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	pb "go.etcd.io/raft/v3/raftpb"

	"pandad/storage"
	"pandad/storage/record"
)

// A message goes from one member of a group to another.
//
//	| kind: 1 | topic id: 16 | partition: 4 | to: 8 | from: 8 | body |
const (
	// kindRaft is: | type: 1 | flags: 1 | term: 8 | log term: 8 | index: 8 | commit: 8 | hint: 8 | length: 4, context |
	// An append goes on: | entries: 4 | count: 4 | blanks | batches |, and a snapshot with its data.
	kindRaft = iota + 1
	// kindStarted says that the sender has begun to run, or knows of no leader.
	kindStarted
	// kindPrefer asks a leader to hand over to the preferred one now.
	kindPrefer
	// kindPull asks for committed batches: | request: 8 | offset: 8 | end: 8 |
	kindPull
	// kindPulled is: | request: 8 | served: 1 | first offset: 8 | edition: 4 | batches |
	kindPulled
	// FirstOtherKind and those above are not for a group.
	FirstOtherKind = 32

	headerSize = 37
)

const (
	flagReject = 1 << iota
	// flagSilent marks a heartbeat that wants no answer, and flagQuiet one after which no more will come.
	flagSilent
	flagQuiet
	// flagWatched says that the follower has readers, and flagCopying that it is at work on a snapshot.
	flagWatched
	flagCopying
	// flagFull says that its disk has no room for batches.
	flagFull
)

// Address names a group.
type Address struct {
	Topic     [16]byte
	Partition int32
}

func addressOf(key storage.Key) Address { return Address{key.Topic, key.Partition} }

// AddressOf returns the group that a message is for.
func AddressOf(message []byte) (Address, error) {
	if len(message) < headerSize {
		return Address{}, errors.New("a message is too short")
	}
	return Address{[16]byte(message[1:]), int32(binary.BigEndian.Uint32(message[17:]))}, nil
}

func appendHeader(dst []byte, kind byte, at Address, to, from ID) []byte {
	return appendNumbers(kbin.AppendInt32(append(append(dst, kind), at.Topic[:]...), at.Partition), to, from)
}

// envelope is the fixed part of a Raft message.
type envelope struct {
	kind                               pb.MessageType
	flags                              byte
	term, logTerm, index, commit, hint uint64
	context                            []byte
}

func (e *envelope) appendTo(dst []byte) []byte {
	return kbin.AppendBytes(appendNumbers(append(dst, byte(e.kind), e.flags), e.term, e.logTerm, e.index, e.commit, e.hint), e.context)
}

// arrival is a Raft message from a peer, in one allocation with what it points to.
type arrival struct {
	envelope
	message  pb.Message
	to, from uint64
	reject   bool
	// batches are those of the entries from the one at place on.
	batches []byte
	place   int
}

var peerTypes = []pb.MessageType{
	pb.MsgApp, pb.MsgAppResp, pb.MsgHeartbeat, pb.MsgHeartbeatResp, pb.MsgVote, pb.MsgVoteResp,
	pb.MsgPreVote, pb.MsgPreVoteResp, pb.MsgTimeoutNow, pb.MsgSnap,
}

// readArrival checks all that Raft would otherwise take on trust. The batches stay in body.
func readArrival(to, from ID, body []byte) (*arrival, error) {
	r := kbin.Reader{Src: body}
	a := &arrival{to: uint64(to), from: uint64(from)}
	a.envelope = envelope{pb.MessageType(r.Int8()), byte(r.Int8()), number(&r), number(&r), number(&r), number(&r), number(&r), r.Bytes()}
	a.reject = a.flags&flagReject != 0
	m := &a.message
	m.Type, m.To, m.From, m.Reject = &a.kind, &a.to, &a.from, &a.reject
	m.Term, m.LogTerm, m.Index, m.Commit, m.RejectHint = &a.term, &a.logTerm, &a.index, &a.commit, &a.hint
	if len(a.context) > 0 {
		m.Context = slices.Clone(a.context)
	}
	sound := r.Ok() && slices.Contains(peerTypes, a.kind) && 0 < a.term && a.term < 1<<31 && a.index < 1<<62
	switch {
	case !sound:
	case a.kind == pb.MsgApp:
		sound = a.readEntries(&r)
	case a.kind == pb.MsgSnap:
		data := slices.Clone(r.Src)
		state := readSnapshot(&r)
		sound = r.Ok() && state.members.sound() && state.offset >= 0 && state.batches < a.index && a.logTerm <= a.term
		m.Snapshot = &pb.Snapshot{Data: data, Metadata: &pb.SnapshotMetadata{Index: m.Index, Term: m.LogTerm, ConfState: state.members.confState()}}
	default:
		sound = len(r.Src) == 0 && (a.kind != pb.MsgHeartbeatResp || len(a.context) == 0 || len(a.context) == 8)
	}
	if !sound {
		return nil, fmt.Errorf("a Raft message of type %d: %w", a.kind, errMalformed)
	}
	return a, nil
}

func (a *arrival) readEntries(r *kbin.Reader) bool {
	count := int(r.Int32())
	var blanks []blank
	for left := r.ArrayLen(); left > 0 && r.Ok(); left-- {
		blanks = append(blanks, readBlank(r))
	}
	if !r.Ok() || count < 0 || count > len(blanks)+len(r.Src)/record.HeaderSize || a.logTerm > a.term {
		return false
	}
	a.batches = r.Src
	cells, current, next := make([]entryCell, count), &blank{term: a.logTerm}, int64(-1)
	a.message.Entries = make([]*pb.Entry, count)
	for i := range cells {
		index := a.index + 1 + uint64(i)
		if len(blanks) > 0 && blanks[0].index == index {
			if _, _, err := blanks[0].meaning(); err != nil || blanks[0].term < current.term || blanks[0].term > a.term {
				return false
			}
			current, blanks = &blanks[0], blanks[1:]
		} else {
			batch, ok := record.Next(r.Src)
			if !ok || !batch.Intact() || uint64(batch.LeaderEpoch()) != current.term || next >= 0 && batch.BaseOffset() != next {
				return false
			}
			r.Src, next = r.Src[len(batch):], batch.NextOffset()
		}
		a.message.Entries[i] = cells[i].set(index, current)
	}
	return len(blanks) == 0 && len(r.Src) == 0
}

// batch returns that of the entry index. Calls must be in order of index.
func (a *arrival) batch(index uint64) (batch record.Batch) {
	for ; a.index+uint64(a.place) < index; a.place++ {
		if isBatch(a.message.Entries[a.place]) {
			batch, _ = record.Next(a.batches)
			a.batches = a.batches[len(batch):]
		}
	}
	return batch
}

// clone makes a own its batches.
func (a *arrival) clone() *arrival {
	a.batches = slices.Clone(a.batches)
	return a
}
