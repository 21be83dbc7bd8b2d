package txn

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/replica"
)

// phase is that of an id's latest transaction, or of a decision.
type phase int8

const (
	empty phase = iota
	ongoing
	// staged is committed exactly if every deferred member has its batches.
	staged
	committed
	aborted
)

// Cause is why a transaction was aborted.
type Cause int8

// The causes.
const (
	ByClient Cause = iota
	TimedOut
	Replaced
	WritesLost
	ByOperator
	causeCount
)

func (c Cause) String() string {
	return [causeCount]string{"client", "timeout", "replaced", "writes_lost", "operator"}[c]
}

// Producer is an id in one epoch.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is what a client says that has none.
var NoProducer = Producer{-1, -1}

// lastEpoch is never given to a client, so that there is always one more to fence it with.
const lastEpoch = math.MaxInt16

// state is what is stored of a transactional id.
type state struct {
	producer Producer
	// previous may repeat the request that made it so, or recover from a forced abort.
	previous Producer
	// formerID is the producer id from before its epochs ran out, or -1.
	formerID             int64
	timeoutMillis        int32
	startedAt, updatedAt int64

	number  uint64
	phase   phase
	cause   Cause
	members members
	// decisions are the ended transactions that still owe markers, oldest first.
	decisions []*decision
}

// member is a partition in a transaction.
type member struct {
	replica.Address
	// term is that of the leader which acknowledges from memory, or notDeferred. end is as in partition.Order.
	term int32
	end  int64
	// sent and done are about the current order.
	sent, done bool
}

const notDeferred = -1

// members is in order of address.
type members []member

func (list members) search(at replica.Address) (int, bool) {
	return slices.BinarySearchFunc(list, at, func(m member, at replica.Address) int {
		return cmp.Or(bytes.Compare(m.Topic[:], at.Topic[:]), cmp.Compare(m.Partition, at.Partition))
	})
}

func (list members) find(at replica.Address) *member {
	if place, found := list.search(at); found {
		return &list[place]
	}
	return nil
}

// A record's key is | kind: 2 | transactional id |, where the kind is none of Kafka's. Its value is the state:
//
//	| producer | previous | former id: 8 | timeout: 4 | started: 8 | updated: 8 | number: 8 | phase: 1 | cause: 1 | members |
//	| count: 4 | count times: number 8, producer, marker's epoch 2, phase 1, members |
//
//	producer: | id: 8 | epoch: 2 |
//	members:  | count: 4 | count times: topic id 16, partition 4, term 4, and end 8 if it is deferred |
const keyKind = 1000

var errMalformed = errors.New("it is malformed")

func (p Producer) appendTo(dst []byte) []byte {
	return kbin.AppendInt16(kbin.AppendInt64(dst, p.ID), p.Epoch)
}
func readProducer(r *kbin.Reader) Producer { return Producer{r.Int64(), r.Int16()} }

func appendAddress(dst []byte, at replica.Address) []byte {
	return kbin.AppendInt32(kbin.AppendUuid(dst, at.Topic), at.Partition)
}

func readAddress(r *kbin.Reader) replica.Address {
	return replica.Address{Topic: r.Uuid(), Partition: r.Int32()}
}

func (list members) appendTo(dst []byte) []byte {
	dst = kbin.AppendArrayLen(dst, len(list))
	for i := range list {
		if dst = kbin.AppendInt32(appendAddress(dst, list[i].Address), list[i].term); list[i].term != notDeferred {
			dst = kbin.AppendInt64(dst, list[i].end)
		}
	}
	return dst
}

func readMembers(r *kbin.Reader) (list members) {
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		m := member{Address: readAddress(r), term: r.Int32()}
		if m.term != notDeferred {
			m.end = r.Int64()
		}
		list = append(list, m)
	}
	return list
}

func (s *state) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt32(kbin.AppendInt64(s.previous.appendTo(s.producer.appendTo(dst)), s.formerID), s.timeoutMillis)
	dst = kbin.AppendInt64(kbin.AppendInt64(kbin.AppendInt64(dst, s.startedAt), s.updatedAt), int64(s.number))
	dst = kbin.AppendArrayLen(s.members.appendTo(append(dst, byte(s.phase), byte(s.cause))), len(s.decisions))
	for _, d := range s.decisions {
		dst = kbin.AppendInt16(d.producer.appendTo(kbin.AppendInt64(dst, int64(d.number))), d.markerEpoch)
		dst = d.members.appendTo(append(dst, byte(d.phase)))
	}
	return dst
}

func readState(value []byte) (state, error) {
	r := &kbin.Reader{Src: value}
	s := state{
		producer: readProducer(r), previous: readProducer(r), formerID: r.Int64(), timeoutMillis: r.Int32(), startedAt: r.Int64(), updatedAt: r.Int64(),
		number: uint64(r.Int64()), phase: phase(r.Int8()), cause: Cause(r.Int8()), members: readMembers(r),
	}
	sound, endsStaged := empty <= s.phase && s.phase <= aborted && 0 <= s.cause && s.cause < causeCount, false
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		d := &decision{number: uint64(r.Int64()), producer: readProducer(r), markerEpoch: r.Int16(), phase: phase(r.Int8()), members: readMembers(r)}
		sound, endsStaged = sound && !endsStaged && staged <= d.phase && d.phase <= aborted, d.phase == staged
		s.decisions = append(s.decisions, d)
	}
	if !r.Ok() || len(r.Src) > 0 || !sound || endsStaged != (s.phase == staged) {
		return s, errMalformed
	}
	return s, nil
}
