package replica

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	pb "go.etcd.io/raft/v3/raftpb"

	"pandad/reactor"
	"pandad/storage"
)

const (
	// maxAppendBytes bounds one message, unless a single batch is larger, and maxUnanswered those on their way to a follower.
	maxAppendBytes = 1 << 20
	maxUnanswered  = 8 << 20
	// maxReading bounds the reads from disk for one broker, so that they neither evict each other nor hold up consumers'.
	maxReading = 8
	// watchTime is how long after a read a follower is told of each commit at once.
	watchTime = time.Minute
)

// peer is another member, as its leader sees it.
type peer struct {
	id    ID
	group *group
	// shard is the one from which it last answered, or -1.
	shard int
	match uint64

	// Raft has asked for the entries up to through, and those up to sent have left.
	sent, through uint64
	bookmark      storage.Bookmark
	unanswered    reactor.Queue[flight]
	flying        int
	// probing lets Raft's next append leave even without entries. Others of those only carry the commit index.
	probing bool
	reading bool
	stuck   reactor.Link[peer]

	watched    bool
	toldCommit uint64

	inSync bool
	// goal was the last index, lagTicks ago.
	goal     uint64
	lagTicks int
	// snapshotTicks counts down to giving up on a snapshot, which Raft ignores if that has arrived.
	snapshotTicks int
	// pauseTicks spares a follower with a full disk batches that it would drop.
	pauseTicks int
	heardAt    time.Duration
}

type flight struct {
	through uint64
	bytes   int
}

// send passes on a message of Raft's.
func (g *group) send(m *pb.Message) {
	to := ID(m.GetTo())
	e := envelope{m.GetType(), 0, m.GetTerm(), m.GetLogTerm(), m.GetIndex(), m.GetCommit(), m.GetRejectHint(), m.Context}
	if m.GetReject() {
		e.flags |= flagReject
	}
	var data []byte
	switch e.kind {
	case pb.MsgApp:
		if p := g.lead.peer(to); p != nil && e.term == g.hard.term {
			p.want(e.index, e.index+uint64(len(m.Entries)))
		}
		return
	case pb.MsgSnap:
		p := g.lead.peer(to)
		if p == nil {
			return
		}
		p.rewind(0)
		p.snapshotTicks = snapshotTicks
		e.index, e.logTerm, data = m.Snapshot.Metadata.GetIndex(), m.Snapshot.Metadata.GetTerm(), m.Snapshot.Data
	case pb.MsgPreVote:
		e.commit, e.hint = g.commit, g.table.at(g.commit).term
	case pb.MsgHeartbeatResp, pb.MsgAppResp:
		if g.host.muted && e.kind == pb.MsgHeartbeatResp {
			return
		}
		if g.metadata || g.watchedUntil > g.host.shard.Now() {
			e.flags |= flagWatched
		}
		if g.pulling {
			e.flags |= flagCopying
		}
		if e.kind == pb.MsgAppResp && !g.metadata && g.host.store.Full() {
			e.flags |= flagFull
		}
	}
	g.sendRaft(to, e, data)
}

func (g *group) sendRaft(to ID, e envelope, data []byte) {
	h := g.host
	h.scratch = append(e.appendTo(g.header(to, kindRaft)), data...)
	h.transmit(to.Broker(), nil)
}

func (g *group) header(to ID, kind byte) []byte {
	return appendHeader(g.host.scratch[:0], kind, addressOf(g.log.Key()), to, g.self)
}

// want takes Raft's wish that the entries from after to through be sent.
func (p *peer) want(after, through uint64) {
	probing := p.probing
	if after == through && !probing {
		return
	}
	if after != p.through {
		p.rewind(after)
	}
	if p.through, p.probing = through, false; probing && (after == through || p.sent < after) {
		p.sendEntries(0, nil)
	}
}

func (p *peer) rewind(to uint64) {
	p.sent, p.through, p.flying, p.unanswered = to, to, 0, reactor.Queue[flight]{}
}

