package replica

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/reactor"
)

// leadership is one term as the leader.
type leadership struct {
	peers []*peer
	// unproposed batches are in the log, and Raft has not been told.
	unproposed int
	ticks      int
	// busyAt is the last index at the previous tick.
	busyAt uint64
	// recent was the commit index then.
	recent uint64
	// inSync lists the brokers that hold all that is committed, or nearly. It is immutable.
	inSync []int32
	// awaitsAll says that an append has waited for more than a majority.
	awaitsAll bool

	// handTo is about to lead. Appends wait meanwhile.
	handTo                 ID
	handTicks, handPause   int
	handed, preferenceSoon bool

	// changing is the index of the last proposed change of members.
	changing uint64

	asked, confirmed uint64
	// waiting run at the next confirmation, or at the end of the term.
	waiting []reactor.Task
}

func (l *leadership) peer(id ID) *peer {
	if l != nil {
		for _, p := range l.peers {
			if p.id == id {
				return p
			}
		}
	}
	return nil
}

func (g *group) takeLead() {
	g.lead = new(leadership)
	g.host.elections++
	g.meetPeers()
}

// meetPeers follows a change of members.
func (g *group) meetPeers() {
	l := g.lead
	var peers []*peer
	for _, id := range g.members.all() {
		p := l.peer(id)
		if p == nil {
			p = &peer{id: id, group: g, shard: -1, lagTicks: maxLagTicks, heardAt: g.host.shard.Now()}
		}
		if id != g.self {
			peers = append(peers, p)
		}
	}
	for _, p := range l.peers {
		if !slices.Contains(peers, p) {
			p.leave()
		}
	}
	l.peers = peers
	g.judgeSync()
}

func (p *peer) leave() { p.group.host.link(p.id.Broker()).stuck.Remove(&p.stuck) }

func (g *group) serve() {
	g.serving = true
	g.judgeSync()
	g.machine.RoleChanged()
	g.host.cluster.RoleChanged(g.log.Key())
	g.reconcile()
}

func (g *group) resign() {
	l, served := g.lead, g.serving
	if l == nil {
		return
	}
	for _, p := range l.peers {
		p.leave()
	}
	g.lead, g.serving, g.disowning = nil, false, g.disowning || served
	g.log.WaitFor(0, 0)
	g.host.runSoon(l.waiting)
	if served {
		g.host.cluster.RoleChanged(g.log.Key())
	}
}

func (h *Host) runSoon(tasks []reactor.Task) {
	for _, task := range tasks {
		h.shard.Defer(task)
	}
}

// disown tells the cluster that this replica no longer leads, where no successor has spoken.
func (g *group) disown() {
	if g.disowning {
		g.disowning = false
		g.host.announce(Lead{Address: addressOf(g.log.Key()), Epoch: g.Epoch(), Leader: -1})
	}
}

func (p *peer) alive() bool { return p.group.host.alive(source{p.id.Broker(), p.shard}) }

// judgeSync announces the in-sync replicas, if they have changed.
func (g *group) judgeSync() {
	l := g.lead
	changed := l.inSync == nil
	count := 1
	for _, p := range l.peers {
		inSync := p.lagTicks < maxLagTicks && p.alive() && g.members.votes(p.id)
		if p.inSync, changed = inSync, changed || inSync != p.inSync; inSync {
			count++
		}
	}
	if !g.serving || !changed && count == len(l.inSync) {
		return
	}
	l.inSync = []int32{g.self.Broker()}
	for _, p := range l.peers {
		if p.inSync {
			l.inSync = append(l.inSync, p.id.Broker())
		}
	}
	g.announce(-1)
	g.host.shard.Defer(reactor.TaskFunc(g.machine.RoleChanged))
}

// announce tells one broker of this leadership, or all for -1.
func (g *group) announce(to int32) {
	lead := Lead{Address: addressOf(g.log.Key()), Epoch: g.Epoch(), Leader: g.self.Broker(), InSync: g.lead.inSync}
	if to < 0 {
		g.host.announce(lead)
	} else {
		g.host.tell(to, &lead)
	}
}

// InSync returns a leader's brokers that are in sync, itself first, or nil without a group.
// known is false while a new leader may still be waiting for their first answers.
func (r *Replica) InSync() (brokers []int32, known bool) {
	if g := r.group; g != nil && g.serving {
		return g.lead.inSync, g.lead.ticks >= firstAnswerTicks || len(g.lead.inSync) == len(g.members.Voters)
	}
	return nil, true
}

// Holders returns how many voters have flushed the first so many batches, which are applied. The Machine's Advanced
// follows every answer from then on.
func (r *Replica) Holders(batches uint64) int {
	g := r.group
	if g == nil || g.lead == nil {
		return 1
	}
	g.lead.awaitsAll = true
	index, holders := g.table.indexOf(batches), 1
	for _, p := range g.lead.peers {
		if p.match >= index && g.members.votes(p.id) {
			holders++
		}
	}
	return holders
}

// Confirm reports whether a majority has taken this replica for the leader since the first call with ticket, which
// starts as 0. If not, retry runs when it is worth asking again.
func (r *Replica) Confirm(ticket *uint64, retry reactor.Task) bool {
	g := r.group
	if g == nil {
		return true
	}
	l, term := g.lead, g.hard.term<<32
	if *ticket <= term {
		l.asked++
		*ticket = term + l.asked
		g.propose()
		g.raft.ReadIndex(appendNumbers(nil, l.asked))
		g.wake()
		g.soon()
	}
	if *ticket <= term+l.confirmed {
		return true
	}
	l.waiting = append(l.waiting, retry)
	return false
}

func (g *group) onConfirmed(context []byte) {
	if l := g.lead; l != nil {
		l.confirmed = max(l.confirmed, binary.BigEndian.Uint64(context))
		g.host.runSoon(l.waiting)
		l.waiting = nil
	}
}

// AwaitTrim deletes the records before offset, which is committed, on all replicas.
func (r *Replica) AwaitTrim(f *reactor.Flow, offset int64) error {
	g := r.group
	if g == nil {
		return r.log.AwaitTrim(f, offset)
	}
	l := g.lead
	if !g.serving || l.handTo != 0 {
		return ErrNotLeader
	}
	g.propose()
	if g.raft.Propose(kbin.AppendInt64([]byte{entryTrim}, offset)) != nil {
		return ErrNotLeader
	}
	g.ready(nil)
	g.wake()
	g.soon()
	for index := g.last; g.lead == l && g.applied < index; {
		f.AwaitDelay(500 * time.Microsecond)
	}
	if g.lead != l {
		return ErrNotLeader
	}
	return nil
}

// Progress is how far one member has come.
type Progress struct {
	ID    ID
	Voter bool
	// Offset is the end of its log, in a log whose every batch has one record. It is -1 if it is not known.
	Offset  int64
	Silence time.Duration
}

// Progress returns a leader's view of all members, itself first.
func (r *Replica) Progress(self ID) []Progress {
	all, g := []Progress{{ID: self, Voter: true, Offset: r.log.NextOffset()}}, r.group
	if g == nil || g.lead == nil {
		return all
	}
	for _, p := range g.lead.peers {
		progress := Progress{p.id, g.members.votes(p.id), -1, 0}
		if p.match >= g.table[0].index {
			progress.Offset = int64(g.table.batchesThrough(p.match))
		}
		if !p.alive() {
			progress.Silence = g.host.shard.Now() - p.heardAt
		}
		all = append(all, progress)
	}
	return all
}
