// Package conn serves connections, over TCP or TLS, that carry length-prefixed frames, answering each in order.
// A Server and its connections are used only on their shard.
package conn

import (
	"time"

	"pandad/reactor"
	"pandad/reactor/meter"
	"pandad/shard"
)

const (
	// stallTime is how long a client may make no progress while it holds memory that others need.
	stallTime     = time.Second
	sweepInterval = stallTime / 4
)

// Protocol is what one connection does with its frames.
type Protocol interface {
	// FrameLimit returns the greatest size of a frame that begins with these two bytes, or 0 if none may.
	FrameLimit(first, second byte) int
	// Pipelines reports whether frame may start while earlier frames that also pipeline are unanswered.
	// Any other frame runs alone.
	Pipelines(frame []byte) bool
	// Delay returns how long a frame of size bytes must stay unread, and is then asked again. head has HeadLength of them, or all.
	Delay(head []byte, size int) time.Duration
	// Serve starts on frame, by calling the connection's Begin. If it returns an error instead, the connection closes.
	Serve(frame []byte) error
	// OnClosed is the last call.
	OnClosed()
}

// Limits bound one shard's connections.
type Limits struct {
	// Connections is the most that may be open. Further ones are closed at once.
	Connections int
	// FrameBytes is the greatest size of any frame.
	FrameBytes int
	// Idle is how long a connection may go without a request.
	Idle time.Duration
	// Login is how long it may be a stranger.
	Login time.Duration
}

// Server is one shard's connections.
type Server struct {
	shard  *shard.Shard
	limits Limits

	// all, sending and filling are in order of their last progress. filling have part of a large frame.
	all, sending, filling reactor.List[Conn]
	// starved wait for memory for a large frame. One connection at a time may overdraw the account, until that frame
	// is answered, so that parts of frames can never block each other.
	starved    reactor.List[Conn]
	overdrawer *Conn
	sweep      reactor.Timer
	expiry     reactor.Timer
	drainer    *reactor.Flow
	traffic    meter.Traffic[*Conn]

	// strangers and shaking are in order of their beginning.
	strangers          reactor.List[Conn]
	shaking            reactor.List[Handshake]
	patience           reactor.Timer
	handshakes, logins fairGate
	complaints         meter.Ration
}

// NewServer returns a server without connections.
func NewServer(s *shard.Shard, limits Limits) *Server {
	server := &Server{
		shard: s, limits: limits,
		handshakes: newFairGate(maxHandshakes, maxHandshakes/4), logins: newFairGate(loginsAtOnce, loginsAtOnce),
	}
	server.sweep.Task = reactor.TaskFunc(server.closeStalled)
	server.expiry.Task = reactor.TaskFunc(server.closeIdle)
	server.patience.Task = reactor.TaskFunc(server.closeSlowStrangers)
	return server
}

func (s *Server) closeIdle() {
	for c := s.all.Front(); c != nil; c = s.all.Front() {
		if left := s.limits.Idle - (s.shard.Now() - c.activeAt); left > 0 {
			s.shard.Arm(&s.expiry, left)
			return
		}
		c.touch()
		if c.exchanges.Len() == 0 || c.out.busy {
			c.Abort()
		} else {
			c.hurry()
		}
	}
}

func (s *Server) sweepSoon() {
	if !s.sweep.Armed() {
		s.shard.Arm(&s.sweep, sweepInterval)
	}
}

// closeStalled frees the memory of stalled clients, but only when it is needed: any other client may be as slow as it likes.
func (s *Server) closeStalled() {
	stalled := s.shard.Now() - stallTime
	for c := s.filling.Front(); c != nil && c.in.progressAt <= stalled && s.starved.Len() > 0; c = s.filling.Front() {
		s.shard.Log.Warn("closing a connection that stalled in the middle of a request, to free its memory")
		c.Abort()
	}
	if s.starved.Len() > 0 {
		s.each(func(c *Conn) { c.yieldRequests(stalled) })
	}
	pinned := 0
	for c := s.sending.Front(); c != nil && c.out.progressAt <= stalled; c = c.out.link.Next() {
		pinned += c.out.pinned
	}
	for c := s.sending.Front(); pinned > s.shard.Memory.Replies.Limit()/2; c = s.sending.Front() {
		s.shard.Log.Warn("closing a connection that stopped reading its replies, to free their memory")
		pinned -= c.out.pinned
		c.Abort()
	}
	if s.cutStalledHandshakes(); s.sending.Len() > 0 || s.starved.Len() > 0 || s.handshakes.waiting > 0 {
		s.sweepSoon()
	}
}

// yieldRequests frees the memory of requests that wait behind a long poll, or behind a reply unread since stalled.
func (c *Conn) yieldRequests(stalled time.Duration) {
	switch {
	case c.dead || !c.hoards():
	case c.out.busy && c.out.progressAt <= stalled:
		c.server.shard.Log.Warn("closing a connection that stopped reading its replies, to free its requests' memory")
		c.Abort()
	default:
		c.hurry()
	}
}

// feedStarved lets waiting connections have the memory that was just freed, in order of arrival.
func (s *Server) feedStarved() {
	for c := s.starved.Front(); c != nil && (s.overdrawer == nil || s.shard.Memory.Requests.Room() >= c.in.wanted); c = s.starved.Front() {
		s.starved.Remove(&c.in.starved)
		c.grow(c.in.wanted)
		c.schedule()
	}
}

// AwaitDrained stops reading requests, answers those that have begun, and returns when all connections are closed,
// or after patience, having cut off the rest.
func (s *Server) AwaitDrained(f *reactor.Flow, patience time.Duration) {
	s.drainer = f
	s.each((*Conn).CloseAfterReplies)
	deadline := reactor.Timer{Task: f.Waker()}
	s.shard.Arm(&deadline, patience)
	for s.all.Len() > 0 && deadline.Armed() {
		f.AwaitWake()
	}
	s.shard.Disarm(&deadline)
	s.each((*Conn).Abort)
}

func (s *Server) each(visit func(*Conn)) {
	for c := s.all.Front(); c != nil; c = c.link.Next() {
		visit(c)
	}
}

// CloseSockets closes what is still open when the reactor has stopped for good.
func (s *Server) CloseSockets(closeSocket func(reactor.FD)) {
	s.each(func(c *Conn) { closeSocket(c.socket.FD) })
}
