package replica

import (
	"slices"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"pandad/reactor"
)

// reportPause is the time between two reports of a change that the metadata still lists as under way.
const reportPause = 2 * time.Second

// setMembers applies an entry. It names all members, and Raft is given the difference, one member at a time.
func (g *group) setMembers(next Members) {
	before := g.members
	if g.members = next; g.raft == nil {
		return
	}
	g.propose()
	change := func(kind pb.ConfChangeType, ids []ID, needed func(ID) bool) {
		for _, id := range ids {
			if needed(id) {
				g.raft.ApplyConfChange(&pb.ConfChangeV2{Changes: []*pb.ConfChangeSingle{{Type: kind.Enum(), NodeId: new(uint64(id))}}})
			}
		}
	}
	change(pb.ConfChangeAddNode, next.Voters, func(id ID) bool { return !before.votes(id) })
	change(pb.ConfChangeAddLearnerNode, next.Learners, func(id ID) bool { return !slices.Contains(before.Learners, id) })
	change(pb.ConfChangeRemoveNode, before.all(), func(id ID) bool { return !next.has(id) })
	if g.lead != nil {
		g.meetPeers()
		g.host.shard.Defer(reactor.TaskFunc(g.reconcile))
	}
	g.wake()
}

// planned reports whether the members are what the plan wants, or those of a later plan.
func (g *group) planned() bool {
	return g.plan.Version < g.members.Version || g.plan.Version == g.members.Version && g.members.settled
}

// reconcile takes a leader's next step towards the plan: one change at a time, each after the last is applied.
func (g *group) reconcile() {
	l := g.lead
	if !g.running() || !g.serving || l.handTo != 0 || l.changing > g.applied {
		return
	}
	if g.planned() {
		if now := g.host.shard.Now(); g.plan.Unsettled && g.plan.Version == g.members.Version && (g.reportedAt == 0 || now-g.reportedAt > reportPause) {
			g.reportedAt = now
			g.host.cluster.Settled(g.log.Key(), g.plan.Version)
		}
		return
	}
	next := Members{Version: g.plan.Version, Voters: slices.Clone(g.members.Voters), Learners: slices.Clone(g.members.Learners)}
	id, kind, complete := g.nextChange()
	g.propose()
	var err error
	switch {
	case id != 0:
		without := func(ids []ID) []ID { return slices.DeleteFunc(ids, func(other ID) bool { return other == id }) }
		switch next.Voters, next.Learners = without(next.Voters), without(next.Learners); kind {
		case pb.ConfChangeAddNode:
			next.Voters = append(next.Voters, id)
		case pb.ConfChangeAddLearnerNode:
			next.Learners = append(next.Learners, id)
		}
		err = g.raft.ProposeConfChange(&pb.ConfChangeV2{
			Changes: []*pb.ConfChangeSingle{{Type: kind.Enum(), NodeId: new(uint64(id))}}, Context: next.appendTo(nil),
		})
	case complete:
		// With this entry a majority also stores that the last change is committed, and so never needs those who left.
		next.settled, g.reportedAt = true, 0
		err = g.raft.Propose(next.appendTo([]byte{entrySettle}))
	default:
		return
	}
	if g.ready(nil); err == nil {
		l.changing = g.last
	}
	g.wake()
	g.soon()
}

// nextChange returns a change that is safe now, or else whether none is needed.
func (g *group) nextChange() (_ ID, _ pb.ConfChangeType, complete bool) {
	plan, members := g.plan, &g.members
	for _, id := range members.Learners {
		if !plan.has(id) {
			return id, pb.ConfChangeRemoveNode, false
		}
	}
	for _, id := range plan.all() {
		if !members.has(id) {
			return id, pb.ConfChangeAddLearnerNode, false
		}
	}
	complete = true
	for _, id := range plan.Voters {
		if !members.votes(id) {
			if complete = false; g.keepsUp(id) {
				return id, pb.ConfChangeAddNode, false
			}
		}
	}
	for _, id := range members.Voters {
		if plan.votes(id) || !complete {
			continue
		}
		healthy := 0
		for _, other := range members.Voters {
			if other != id && g.keepsUp(other) {
				healthy++
			}
		}
		if id != g.self && healthy > (len(members.Voters)-1)/2 {
			if plan.has(id) {
				return id, pb.ConfChangeAddLearnerNode, false
			}
			return id, pb.ConfChangeRemoveNode, false
		}
	}
	return 0, 0, complete && len(members.Voters) == len(plan.Voters)
}

func (g *group) keepsUp(id ID) bool {
	p := g.lead.peer(id)
	return id == g.self || p != nil && p.alive() && p.lagTicks <= 2 && p.match > 0
}

// successor returns the member that should lead instead of this one, if any.
func (g *group) successor() ID {
	h := g.host
	mustGo := h.leaving || h.store.Full() || g.log.Damaged() && !g.metadata || !g.plan.votes(g.self) && g.plan.Version >= g.members.Version
	for i, id := range g.plan.Voters {
		if !mustGo && (i > 0 || !h.Rebalance && !g.lead.preferenceSoon) {
			break
		}
		p := g.lead.peer(id)
		if p == nil || !p.inSync || !g.keepsUp(id) {
			continue
		}
		if link := h.link(id.Broker()); !link.reluctant() && (mustGo || g.lead.preferenceSoon || link.steady() && g.lead.ticks >= tenureTicks) {
			return id
		}
	}
	return 0
}

// Prefer makes a leader hand over to the preferred one as soon as it can.
func (r *Replica) Prefer() {
	if g := r.group; g != nil && g.serving {
		g.lead.preferenceSoon, g.lead.handPause = true, 0
		g.wake()
		g.beginHandOver()
	}
}

// AskToPrefer is Prefer for a group that another broker leads.
func (h *Host) AskToPrefer(at Address, leader, self int32) {
	h.scratch = appendHeader(h.scratch[:0], kindPrefer, at, 0, NewID(self, 0))
	h.transmit(leader, nil)
}

func (g *group) beginHandOver() {
	l := g.lead
	if !g.running() || !g.serving || l.handTo != 0 || l.handPause > 0 || g.host.handOvers >= maxHandOvers {
		return
	}
	if l.handTo = g.successor(); l.handTo != 0 {
		g.host.handOvers++
		l.handTicks, l.handed = handTicks, false
		g.soon()
	}
}

// continueHandOver waits until every append has its answer, so that clients see no unknown outcome.
func (g *group) continueHandOver() {
	l := g.lead
	if p := l.peer(l.handTo); p != nil && !l.handed && g.applied == g.last && p.match == g.last && (!l.awaitsAll || g.allInSyncHave(g.last)) {
		l.handed, l.handTicks = true, electionTicks
		g.raft.TransferLeader(uint64(l.handTo))
		g.ready(nil)
	}
}

func (g *group) allInSyncHave(index uint64) bool {
	return !slices.ContainsFunc(g.lead.peers, func(p *peer) bool { return p.inSync && p.match < index })
}

// tickHandOver calls off one that takes too long.
func (g *group) tickHandOver() {
	l := g.lead
	l.handPause = max(0, l.handPause-1)
	if l.handTo == 0 {
		g.beginHandOver()
		return
	}
	if l.handTicks--; l.handTicks <= 0 && g.raft.BasicStatus().LeadTransferee == 0 {
		if l.handTo, l.preferenceSoon = 0, false; !g.host.leaving {
			l.handPause = tenureTicks
		}
		g.machine.RoleChanged()
	}
}
