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
	queue  reactor.List[waiter]
	link   reactor.Link[claimant]
}

// waiter is inside once it has been taken from its queue.
type waiter struct {
	flow *reactor.Flow
	link reactor.Link[waiter]
}

func newFairGate(size, perAddress int) fairGate {
	return fairGate{free: size, perAddress: perAddress, byAddress: map[netip.Addr]*claimant{}}
}

// awaitEnter reports whether the flow has got its turn, which lasts until leave. Before each wait it asks stays.
func (g *fairGate) awaitEnter(f *reactor.Flow, from netip.Addr, stays func() bool) bool {
	c, w := g.byAddress[from], &waiter{flow: f}
	if c == nil {
		c = new(claimant)
		g.byAddress[from] = c
	}
	c.queue.PushBack(&w.link, w)
	g.waiting++
	for g.advance(from); w.link.Linked(); f.AwaitWake() {
		if !stays() {
			c.queue.Remove(&w.link)
			g.waiting--
			g.advance(from)
			return false
		}
	}
	return true
}

func (g *fairGate) leave(from netip.Addr) {
	g.byAddress[from].inside--
	g.free++
	g.advance(from)
}

func (g *fairGate) advance(changed netip.Addr) {
	c := g.byAddress[changed]
	if c.inside == 0 && c.queue.Len() == 0 {
		delete(g.byAddress, changed)
	}
	for {
		if c.queue.Len() == 0 {
			g.next.Remove(&c.link)
		} else if c.inside < g.perAddress && !c.link.Linked() {
			g.next.PushBack(&c.link, c)
		}
		if c = g.next.Front(); c == nil || g.free == 0 {
			return
		}
		w := c.queue.Front()
		g.next.Remove(&c.link)
		c.queue.Remove(&w.link)
		g.free, g.waiting, c.inside = g.free-1, g.waiting-1, c.inside+1
		w.flow.Wake()
	}
}
