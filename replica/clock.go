package replica

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// Only a leader ticks Raft. A follower keeps its own time, so that the shard's randomness decides its time-outs.
const (
	tickInterval  = 100 * time.Millisecond
	electionTicks = 10
	// maxLagTicks is how far behind an in-sync replica may be.
	maxLagTicks      = 50
	firstAnswerTicks = 5
	snapshotTicks    = 30
	handTicks        = 3
	// tenureTicks is how long a leader stays before it gives way to the preferred one by itself.
	tenureTicks = 20
	// maxHandOvers bounds those that one shard begins in a tick.
	maxHandOvers = 512
	// maxAbsence is how long compaction waits for a silent replica. After that it may have to copy the whole log.
	maxAbsence = 5 * time.Minute
)

// wake makes the group tick.
func (g *group) wake() {
	if h := g.host; !g.active.Linked() && g.raft != nil {
		h.active.PushBack(&g.active, g)
		if !h.clock.Armed() {
			h.shard.Arm(&h.clock, tickInterval)
		}
	}
}

// needsClock reports whether a follower has something to do that no message will remind it of.
func (g *group) needsClock() bool {
	return g.log.Damaged() && !g.metadata || g.log.Err() != nil || g.offered != nil || g.mustBeForced()
}

func (g *group) mustBeForced() bool {
	return g.plan.Forced > max(g.forced, g.members.Version) && slices.Contains(g.plan.Survivors, g.self)
}

func (g *group) tick() {
	switch {
	case !g.running():
		return
	case g.log.Err() != nil:
		g.lose(g.log.Err())
		return
	case g.mustBeForced():
		g.Force(Members{Version: g.plan.Forced, Voters: g.plan.Survivors})
		return
	case g.lead != nil:
		g.tickLeader()
	default:
		g.tickFollower()
	}
	g.copyIfNeeded()
	g.soon()
}

func (g *group) tickFollower() {
	g.silentTicks++
	switch {
	case g.leader != 0 && g.silentTicks >= electionTicks:
		g.forgetLeader()
	case g.leader != 0 || g.silentTicks < g.campaignAt:
	case g.mayCampaign():
		if g.role != raft.StateFollower {
			g.disown()
		}
		g.campaign()
	case g.role == raft.StateCandidate:
		g.campaign() // a pre-candidate again, so that no append waits for it
	default:
		if !g.members.votes(g.self) { // a resting leader would not know that it was forgotten
			g.greetVoters()
		}
		if g.disown(); !g.needsClock() {
			g.host.active.Remove(&g.active) // until a broker comes back
		}
	}
}

func (g *group) forgetLeader() {
	_ = g.raft.ForgetLeader()
	g.ready(nil)
	g.expectElection()
	g.wake()
}

// expectElection gives the voters their turns in order of preference, so that they rarely split the vote.
func (g *group) expectElection() {
	const turnTicks = 3
	g.silentTicks, g.campaignAt = 0, 1+turnTicks*g.rank()
}

// rank counts the voters that are alive and preferred to this one.
func (g *group) rank() (rank int) {
	for _, id := range g.plan.Voters {
		if id == g.self {
			break
		}
		if link := g.host.link(id.Broker()); g.members.votes(id) && link.anyAlive() && !link.reluctant() {
			rank++
		}
	}
	if g.log.Damaged() || g.host.store.Full() {
		rank += len(g.plan.Voters)
	}
	return rank
}

func (g *group) mayCampaign() bool {
	reachable := 0
	for _, id := range g.members.Voters {
		if id == g.self || g.host.link(id.Broker()).anyAlive() {
			reachable++
		}
	}
	return g.members.votes(g.self) && reachable >= g.members.majority() && !g.host.leaving
}

func (g *group) campaign() {
	const wait = 3
	_ = g.raft.Campaign()
	g.silentTicks, g.campaignAt = 0, wait+g.host.shard.Random().IntN(wait)
	g.wake()
	g.soon()
}

func (g *group) tickLeader() {
	l := g.lead
	g.propose()
	if g.holdCompaction(); g.rests() {
		for _, p := range l.peers {
			g.sendRaft(p.id, envelope{kind: pb.MsgHeartbeat, flags: flagSilent | flagQuiet, term: g.hard.term, commit: min(p.match, g.commit)}, nil)
		}
		g.host.active.Remove(&g.active)
		return
	}
	l.busyAt = g.last
	if l.ticks++; l.ticks == firstAnswerTicks && len(l.inSync) < len(g.members.Voters) {
		g.machine.RoleChanged()
	}
	g.propose()
	g.raft.Tick()
	if g.liveVoters() < g.members.majority() { // the lapse has taken its time already, so Raft checks its quorum at once
		for range electionTicks - 1 {
			g.raft.Tick()
		}
	}
	if g.ready(nil); g.lead != l {
		return
	}
	g.tickPeers()
	g.tickHandOver()
	g.reconcile()
}

func (g *group) tickPeers() {
	for _, p := range g.lead.peers {
		if p.lagTicks = min(p.lagTicks+1, maxLagTicks); p.match >= max(1, p.goal) && p.alive() && (p.inSync || p.match >= g.lead.recent) {
			p.goal, p.lagTicks = g.last, 0
		}
		if p.pauseTicks = max(0, p.pauseTicks-1); p.snapshotTicks > 0 {
			if p.snapshotTicks--; p.snapshotTicks == 0 {
				g.raft.ReportSnapshot(uint64(p.id), raft.SnapshotFailure)
			}
		}
	}
	g.lead.recent = g.commit
	g.judgeSync()
}

// holdCompaction keeps the entries that followers still need.
func (g *group) holdCompaction() {
	var slowest uint64
	for _, p := range g.lead.peers {
		if p.match < g.last && p.match >= g.table[0].index && g.host.shard.Now()-p.heardAt < maxAbsence {
			if batches := max(1, g.table.batchesThrough(p.match)); slowest == 0 || batches < slowest {
				slowest = batches
			}
		}
	}
	g.log.WaitFor(slowest, g.host.shard.WallMillis()+maxAbsence.Milliseconds())
}

func (g *group) liveVoters() int {
	live := 1
	for _, p := range g.lead.peers {
		if p.alive() && g.members.votes(p.id) {
			live++
		}
	}
	return live
}

// rests reports whether a leader has nothing left to do, and a live majority that knows it.
func (g *group) rests() bool {
	l := g.lead
	for _, p := range l.peers {
		if p.alive() && (p.match < g.last || p.lagTicks > 0 || !p.inSync && g.members.votes(p.id)) {
			return false
		}
	}
	preferred := l.peer(g.plan.Voters[0])
	mayGiveWay := preferred != nil && preferred.inSync && (g.host.Rebalance || l.preferenceSoon) && g.host.link(preferred.id.Broker()).steady()
	return g.serving && l.busyAt == g.last && g.applied == g.last && g.liveVoters() >= g.members.majority() && l.asked == l.confirmed &&
		(l.ticks >= firstAnswerTicks || len(l.inSync) == len(g.members.Voters)) &&
		l.handTo == 0 && !mayGiveWay && g.successor() == 0 && g.planned() && !g.plan.Unsettled && !g.needsClock()
}
