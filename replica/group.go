package replica

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/storage"
)

// group is a replica's part in its Raft group.
type group struct {
	*Replica
	durable
	self ID
	plan *Plan
	// raft is nil until the group runs, and after it has stopped.
	raft    *raft.RawNode
	stopped bool
	// busy keeps all input from Raft while a flow changes the log under it.
	busy bool
	// waiter is the flow that waits for all that was written to be flushed.
	waiter *reactor.Flow

	hard   hardState
	commit uint64
	// written counts as flushed does. An answer in promises leaves once all that was written before it is flushed.
	written  uint64
	promises reactor.Queue[promise]

	role   raft.StateType
	leader ID
	// lead is nil unless this replica is the leader, and serving says that it has applied an entry of its own.
	lead    *leadership
	serving bool
	// disowning says that others have been told that this replica leads, and that it does not.
	disowning bool

	// source is the shard from which the leader last spoke.
	source                  source
	silentTicks, campaignAt int
	watchedUntil            time.Duration
	reportedAt              time.Duration

	// inbox holds what arrived while the log could not take it.
	inbox     reactor.Queue[heldMessage]
	admitting bool
	// copying includes the wait for a turn to copy, and pulling does not.
	copying, pulling bool
	offered          *pb.Message
	repairAt         time.Duration

	hosted, active, due reactor.Link[group]
}

type promise struct {
	written uint64
	answers []*pb.Message
}

const (
	// Raft counts a byte for each batch, so these are about 150 batches in a message and 8,000 on their way.
	maxMessageSize = 4 << 10
	maxInFlight    = 8 << 10
	// forcedTerms is how far an operator's recovery raises the term, past any epoch that clients may have seen.
	forcedTerms = 1000
)

func (g *group) awaitStart(f *reactor.Flow) {
	err := g.log.AwaitOpen(f)
	if err == nil && !g.stopped && !g.founded() {
		g.found()
		err = g.awaitFlushed(f)
	}
	if err != nil {
		g.lose(err)
	}
	if !g.stopped {
		g.run()
	}
}

// found gives a log its first members: those of the plan's origin, or none, which leaves it waiting for a snapshot.
func (g *group) found() {
	var members Members
	base := blank{batches: g.log.Entries()}
	if slices.Contains(g.plan.Origin, g.self) {
		members = Members{Voters: g.plan.Origin, settled: true}
		base.index, base.term = base.batches+1, 1
		if len(members.Voters) == 1 {
			base.term = uint64(max(1, g.soleEpoch))
		}
	}
	g.note(members.appendTo(kbin.AppendInt64(base.appendTo([]byte{noteFound}), g.log.NextOffset())))
}

func (g *group) awaitFlushed(f *reactor.Flow) error {
	for g.waiter = f; g.flushed < g.written && g.log.Err() == nil; {
		f.AwaitWake()
	}
	g.waiter = nil
	return g.log.Err()
}

// run makes the RawNode, from a log that has nothing unflushed.
func (g *group) run() {
	g.hard, g.commit, g.written, g.flushed = g.stored, g.applied, 0, 0
	node, err := raft.NewRawNode(&raft.Config{
		ID: uint64(g.self), Storage: (*raftStorage)(g), Applied: g.applied, Logger: silent{},
		ElectionTick: electionTicks, HeartbeatTick: 1, CheckQuorum: true, PreVote: true,
		AsyncStorageWrites: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
		MaxSizePerMsg: maxMessageSize, MaxCommittedSizePerReady: 1 << 20, MaxInflightMsgs: 256, MaxInflightBytes: maxInFlight,
	})
	if err != nil {
		panic(err)
	}
	g.raft, g.busy, g.role = node, false, raft.StateFollower
	g.expectElection()
	g.greetVoters()
	if g.campaignAt == 1 && g.mayCampaign() {
		g.campaign()
	}
	g.wake()
	g.soon()
	g.machine.RoleChanged()
}

