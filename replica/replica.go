// Package replica makes a log one replica of a Raft group. A Host and its Replicas are used only on their shard.
//
// The log is the Raft log: a batch is an entry, of which Raft sees only a mark, and Raft's own entries are notes between
// the batches (table.go, durable.go). ready.go does what Raft asks, and sender.go attaches the batches to its messages.
// Groups with nothing to do go quiet, and then only the liveness of shards wakes them (host.go, clock.go). A leader
// brings the membership to its Plan (membership.go). A replica that is too far behind, or damaged, copies (copy.go).
//
// A sole replica has no Raft: its entries commit when they are flushed.
package replica

import (
	"errors"
	"slices"

	"pandad/reactor"
	"pandad/storage"
	"pandad/storage/record"
)

// Machine is the state that committed entries build. Its Restore may come at any time, and replaces all.
type Machine interface {
	storage.Machine
	// RoleChanged follows a change in what Leading or Admit say.
	RoleChanged()
}

// ID names a member of a group. An ID that has left, or lost its data, is never used again.
type ID uint64

// NewID returns the id of the member that a broker was given at some version of the metadata.
func NewID(broker int32, incarnation uint32) ID { return ID(broker+1)<<32 | ID(incarnation) }

// Broker returns the member's broker, or -1 for the zero ID.
func (id ID) Broker() int32 { return int32(id>>32) - 1 }

// Incarnation tells the member from others on its broker.
func (id ID) Incarnation() uint32 { return uint32(id) }

// Replica is a log and its part in a group.
type Replica struct {
	host    *Host
	log     *storage.Log
	machine Machine
	// soleEpoch is the leader epoch for as long as there is no group.
	soleEpoch int32
	// metadata gives the Machine whole batches, and only those that it will get again after a crash.
	metadata bool
	group    *group
}

// Init makes r a sole replica that is loaded when it is first used.
func (r *Replica) Init(h *Host, key storage.Key, options storage.Options, machine Machine, epoch int32) {
	*r = Replica{host: h, machine: machine, soleEpoch: epoch, metadata: options.Essential}
	r.log = h.store.NewLog(key, options, (*logMachine)(r))
}

// Log returns the replica's log, which only the Replica may append to.
func (r *Replica) Log() *storage.Log { return r.log }

// SetEpoch raises the leader epoch of a sole replica.
func (r *Replica) SetEpoch(epoch int32) { r.soleEpoch = max(r.soleEpoch, epoch) }

// Replicated reports whether the replica has a group.
func (r *Replica) Replicated() bool { return r.group != nil }

// Leading reports whether the replica leads, and has applied all that earlier leaders committed.
func (r *Replica) Leading() bool { return r.group == nil || r.group.serving }

// Epoch returns the leader epoch, which is Raft's term.
func (r *Replica) Epoch() int32 {
	if r.group == nil {
		return r.soleEpoch
	}
	return int32(r.group.hard.term)
}

// Applied returns how many batches the Machine has had.
func (r *Replica) Applied() uint64 {
	if r.group == nil || !r.group.founded() {
		return r.log.AppliedIndex()
	}
	return r.group.appliedBatches
}

// ErrNotLeader refuses what only a leader may do.
var ErrNotLeader = errors.New("this broker does not lead the partition")

// Admit returns nil if Append may be called now, and otherwise ErrNotLeader or what the log's Admit does.
// While leadership is changing hands it returns storage.ErrPending without using retry: RoleChanged follows.
func (r *Replica) Admit(retry reactor.Task) error {
	switch g := r.group; {
	case g == nil || g.serving && g.lead.handTo == 0:
		return r.log.Admit(retry)
	case g.undecided():
		return storage.ErrPending
	}
	return ErrNotLeader
}

// Append stamps batch and adds it to the log. It returns the value of Applied at which the batch is committed.
func (r *Replica) Append(batch record.Batch) uint64 {
	batch.Stamp(r.log.NextOffset(), r.Epoch())
	if g := r.group; g != nil {
		g.lead.unproposed++
		g.written++
		r.host.produced += int64(len(batch)) + entryCost
		g.soon()
	}
	return r.log.Append(batch)
}

// Abandon ends the replica's part in its group, and abandons the log.
func (r *Replica) Abandon() {
	if r.group != nil {
		r.group.stop()
	}
	r.log.Abandon()
}

// Plan is what the cluster's metadata wants of a group. It is immutable.
type Plan struct {
	Members
	// Origin are the voters that the group began with, for as long as one of them may not have begun.
	Origin []ID
	// Forced is the version at which an operator made Survivors the only voters.
	Forced    uint32
	Survivors []ID
	// Unsettled asks for a report once the members are as planned.
	Unsettled bool
}

// Follow makes the replica the member self of a group, and has the group work towards plan.
func (r *Replica) Follow(self ID, plan *Plan) {
	g := r.ensureGroup()
	joining := g.plan == nil
	if g.self, g.plan = self, plan; joining {
		r.host.groups[addressOf(r.log.Key())] = g
		r.host.all.PushBack(&g.hosted, g)
		r.host.starters.Add(reactor.JobFunc(g.awaitStart))
	}
	g.wake()
}

func (r *Replica) ensureGroup() *group {
	if r.group == nil {
		r.group = &group{Replica: r}
	}
	return r.group
}

// Leader returns the broker that leads or is about to, or -1, and its epoch.
func (r *Replica) Leader() (broker, epoch int32) {
	g := r.group
	switch {
	case g == nil || g.raft == nil:
		return -1, -1
	case g.leader != 0:
		return g.leader.Broker(), r.Epoch()
	case g.hard.vote != g.self && g.silentTicks == 0:
		return g.hard.vote.Broker(), r.Epoch()
	}
	return -1, -1
}

// Following reports whether the replica is in touch with a leader, so that it may serve reads. Asking makes the leader
// tell it of each commit at once.
func (r *Replica) Following() bool {
	g := r.group
	if g == nil || g.raft == nil || g.leader == 0 || g.lead != nil || g.copying {
		return false
	}
	g.watchedUntil = r.host.shard.Now() + watchTime
	return true
}

// Voters returns how many members vote.
func (r *Replica) Voters() int {
	if r.group == nil {
		return 1
	}
	return len(r.group.members.Voters)
}

// Position returns the term and index of the last entry.
func (r *Replica) Position() (term, index uint64) {
	if g := r.group; g != nil && g.founded() {
		return g.table.at(g.last).term, g.last
	}
	return 0, 0
}

// Members are a group's, at a version of the metadata.
type Members struct {
	Version uint32
	// Voters starts with the preferred leader, in a Plan.
	Voters, Learners []ID
	// settled says that a majority knows that the changes for Version are complete.
	settled bool
}

func (m *Members) votes(id ID) bool { return slices.Contains(m.Voters, id) }
func (m *Members) has(id ID) bool   { return m.votes(id) || slices.Contains(m.Learners, id) }
func (m *Members) all() []ID        { return slices.Concat(m.Voters, m.Learners) }
func (m *Members) majority() int    { return len(m.Voters)/2 + 1 }
