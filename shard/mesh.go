package shard

import (
	"sync/atomic"

	"pandad/reactor"
)

// QueueLength is the usual capacity of the queue from one shard to another.
const QueueLength = 256

// Step tells a Message which of its steps to take.
type Step uint8

// Message is an operation that travels between shards. Sending hands it over: the sender leaves it alone
// until it is sent back. Messages from one shard to another arrive in the order sent.
type Message interface {
	Deliver(step Step)
}

// MessageFunc makes a function a Message, for rare work.
type MessageFunc func()

// Deliver calls f.
func (f MessageFunc) Deliver(Step) { f() }

type envelope struct {
	message Message
	step    Step
}

func deliver(e envelope) { e.message.Deliver(e.step) }

type waker interface {
	Wake()
}

// lane is the way from one thread to another.
type lane struct {
	queue            *spsc[envelope]
	sender, receiver waker
	// blocked asks the receiver to wake the sender when it has made room.
	blocked atomic.Bool

	_ [64]byte
	// backlog holds what a full queue refused. It is the sender's own, and bounded by the requests that the
	// sender has admitted: while any backlog is waiting, its shard is Congested and admits no more.
	backlog reactor.Queue[envelope]
	active  bool
	sent    int64
}

func newLane(capacity int, sender, receiver waker) *lane {
	return &lane{queue: newSPSC[envelope](capacity), sender: sender, receiver: receiver}
}

func (l *lane) send(e envelope) {
	l.sent++
	if l.backlog.Len() > 0 || !l.queue.push(e) {
		l.backlog.Push(e)
	}
}

// flush publishes what fits and reports whether that was everything.
func (l *lane) flush() bool {
	for l.backlog.Len() > 0 && l.queue.push(l.backlog.At(0)) {
		l.backlog.Pop()
	}
	complete := l.backlog.Len() == 0
	if !complete {
		l.blocked.Store(true)
	}
	l.queue.publish()
	l.receiver.Wake()
	return complete
}

func (l *lane) drain(receive func(envelope)) bool {
	if !l.queue.drain(receive) {
		return false
	}
	if l.blocked.Load() {
		l.blocked.Store(false)
		l.sender.Wake()
	}
	return true
}

// port is one shard's end of the mesh, and the reactor.Source of its loop.
type port struct {
	reactor   *reactor.Reactor
	inbound   []*lane
	outbound  []*lane // by shard id; nil for the shard itself
	active    []*lane // outbound lanes with something to flush
	local     reactor.Queue[envelope]
	congested bool
	held      reactor.Queue[reactor.Task]
}

func (p *port) send(l *lane, e envelope) {
	l.send(e)
	if !l.active {
		l.active = true
		p.active = append(p.active, l)
	}
}

func (p *port) sendLocal(e envelope) {
	if p.local.Len() == 0 {
		p.reactor.Defer(p)
	}
	p.local.Push(e)
}

// Run delivers the messages that the shard sent to itself.
func (p *port) Run() {
	for p.local.Len() > 0 {
		deliver(p.local.Pop())
	}
}

func (p *port) Drain() bool {
	worked := false
	for _, l := range p.inbound {
		worked = l.drain(deliver) || worked
	}
	return worked
}

func (p *port) Flush() {
	blocked := p.active[:0]
	for _, l := range p.active {
		if l.active = !l.flush(); l.active {
			blocked = append(blocked, l)
		}
	}
	p.active, p.congested = blocked, len(blocked) > 0
	for !p.congested && p.held.Len() > 0 {
		p.reactor.Defer(p.held.Pop())
	}
}

func (p *port) Pending() bool {
	for _, l := range p.inbound {
		if !l.queue.empty() {
			return true
		}
	}
	for _, l := range p.active {
		// The receiver may have cleared the flag since the last flush.
		l.blocked.Store(true)
		if l.queue.hasRoom() {
			return true
		}
	}
	return false
}