func (g *group) greetVoters() {
	for _, id := range g.members.Voters {
		if id != g.self {
			g.host.send(g, id, kindStarted, nil)
		}
	}
}

// undecided reports whether the replica may be about to lead.
func (g *group) undecided() bool {
	starting := g.raft == nil && !g.stopped && g.plan != nil && len(g.plan.Origin) == 1
	return starting || g.lead != nil || g.role == raft.StateCandidate || g.role == raft.StatePreCandidate && len(g.members.Voters) == 1
}

// halt drops the RawNode and all that depends on it.
func (g *group) halt() {
	g.raft, g.leader, g.role, g.promises = nil, 0, raft.StateFollower, reactor.Queue[promise]{}
	g.resign()
	g.disown()
	g.host.active.Remove(&g.active)
	g.host.due.Remove(&g.due)
}

func (g *group) stop() {
	g.stopped = true
	g.halt()
	g.dropInbox()
	g.host.all.Remove(&g.hosted)
	if at := addressOf(g.log.Key()); g.host.groups[at] == g {
		delete(g.host.groups, at)
	}
	if g.waiter != nil {
		g.waiter.Wake()
	}
}

// lose gives up a replica that cannot know what it has promised. Only a new member can take its place.
func (g *group) lose(cause error) {
	if g.stopped || errors.Is(cause, storage.ErrDeleted) {
		return
	}
	g.stop()
	g.machine.RoleChanged()
	g.host.shard.Log.Error("a replica has lost its state", zap.Stringer("partition", g.log.Key()), zap.Error(cause))
	g.host.cluster.Lost(g.log.Key(), g.self, cause)
}

// exclusively runs work while Raft gets no input, once all that was written is flushed.
func (g *group) exclusively(f *reactor.Flow, work func() error) {
	err := g.awaitFlushed(f)
	if err == nil && !g.stopped {
		err = work()
	}
	if g.busy = false; err != nil {
		g.lose(err)
	}
	g.soon()
}

// Force makes voters the only ones, whatever the group had agreed. What only the others held is lost.
func (r *Replica) Force(members Members) {
	g := r.group
	if g.raft == nil || g.busy {
		return
	}
	g.host.shard.Log.Warn("recovering a partition without its majority", zap.Stringer("partition", g.log.Key()))
	g.restart(func() {
		if g.last == 0 { // Raft cannot begin with a log that has no first entry
			base := blank{index: 1, term: g.stored.term + 1}
			g.note(members.appendTo(kbin.AppendInt64(base.appendTo([]byte{noteFound}), 0)))
		}
		g.note(members.appendTo(appendNumbers([]byte{noteForce}, g.stored.term+forcedTerms)))
	})
}

// restart runs Raft anew, with the notes that write adds.
func (g *group) restart(write func()) {
	g.halt()
	g.busy = true
	g.machine.RoleChanged()
	g.host.background.Go(func(f *reactor.Flow) {
		g.exclusively(f, func() error {
			write()
			return g.awaitFlushed(f)
		})
		if !g.stopped {
			g.run()
		}
	})
}

// silent is Raft's logger. Its default writes synchronously, and says much of every election.
type silent struct{}

func (silent) Debug(...any)                        {}
func (silent) Debugf(string, ...any)               {}
func (silent) Info(...any)                         {}
func (silent) Infof(string, ...any)                {}
func (silent) Warning(...any)                      {}
func (silent) Warningf(string, ...any)             {}
func (silent) Error(...any)                        {}
func (silent) Errorf(string, ...any)               {}
func (silent) Fatal(values ...any)                 { panic(fmt.Sprint(values...)) }
func (silent) Fatalf(format string, values ...any) { panic(fmt.Sprintf(format, values...)) }
func (silent) Panic(values ...any)                 { panic(fmt.Sprint(values...)) }
func (silent) Panicf(format string, values ...any) { panic(fmt.Sprintf(format, values...)) }
