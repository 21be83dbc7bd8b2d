package partition

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/replica"
	"pandad/storage"
	"pandad/storage/record"
)

// Replica returns the partition's part in its group.
func (p *Partition) Replica() *replica.Replica { return &p.replica }

// Hint names the leader to a client that has asked another broker (KIP-951). Leader is -1 if it is not known.
type Hint struct {
	Leader, Epoch int32
}

func (p *Partition) hint() (h Hint) {
	h.Leader, h.Epoch = p.replica.Leader()
	return h
}

// required returns how many replicas must hold a's batch, if that is more than the leader alone.
// As in Kafka, min.insync.replicas never asks for more than there are.
func (p *Partition) required(a *Append) int {
	if !a.AllInSync {
		return 1
	}
	return min(p.config.MinInSync, p.replica.Voters())
}

func (p *Partition) beyondMajority(a *Append) bool { return p.required(a) > p.replica.Voters()/2+1 }

// tooFewInSync is the error of an append that min.insync.replicas forbids.
type tooFewInSync struct{ have, want int }

func (e tooFewInSync) Error() string {
	return fmt.Sprintf("%d replicas are in sync, and min.insync.replicas asks for %d", e.have, e.want)
}

// admit is the replica's Admit, with min.insync.replicas.
func (p *Partition) admit(a *Append) error {
	if a.inspection.away {
		return storage.ErrPending
	}
	if inSync, known := p.replica.InSync(); inSync != nil && len(inSync) < p.required(a) {
		if !known {
			return storage.ErrPending
		}
		return tooFewInSync{len(inSync), p.required(a)}
	}
	err := p.replica.Admit((*admitter)(p))
	if (err == nil || errors.Is(err, storage.ErrDiskFull)) && !p.inspect(a) {
		return storage.ErrPending
	}
	return err
}

// doubts reports whether a gap in a's sequence may be batches that went to a later leader. Clients take a gap for loss.
func (p *Partition) doubts(a *Append) bool {
	return a.Rejection.Code == kerr.OutOfOrderSequenceNumber && !p.replica.Confirm(&a.confirmation, (*confirmer)(p))
}

type confirmer Partition

func (c *confirmer) Run() { (*machine)(c).RoleChanged() }

// settled reports whether a, which is applied, has its result.
func (p *Partition) settled(a *Append) bool {
	if a.Rejection.Code != nil {
		return p.replica.Leading() && !p.doubts(a)
	}
	if !p.beyondMajority(a) || p.replica.Holders(a.index) >= p.required(a) {
		return true
	}
	inSync, _ := p.replica.InSync()
	if len(inSync) >= p.required(a) {
		return false
	}
	a.Reject(kerr.NotEnoughReplicasAfterAppend, tooFewInSync{len(inSync), p.required(a)}.Error())
	return true
}

// turnAway refuses a batch that its producer will send again.
func (p *Partition) turnAway(a *Append, cause error) {
	if batch, ok := record.Next(a.Records); ok && batch.ProducerID() >= 0 && batch.BaseSequence() == 0 && !p.producers.crowded() && p.log.Open(nil) == nil {
		p.producers.expect(p.producers.find(batch.ProducerID()), batch)
	}
	a.refuse(cause)
	a.Hint = p.hint()
}

func (m *machine) RoleChanged() {
	p := (*Partition)(m)
	if !p.replica.Leading() {
		p.producers.dropReserved()
		p.voidTickets(kerr.NotLeaderForPartition)
		p.lastIndex = 0
		for p.flying.Len() > 0 {
			a := p.flying.Pop()
			a.Reject(kerr.RequestTimedOut, "the leader changed before the batch was committed, so it may or may not be stored")
			a.Waiter.OnAppended()
		}
	} else if p.flying.Len() > 0 {
		m.Advanced()
	}
	if p.held.Len() > 0 {
		p.host.shard.Defer((*admitter)(p))
	}
	p.wakeWatches()
}
