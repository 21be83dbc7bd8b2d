package conn

import (
	"net/netip"

	"pandad/reactor"
)

// fairGate lets a bounded number of flows through at a time. Addresses take turns, so that a flood from one does not
// keep the others waiting. Each connection has at most one flow here.
type fairGate struct {
	free, perAddress int
	waiting          int
	byAddress        map[netip.Addr]*claimant
	// next has the claimants that wait and are within perAddress.
	next reactor.List[claimant]
}

type claimant struct {
	inside int
	queue  reactor.Queue[*reactor.Flow]
	// A flow is inside once admitted has reached the value that arrived had for it.
	arrived, admitted uint64
	link              reactor.Link[claimant]
}

func newFairGate(size, perAddress int) fairGate {
	return fairGate{free: size, perAddress: perAddress, byAddress: map[netip.Addr]*claimant{}}
}

// awaitEnter returns when it is the flow's turn, which lasts until leave. It calls onWait if that is not at once.
func (g *fairGate) awaitEnter(f *reactor.Flow, from netip.Addr, onWait func()) {
	c := g.byAddress[from]
	if c == nil {
		c = new(claimant)
		g.byAddress[from] = c
	}
	c.queue.Push(f)
	c.arrived++
	g.waiting++
	g.advance(c)
	for ticket := c.arrived; c.admitted < ticket; f.AwaitWake() {
		onWait()
	}
}

func (g *fairGate) leave(from netip.Addr) {
	c := g.byAddress[from]
	if c.inside--; c.inside == 0 && c.queue.Len() == 0 {
		delete(g.byAddress, from)
	}
	g.free++
	g.advance(c)
}

func (g *fairGate) advance(changed *claimant) {
	for c := changed; ; {
		if c.queue.Len() > 0 && c.inside < g.perAddress && !c.link.Linked() {
			g.next.PushBack(&c.link, c)
		}
		if c = g.next.Front(); c == nil || g.free == 0 {
			return
		}
		g.next.Remove(&c.link)
		g.free, g.waiting, c.inside, c.admitted = g.free-1, g.waiting-1, c.inside+1, c.admitted+1
		c.queue.Pop().Wake()
	}
}
