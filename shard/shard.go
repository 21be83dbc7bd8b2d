// Package shard joins reactors into a machine: one pinned thread each, a memory budget each, and a mesh of
// lock-free queues between them. A Shard is used only on its own thread. Ordinary goroutines use the Gateway.
package shard

import (
	"cmp"
	"io"

	"go.uber.org/zap"

	"pandad/reactor"
)

// Shard is one core's share of the broker.
type Shard struct {
	*reactor.Reactor
	// ID counts from 0 to Count-1.
	ID    int
	Count int
	Log   *zap.Logger
	// Audit and AuditChanges take whole lines, and never block. A flood in one leaves the other room.
	// They are nil if there is no audit log.
	Audit, AuditChanges io.Writer
	Memory              Budget
	// Control is the group of rare flows that somebody is waiting for.
	Control *reactor.Group

	all  []*Shard
	port port
	// These lead to the gateway, and are nil without one.
	errands, logins, detached *lane
}

// Connect makes a shard of each reactor, with memory bytes each and queues of queueLength between them.
// It must return before any of the reactors turns.
func Connect(reactors []*reactor.Reactor, memory, queueLength int) []*Shard {
	all := make([]*Shard, len(reactors))
	for id, r := range reactors {
		all[id] = &Shard{
			Reactor: r, ID: id, Count: len(all), Log: zap.NewNop(), Memory: newBudget(r, memory),
			Control: r.NewGroup("control", 100),
			all:     all, port: port{reactor: r, outbound: make([]*lane, len(all))},
		}
		r.Attach(&all[id].port)
	}
	for _, from := range all {
		for _, to := range all {
			if from != to {
				l := newLane(queueLength, from.Reactor, to.Reactor)
				from.port.outbound[to.ID] = l
				to.port.inbound = append(to.port.inbound, l)
			}
		}
	}
	return all
}

// Send delivers message on the shard to, which may be this one. It never fails, blocks or calls back.
func (s *Shard) Send(to int, message Message, step Step) {
	if to == s.ID {
		s.port.sendLocal(envelope{message, step})
		return
	}
	s.port.send(s.port.outbound[to], envelope{message, step})
}

// Lane returns how many messages were sent to another shard, and how many of those it has not taken yet.
func (s *Shard) Lane(to int) (sent int64, depth int) {
	l := s.port.outbound[to]
	return l.sent, int(uint64(l.sent) - l.queue.head.Load())
}

// Congested reports whether another thread is not keeping up with this shard's messages.
// New requests should then wait for WhenClear.
func (s *Shard) Congested() bool { return s.port.congested }

// WhenClear runs task once the shard is not Congested.
func (s *Shard) WhenClear(task reactor.Task) { s.port.held.Push(task) }

// Errand is work too slow or too wasteful for a shard.
type Errand interface {
	// RunOffShard runs on an ordinary goroutine. The errand is then delivered back to its shard.
	RunOffShard()
	Message
}

// Offload has the gateway run errand, and then delivers it here with step.
// Without a gateway, as under simulation, the shard runs it itself.
func (s *Shard) Offload(errand Errand, step Step) { s.offload(s.errands, errand, step) }

func (s *Shard) offload(to *lane, errand Errand, step Step) {
	if to == nil {
		errand.RunOffShard()
		s.port.sendLocal(envelope{errand, step})
		return
	}
	s.port.send(to, envelope{errand, step})
}

// AwaitOffShard is Offload for a flow. Until it returns, work may use what the caller owns.
func (s *Shard) AwaitOffShard(f *reactor.Flow, work func()) {
	s.awaitErrand(s.errands, &flowErrand{work: work, flow: f})
}

// AwaitLoginWork is AwaitOffShard on another goroutine, so that what strangers ask for holds up nobody who has logged in.
func (s *Shard) AwaitLoginWork(f *reactor.Flow, work func()) {
	s.awaitErrand(s.logins, &flowErrand{work: work, flow: f})
}

// Load is what detached work takes. The gateway lets only so many of each kind run at once.
type Load int8

const (
	// Waits is for the network. Its callers bound it.
	Waits Load = iota + 1
	// Computes takes a core.
	Computes
	// Bulky may take much memory too.
	Bulky
)

// AwaitDetached is AwaitOffShard on a goroutine of its own, for work that other errands must not wait for.
func (s *Shard) AwaitDetached(f *reactor.Flow, load Load, work func()) {
	s.awaitErrand(s.detached, &flowErrand{work: work, flow: f, load: load})
}

func (s *Shard) awaitErrand(to *lane, errand *flowErrand) {
	s.offload(to, errand, 0)
	for !errand.done {
		errand.flow.AwaitWake()
	}
}

type flowErrand struct {
	work func()
	flow *reactor.Flow
	load Load
	done bool
}

func (e *flowErrand) RunOffShard() { e.work() }

func (e *flowErrand) Deliver(Step) {
	e.done = true
	e.flow.Wake()
}

// AwaitAll runs work as a flow on every shard at once, and returns the error of the lowest shard that had one.
// Until it returns, work may read what the caller owns, and write what is set aside for its own shard.
func (s *Shard) AwaitAll(f *reactor.Flow, work func(on *Shard, f *reactor.Flow) error) error {
	return s.AwaitSome(f, func(int) bool { return true }, work)
}

// AwaitSome is AwaitAll on the shards that chosen accepts.
func (s *Shard) AwaitSome(f *reactor.Flow, chosen func(id int) bool, work func(on *Shard, f *reactor.Flow) error) error {
	results := make([]error, s.Count)
	running := 0
	finished := MessageFunc(func() {
		running--
		f.Wake()
	})
	for _, on := range s.all {
		if !chosen(on.ID) {
			continue
		}
		running++
		s.Send(on.ID, MessageFunc(func() {
			on.Control.Go(func(f *reactor.Flow) {
				results[on.ID] = work(on, f)
				on.Send(s.ID, finished, 0)
			})
		}), 0)
	}
	for running > 0 {
		f.AwaitWake()
	}
	return cmp.Or(results...)
}