// onAnswer notes what a follower says, before Raft does.
func (g *group) onAnswer(a *arrival, from source) {
	p := g.lead.peer(ID(a.from))
	if p == nil || a.kind != pb.MsgAppResp && a.kind != pb.MsgHeartbeatResp {
		return
	}
	p.shard, p.watched, p.heardAt = from.shard, a.flags&flagWatched != 0, g.host.shard.Now()
	if a.flags&flagCopying != 0 && p.snapshotTicks > 0 {
		p.snapshotTicks = snapshotTicks
	}
	if a.flags&flagFull != 0 {
		p.pauseTicks = electionTicks
	}
	if a.kind == pb.MsgHeartbeatResp || a.reject {
		p.probing = true
		if p.match < g.last {
			g.wake()
		}
		return
	}
	p.match, p.probing = max(p.match, a.index), false
	for p.unanswered.Len() > 0 && p.unanswered.At(0).through <= p.match {
		p.flying -= p.unanswered.Pop().bytes
	}
	p.sent = max(p.sent, min(p.match, p.through))
	if !p.inSync && p.match >= g.commit {
		p.goal, p.lagTicks = g.last, 0
		g.judgeSync()
	}
	if g.lead.awaitsAll {
		g.machine.Advanced()
	}
}

// pump sends what it can to every follower.
func (g *group) pump() {
	for _, p := range g.lead.peers {
		p.pump()
		if commit := min(p.match, g.commit); p.watched && commit > p.toldCommit {
			p.toldCommit = commit
			g.sendRaft(p.id, envelope{kind: pb.MsgHeartbeat, flags: flagSilent, term: g.hard.term, commit: commit}, nil)
		}
	}
}

func (p *peer) pump() {
	g := p.group
	link := g.host.link(p.id.Broker())
	for p.sent < p.through && !p.reading && p.pauseTicks == 0 && p.flying < maxUnanswered && !p.stuck.Linked() {
		catchingUp := p.sent < g.commit && !g.metadata
		if catchingUp && link.reading >= maxReading || !link.hasRoom(catchingUp) {
			link.wait(p)
			return
		}
		if _, _ = (*raftStorage)(g).FirstIndex(); p.sent < g.table[0].index {
			p.giveUp()
			return
		}
		count, pieces, bytes, err := p.read()
		if err != nil {
			if p.reading = errors.Is(err, storage.ErrPending); p.reading {
				link.reading++
			} else {
				p.giveUp()
			}
			return
		}
		p.sendEntries(count, pieces)
		p.unanswered.Push(flight{p.sent, bytes})
		if p.flying += bytes; catchingUp {
			link.credit -= int64(bytes) + int64(count)*entryCost
		}
	}
}

// giveUp has Raft start over with the follower.
func (p *peer) giveUp() {
	p.rewind(0)
	p.group.raft.ReportUnreachable(uint64(p.id))
	p.group.wake()
}

// read returns how many entries the next message has, and their batches.
func (p *peer) read() (count uint64, pieces []storage.Piece, bytes int, err error) {
	g := p.group
	before := g.table.batchesThrough(p.sent)
	wanted := int(g.table.batchesThrough(p.through) - before)
	if wanted == 0 {
		return p.through - p.sent, nil, 0, nil
	}
	pieces, read, bytes, err := g.log.ReadEntries(g.host.pieces[:0], &p.bookmark, before, wanted, maxAppendBytes, p)
	if g.host.pieces = pieces; read == wanted {
		return p.through - p.sent, pieces, bytes, err
	}
	return g.table.indexOf(before+uint64(read)) - p.sent, pieces, bytes, err
}

// Run follows a read from disk, which may be evicted again by the end of the turn.
func (p *peer) Run() {
	p.group.host.link(p.id.Broker()).reading--
	if p.reading = false; p.group.running() && p.group.lead.peer(p.id) == p {
		p.pump()
	}
}

func (p *peer) sendEntries(count uint64, pieces []storage.Piece) {
	g, h := p.group, p.group.host
	if p.sent < g.table[0].index {
		return
	}
	first, last := g.table.place(p.sent), g.table.place(p.sent+count)
	e := envelope{kind: pb.MsgApp, term: g.hard.term, logTerm: g.table[first].term, index: p.sent, commit: g.commit}
	h.scratch = kbin.AppendArrayLen(kbin.AppendInt32(e.appendTo(g.header(p.id, kindRaft)), int32(count)), last-first)
	for i := first + 1; i <= last; i++ {
		h.scratch = g.table[i].appendTo(h.scratch)
	}
	h.transmit(p.id.Broker(), pieces)
	p.sent += count
	p.toldCommit = min(g.commit, p.sent)
}
