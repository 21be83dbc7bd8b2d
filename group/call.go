package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"

	"pandad/cluster"
	"pandad/reactor"
	"pandad/shard"
)

// Refusal is an error as a reply carries it.
type Refusal = cluster.Refusal

// plainly is for the replies that have no place for a message.
func plainly(code *kerr.Error) *Refusal {
	if code == nil {
		return nil
	}
	return &Refusal{Code: code, Message: code.Description}
}

// Operation is a question for one coordinator, and the place for its answer.
type Operation interface {
	// Refuse replaces the answer with an error.
	Refuse(*Refusal)

	// authorize returns why the caller may not ask this.
	authorize(*access.Permit) *Refusal
	partition(partitions int32) int32
	// run replaces the answer, or parks the call, or returns why it did neither. A call may run more than once.
	run(*coordinator, *Call) *Refusal
}

// Exchange is an Operation that is a whole request.
type Exchange interface {
	Operation
	Messages() (kmsg.Request, kmsg.Response)
}

// Waiter is told, on the shard that submitted a call, when its Operation has the answer.
type Waiter interface {
	OnAnswered()
}

// Call takes an Operation to its coordinator and back. Until then the caller leaves it alone, but for Hurry,
// and keeps the bytes that the request borrows.
type Call struct {
	Operation  Operation
	ClientID   []byte
	ClientHost string
	Permit     access.Permit
	Waiter     Waiter
	// AnswerBytes estimates the size of an answer that can be far larger than its question.
	AnswerBytes int

	// Only the shard that submitted the call writes these.
	origin, destination *Service
	topic               cluster.ID
	index               int32
	authorized, hurried bool

	// slot is where a parked call is remembered.
	slot     **Call
	link     reactor.Link[Call]
	answered bool
}

const (
	stepArrive shard.Step = iota
	stepReroute
	stepAnswer
)

// Submit starts call. Without the offsets topic it is refused, so that the client sends FindCoordinator.
func (s *Service) Submit(call *Call) {
	call.origin, call.destination = s, nil
	if allowed := call.Authorize(); !allowed || s.topic == nil {
		if allowed {
			call.Operation.Refuse(plainly(kerr.NotCoordinator))
		}
		s.shard.Send(s.shard.ID, call, stepAnswer)
		return
	}
	call.topic, call.index = s.topic.ID, call.Operation.partition(s.Partitions())
	call.destination = s.all[s.topic.ShardOf(call.index, s.shard.Count)]
	s.shard.Send(call.destination.shard.ID, call, stepArrive)
	if call.hurried {
		call.sendHurry()
	}
}

// Authorize reports whether the caller may ask, and else refuses the operation. Submit does so too, but for a large
// request it is better done first, off the shard.
func (call *Call) Authorize() bool {
	if !call.authorized {
		why := call.Operation.authorize(&call.Permit)
		if call.authorized = why == nil; why != nil {
			call.Operation.Refuse(why)
		}
	}
	return call.authorized
}

// Deliver makes a Call a shard.Message.
func (call *Call) Deliver(step shard.Step) {
	switch step {
	case stepArrive:
		call.destination.receive(call)
	case stepReroute:
		call.origin.Submit(call)
	case stepAnswer:
		call.destination = nil
		call.Waiter.OnAnswered()
	}
}

// Hurry ends a wait for other members, with an error that makes the client try again.
func (call *Call) Hurry() {
	if !call.hurried && call.destination != nil {
		call.sendHurry()
	}
	call.hurried = true
}

func (call *Call) sendHurry() {
	to := call.destination
	call.origin.shard.Send(to.shard.ID, shard.MessageFunc(func() { to.hurry(call) }), 0)
}

// hurry must not look into a call that has left the shard.
func (s *Service) hurry(call *Call) {
	if _, here := s.parkable[call]; !here {
		return
	}
	s.parkable[call] = true
	if call.slot != nil {
		c := s.coordinators[call.index]
		c.turnAway(call.slot, kerr.NotCoordinator)
		c.settle()
	}
}

func (s *Service) receive(call *Call) {
	switch {
	case !s.running:
		s.fail(call, plainly(kerr.NotCoordinator))
	case s.topic != nil && s.topic.ID == call.topic && s.coordinators[call.index] == nil && s.topic.ShardOf(call.index, s.shard.Count) == s.shard.ID:
		s.fail(call, plainly(kerr.NotCoordinator))
	case s.topic == nil || s.topic.ID != call.topic || s.coordinators[call.index] == nil:
		s.reroute(call) // one of the two shards is about to get a new image
	default:
		switch call.Operation.(type) {
		case *Join, *Sync:
			s.parkable[call] = false
		}
		s.coordinators[call.index].receive(call)
	}
}

func (s *Service) reroute(call *Call) { s.sendBack(call, stepReroute) }

func (s *Service) reply(call *Call) { s.sendBack(call, stepAnswer) }

func (s *Service) fail(call *Call, why *Refusal) {
	call.Operation.Refuse(why)
	s.reply(call)
}

func (s *Service) sendBack(call *Call, step shard.Step) {
	delete(s.parkable, call)
	s.shard.Send(call.origin.shard.ID, call, step)
}
