package cluster

import (
	"maps"
	"slices"
	"time"

	"pandad/reactor"
	"pandad/replica"
)

// Leadership is not in the metadata log, so that a partition fails over without it. Leaders announce themselves to all
// brokers, and an announcement counts while the shard that made it is alive.

// view is what a broker has heard. It is immutable.
type view struct {
	leads map[ID][]lead
	seen  map[int32]sighting
}

type lead struct {
	// from has no Life if nobody leads.
	from   Sender
	epoch  int32
	inSync []int32
}

// sighting is another broker in its latest start.
type sighting struct {
	boot         uint32
	life, former uint64
	// shards says which are alive.
	shards []bool
}

func (v *view) alive(broker int32) bool { return slices.Contains(v.seen[broker].shards, true) }

// viewPause is the least time between two views.
const viewPause = 2 * time.Millisecond

// watch gathers announcements on the first shard, and gives all shards the result.
type watch struct {
	controller *Controller
	view
	// owned has the topics whose leads no published view shares.
	owned     map[ID]bool
	published map[int32]uint64
	timer     reactor.Timer
	nextAt    time.Duration
}

func (w *watch) init(c *Controller) {
	*w = watch{controller: c, leads: map[ID][]lead{}, seen: map[int32]sighting{}, owned: map[ID]bool{}, published: map[int32]uint64{}}
	w.timer.Task = reactor.TaskFunc(w.publish)
}

func (w *watch) announce(from Sender, said *replica.Lead) {
	leads := w.leads[said.Topic]
	if said.Leader < 0 && int(said.Partition) >= len(leads) { // as when a topic was deleted
		return
	}
	if !w.owned[said.Topic] {
		leads, w.owned[said.Topic] = slices.Clone(leads), true
	}
	leads = append(leads, make([]lead, max(0, int(said.Partition)+1-len(leads)))...)
	switch known := &leads[said.Partition]; {
	case said.Leader >= 0 && said.Epoch >= known.epoch:
		*known = lead{from, said.Epoch, said.InSync}
	case said.Leader < 0 && known.from == from:
		*known = lead{epoch: known.epoch}
	}
	w.leads[said.Topic] = leads
	w.soon()
}

func (w *watch) sight(from Sender, alive bool) {
	known := w.seen[from.Broker]
	if known.life != from.Life {
		if !alive || from.Life == known.former && from.Boot < known.boot { // a beat can outlive its sender
			return
		}
		known = sighting{boot: from.Boot, life: from.Life, former: known.life}
		w.published[from.Broker] = 0
	}
	known.shards = slices.Concat(known.shards, make([]bool, max(0, from.Shard+1-len(known.shards))))
	known.shards[from.Shard] = alive
	w.seen[from.Broker] = known
	w.soon()
}

func (w *watch) forget(deleted []*Topic) {
	for _, t := range deleted {
		delete(w.leads, t.ID)
	}
}

// allHave reports whether every live broker has published so much of the metadata.
func (w *watch) allHave(index uint64) bool {
	for _, b := range w.controller.node.image.roster.brokers {
		if w.alive(b.ID) && w.published[b.ID] < index {
			return false
		}
	}
	return true
}

func (w *watch) soon() {
	if s := w.controller.node.Shard; !w.timer.Armed() {
		s.Arm(&w.timer, w.nextAt-s.Now())
	}
}

func (w *watch) publish() {
	first := w.controller.node
	published := &view{maps.Clone(w.leads), maps.Clone(w.seen)}
	clear(w.owned)
	w.nextAt, first.view = first.Shard.Now()+viewPause, published
	first.tellAll(func(n *Node) {
		if n != first {
			n.view = published
		}
	})
	w.controller.wakeWatchers()
}

// Map is an Image with who is alive and who leads. It is immutable, so any thread may read it.
type Map struct {
	*Image
	view *view
}

// Map returns the latest that has reached this shard.
func (n *Node) Map() Map { return Map{n.image, n.view} }

// Alive reports whether a broker is this one, or in touch with it.
func (m Map) Alive(broker int32) bool { return broker == m.self.ID || m.view.alive(broker) }

// LiveBrokers lists those that clients can use.
func (m Map) LiveBrokers() []*Broker {
	return slices.DeleteFunc(slices.Clone(m.Brokers()), func(b *Broker) bool { return !m.Alive(b.ID) })
}

// Standing is a partition as clients are told of it. Leader is -1 while there is none.
type Standing struct {
	Leader, Epoch    int32
	Replicas, InSync []int32
}

// Standing describes a partition.
func (m Map) Standing(t *Topic, index int32) Standing {
	p := m.Placement(t, index)
	s := Standing{Leader: -1, Epoch: -1, Replicas: p.Replicas}
	if p.sole() {
		broker, boot := p.Replicas[0], m.boot
		if broker != m.self.ID {
			boot = m.view.seen[broker].boot
		}
		if m.Alive(broker) {
			s.Leader, s.Epoch, s.InSync = broker, m.soleEpoch(t, p, boot), p.Replicas
		}
		return s
	}
	leads := m.view.leads[t.ID]
	if int(index) >= len(leads) {
		return s
	}
	l := &leads[index]
	s.Epoch = l.epoch
	if seen := m.view.seen[l.from.Broker]; l.from.Life != 0 && m.Broker(l.from.Broker) != nil &&
		(l.from.Broker == m.self.ID || seen.life == l.from.Life && l.from.Shard < len(seen.shards) && seen.shards[l.from.Shard]) {
		s.Leader, s.InSync = l.from.Broker, l.inSync
	}
	return s
}

// Offline returns those of replicas that are not alive.
func (m Map) Offline(replicas []int32) (offline []int32) {
	for _, broker := range replicas {
		if !m.Alive(broker) {
			offline = append(offline, broker)
		}
	}
	return offline
}

// ready reports whether a partition has a leader and all its live replicas in sync, or too few of those to get one.
func (m Map) ready(t *Topic, index int32) bool {
	s := m.Standing(t, index)
	live := len(s.Replicas) - len(m.Offline(s.Replicas))
	return s.Leader >= 0 && len(s.InSync) >= live || live <= len(s.Replicas)/2
}

// AwaitReady waits a moment for the partitions of topics, which were just made, to be usable.
func (n *Node) AwaitReady(f *reactor.Flow, names ...string) {
	deadline := n.Shard.Now() + patience
	for _, name := range names {
		for index := int32(0); n.image.clustered && n.image.ByName(name).Has(index) && n.Shard.Now() < deadline; f.AwaitTurn() {
			if n.Map().ready(n.image.ByName(name), index) {
				index++
			} else {
				f.AwaitDelay(time.Millisecond)
			}
		}
	}
}
