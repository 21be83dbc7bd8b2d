package sim

import "time"

// Link is the way from one host to another. The way back is a Link of its own. Dial uses neither.
type Link struct {
	// Delay is added to World.Network. It may change at any time.
	Delay Delay

	world *World
	cut   bool
	held  []*wire
}

// Link returns the way between two hosts, which are named as in Listen but without the port.
func (w *World) Link(from, to string) *Link {
	ends := [2]string{from, to}
	if w.links[ends] == nil {
		w.links[ends] = &Link{world: w}
	}
	return w.links[ends]
}

// Cut holds back all that takes the link, and makes a Connect in either direction time out.
func (l *Link) Cut() { l.cut = true }

// Heal ends a Cut. What was held back arrives, or its connection is reset.
func (l *Link) Heal() {
	l.cut = false
	for _, w := range l.held {
		w.held = false
		if l.world.oneIn(3) {
			w.from.abort()
		}
		w.deliverSoon()
	}
	l.held = nil
}

func (l *Link) travelTime() time.Duration {
	return l.world.draw(l.world.Network) + l.world.draw(l.Delay)
}
