package sim

import (
	"bytes"
	"slices"
	"syscall"

	"pandad/reactor"
)

// endpoint is a listener or a socket.
type endpoint interface {
	shutdown()
	busy() bool
}

type listener struct {
	backlog []*socket
	waiting []*request
	pending int
	ended   bool
}

func (l *listener) submit(r *request) {
	l.pending++
	l.waiting = append(l.waiting, r)
	r.release = func() {
		l.pending--
		l.waiting = slices.DeleteFunc(l.waiting, func(other *request) bool { return other == r })
	}
	l.serve()
}

func (l *listener) serve() {
	for len(l.waiting) > 0 && (l.ended || len(l.backlog) > 0) {
		r := l.waiting[0]
		l.waiting = l.waiting[1:]
		if l.ended {
			r.complete(syscall.EINVAL)
			continue
		}
		r.op.N = int(r.owner.process.open(l.backlog[0]))
		l.backlog = l.backlog[1:]
		r.complete(nil)
	}
}

func (l *listener) admit(s *socket) {
	l.backlog = append(l.backlog, s)
	l.serve()
}

func (l *listener) shutdown() {
	l.ended = true
	for _, s := range l.backlog {
		s.abort()
	}
	l.backlog = nil
	l.serve()
}

func (l *listener) busy() bool { return l.pending > 0 }

// carrier moves a socket's bytes: a Conn, or a wire to another process.
type carrier interface {
	// transmitSoon is called when the socket has room for more input.
	transmitSoon()
	// deliverSoon is called when the socket has output, or has ended.
	deliverSoon()
}

// socket is the process's end of a connection.
type socket struct {
	world    *World
	carrier  carrier
	received bytes.Buffer
	sent     bytes.Buffer
	recv     half
	send     half
	eof      bool // the other end's close has arrived
	ended    bool // by the process
	reset    bool
}

// half holds the pending operation of one direction.
type half struct {
	request *request
	blocked bool
}

func (s *socket) submit(r *request) {
	h, attempt := &s.recv, s.tryRecv
	if r.op.Kind == reactor.Send {
		h, attempt = &s.send, s.trySend
	}
	if h.request != nil {
		violation("two operations of kind %d are pending on socket %d", r.op.Kind, r.op.FD)
	}
	if r.op.Kind == reactor.Recv && len(r.op.Buf) == 0 {
		violation("Recv into an empty buffer on socket %d", r.op.FD)
	}
	h.request = r
	r.run = func() { h.blocked = !attempt(r) }
	r.release = func() { *h = half{} }
	s.world.schedule(&r.event, s.world.now+s.world.upTo(s.world.Network.Min))
}

// unblock lets waiting operations try again.
func (s *socket) unblock(halves ...*half) {
	for _, h := range halves {
		if h.blocked {
			h.blocked = false
			s.world.schedule(&h.request.event, s.world.now)
		}
	}
}

func (s *socket) tryRecv(r *request) bool {
	switch {
	case s.reset:
		r.complete(syscall.ECONNRESET)
	case s.received.Len() > 0:
		r.op.N = copy(r.op.Buf, s.received.Next(len(r.op.Buf)))
		s.carrier.transmitSoon()
		r.complete(nil)
	case s.eof || s.ended:
		r.complete(nil)
	default:
		return false
	}
	return true
}

func (s *socket) trySend(r *request) bool {
	room := s.world.SocketBuffer - s.sent.Len()
	switch {
	case s.reset || s.ended:
		r.complete(syscall.EPIPE)
	case room > 0:
		r.op.N = s.world.fragment(min(room, r.op.VecLen()))
		left := r.op.N
		for _, piece := range r.op.Vec {
			taken := min(left, len(piece))
			s.sent.Write(piece[:taken])
			left -= taken
		}
		s.carrier.deliverSoon()
		r.complete(nil)
	default:
		return false
	}
	return true
}

func (s *socket) shutdown() {
	s.ended = true
	s.unblock(&s.recv, &s.send)
	s.carrier.deliverSoon()
}

// abort resets the connection, losing what is on its way in both directions.
func (s *socket) abort() {
	s.reset = true
	s.sent.Reset()
	s.shutdown()
}

func (s *socket) busy() bool { return s.recv.request != nil || s.send.request != nil }

// fragment returns how many of n bytes travel together: mostly all, sometimes so few that a length prefix is split.
func (w *World) fragment(n int) int {
	switch {
	case n <= 1 || !w.oneIn(4):
		return n
	case w.oneIn(3):
		return 1 + w.random.IntN(min(n, 8))
	default:
		return 1 + w.random.IntN(n)
	}
}
