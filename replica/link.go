package replica

import (
	"slices"
	"time"

	"pandad/reactor"
)

// Presence is what a shard of another broker shows of itself.
type Presence struct {
	// Heard says that its beats arrive, and Alive that they also say that it hears this broker, and that its disk works.
	Heard, Alive bool
	// Reluctant says that it wants no leadership.
	Reluctant bool
}

// Catch-up may cost a quarter more than what the shard's leaders take, so that it ends, and more on a shard with little
// to do. Without any produce it has no limit.
const (
	// entryCost is what a batch costs besides its bytes.
	entryCost = 2 << 10
	// The further allowance, in bytes a second, is maxCatchUp less four times the load, and at least minCatchUp.
	maxCatchUp = 128 << 20
	minCatchUp = 16 << 20
	maxCredit  = 4 << 20
	creditStep = 5 * time.Millisecond
	// steadyAfter is how long a broker must have been back before leaders give way to it.
	steadyAfter = 10 * time.Second
)

// link is another broker, as one shard sees it.
type link struct {
	host   *Host
	broker int32
	shards []Presence
	// settling runs from when the broker last came back.
	settling reactor.Timer

	// stuck peers and postponed pulls wait for room or credit.
	stuck     reactor.List[peer]
	postponed reactor.Queue[reactor.Task]
	retry     reactor.Timer
	// reading counts the peers that wait for the disk.
	reading int

	// owed carries a burst of load over to the quiet steps after it.
	credit, produced, owed int64
	creditedAt, producedAt time.Duration
}

func (h *Host) link(broker int32) *link {
	for _, l := range h.links {
		if l.broker == broker {
			return l
		}
	}
	l := &link{host: h, broker: broker}
	l.retry.Task = reactor.TaskFunc(l.resume)
	l.settling.Task = reactor.TaskFunc(func() {
		h.each(broker, func(g *group) {
			if g.lead != nil && g.plan.Voters[0].Broker() == broker {
				g.wake()
			}
		})
	})
	h.links = append(h.links, l)
	return l
}

func (l *link) anyAlive() bool {
	return slices.ContainsFunc(l.shards, func(p Presence) bool { return p.Alive })
}

func (l *link) reluctant() bool {
	return slices.ContainsFunc(l.shards, func(p Presence) bool { return p.Reluctant })
}

func (l *link) steady() bool { return !l.settling.Armed() && !l.reluctant() }

// alive reports on a shard or, for -1, on any of its broker's.
func (h *Host) alive(s source) bool {
	l := h.link(s.broker)
	if s.shard < 0 {
		return l.anyAlive()
	}
	return s.shard < len(l.shards) && l.shards[s.shard].Alive
}

// Alive reports whether any shard of broker is.
func (h *Host) Alive(broker int32) bool { return h.link(broker).anyAlive() }

// Hears reports whether any beats of broker arrive.
func (h *Host) Hears(broker int32) bool {
	return slices.ContainsFunc(h.link(broker).shards, func(p Presence) bool { return p.Heard })
}

// SetPresence takes a change in another broker's shard. One that has restarted or reconnected is absent in between.
func (h *Host) SetPresence(broker int32, shard int, now Presence) {
	l := h.link(broker)
	l.shards = append(l.shards, make([]Presence, max(0, shard+1-len(l.shards)))...)
	before := l.shards[shard]
	if l.shards[shard] = now; now.Alive == before.Alive && now.Reluctant == before.Reluctant {
		return
	}
	if now.Alive && !now.Reluctant {
		h.shard.Arm(&l.settling, steadyAfter)
	}
	h.each(broker, func(g *group) {
		switch {
		case g.lead != nil:
			for _, p := range g.lead.peers {
				if p.id.Broker() == broker && !p.alive() { // it may come back with other shards, and must show what it has
					p.shard, p.lagTicks = -1, maxLagTicks
				}
				if !p.inSync {
					p.goal = g.last
				}
			}
			g.judgeSync()
			g.wake()
		case g.leader == 0:
			g.wake()
		case !now.Alive && g.source == source{broker, shard} && g.running():
			g.forgetLeader()
		case !now.Alive && g.source == source{broker, shard}:
			g.wake()
		}
	})
}

// hasRoom reports whether more batches may be sent now.
func (l *link) hasRoom(catchingUp bool) bool {
	h := l.host
	if h.Network.Congested(l.broker) {
		return false
	}
	if !catchingUp || l.credit > 0 {
		return true
	}
	now, load := h.shard.Now(), h.produced-l.produced
	if load > 0 {
		l.producedAt = now
	}
	if now-l.producedAt > tickInterval {
		return true
	}
	elapsed := min(now-l.creditedAt, time.Second).Seconds()
	spare := int64(maxCatchUp*elapsed) - 4*load - l.owed
	l.credit = min(maxCredit, l.credit+load+load/4+max(int64(minCatchUp*elapsed), spare))
	l.produced, l.creditedAt, l.owed = h.produced, now, min(max(0, -spare), maxCatchUp/4)
	return l.credit > 0
}

func (l *link) wait(p *peer) {
	l.stuck.PushBack(&p.stuck, p)
	l.retrySoon()
}

func (l *link) retrySoon() {
	if !l.retry.Armed() {
		l.host.shard.Arm(&l.retry, creditStep)
	}
}

// Drained says that the connection to broker has room again.
func (h *Host) Drained(broker int32) { h.link(broker).resume() }

// resume gives everybody who waits a turn, in order.
func (l *link) resume() {
	for left := l.postponed.Len(); left > 0; left-- {
		l.postponed.Pop().Run()
	}
	for left := l.stuck.Len(); left > 0 && l.stuck.Len() > 0 && l.reading < maxReading && !l.host.Network.Congested(l.broker); left-- {
		p := l.stuck.Front()
		if l.stuck.Remove(&p.stuck); p.group.running() {
			p.pump()
		}
	}
	if l.stuck.Len() > 0 {
		l.retrySoon()
	}
}
