package conn

import (
	"crypto/tls"
	"errors"
	"io"
	"net/netip"

	"go.uber.org/zap"

	"pandad/net/tunnel"
	"pandad/reactor"
)

// A connection is a stranger until its protocol calls Trust. A stranger has one request at a time and Limits.Login
// for all of them, and gives up its place to a newer connection when the shard has no other.

const (
	// loginsAtOnce bounds the steps of logins that a shard has handed off, so that the order is fairGate's.
	loginsAtOnce = 2
	// complaintsPerSecond bounds the log lines that clients can cause on a shard.
	complaintsPerSecond = 50
)

// Arrival is an accepted socket.
type Arrival struct {
	Socket  Socket
	Address netip.Addr
	// TLS is nil for a socket that needs no handshake.
	TLS *tls.Config
	// Open is called once the connection can carry frames.
	Open func(*Conn) Protocol
	// Left, unless it is nil, is called when the socket has closed.
	Left func()
}

// Adopt takes over an accepted socket, or closes it and returns nil.
func (s *Server) Adopt(a Arrival) *Conn {
	c := &Conn{Address: a.Address, Host: hostOf(a.Address), server: s, arrival: a, socket: a.Socket}
	if s.drainer != nil || !s.makePlace(c) {
		c.closeSocket()
		return nil
	}
	c.in.op.Handler, c.out.op.Handler, c.pause.Task = (*receiver)(c), (*sender)(c), (*resumer)(c)
	c.touch()
	if !s.expiry.Armed() {
		s.shard.Arm(&s.expiry, s.limits.Idle)
	}
	if c.Distrust(); a.TLS == nil {
		c.protocol = a.Open(c)
	}
	c.advance()
	return c
}

func (s *Server) makePlace(c *Conn) bool {
	if s.all.Len() < s.limits.Connections {
		return true
	}
	oldest := s.strangers.Front()
	if oldest == nil {
		c.complain("refused a connection: this shard has its share of max.connections, of --memory or of the limit on open files", nil)
		return false
	}
	oldest.complain("closing a connection that has not logged in, to make room for another", nil)
	oldest.Abort()
	return true
}

// Trust ends the connection's time as a stranger.
func (c *Conn) Trust() { c.server.strangers.Remove(&c.stranger) }

// Distrust begins that time again.
func (c *Conn) Distrust() {
	s := c.server
	if c.dead {
		return
	}
	c.strangeAt = s.shard.Now()
	if s.strangers.PushBack(&c.stranger, c); !s.patience.Armed() {
		s.shard.Arm(&s.patience, s.limits.Login)
	}
}

func (s *Server) closeSlowStrangers() {
	for c := s.strangers.Front(); c != nil; c = s.strangers.Front() {
		if left := s.limits.Login - (s.shard.Now() - c.strangeAt); left > 0 {
			s.shard.Arm(&s.patience, left)
			return
		}
		c.complain("closing a connection that did not log in within connection.login.timeout.ms", nil)
		c.Abort()
	}
}

// shakeHands starts once the first bytes have come, so that a silent connection costs no more than any other.
func (c *Conn) shakeHands() {
	s := c.server
	h := &Handshake{Socket: &c.socket, From: c.Address, First: c.in.unserved(), Wanted: c.alive, Begin: func() *tunnel.Session {
		c.Distrust() // the wait so far was not its fault
		return tunnel.Server(c.arrival.TLS)
	}}
	c.shaking = true
	c.loginFlow = s.shard.Control.Go(func(f *reactor.Flow) {
		err := s.AwaitHandshake(f, h)
		c.shaking, c.loginFlow, c.in.start, c.in.end = false, nil, 0, 0
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			c.complain("closing a connection after a failed TLS handshake", err)
		}
		if err != nil {
			c.Abort()
		} else if !c.closing {
			c.protocol = c.arrival.Open(c)
		}
		c.advance()
	})
}

func (c *Conn) alive() bool { return !c.dead }

// Encrypted reports whether the connection has TLS.
func (c *Conn) Encrypted() bool { return c.socket.tls != nil }

// TLS describes the connection's handshake, or is nil if it had none.
func (c *Conn) TLS() *tls.ConnectionState {
	if !c.Encrypted() {
		return nil
	}
	return c.socket.tls.session.State()
}

// AwaitLoginWork runs a step of a login off the shard, unless the connection has been given up before its turn.
func (c *Conn) AwaitLoginWork(f *reactor.Flow, work func()) (ran bool) {
	c.loginFlow = f
	ran = c.server.awaitLoginWork(f, c.Address, c.alive, work)
	c.loginFlow = nil
	return ran
}

func (s *Server) awaitLoginWork(f *reactor.Flow, from netip.Addr, wanted func() bool, work func()) (ran bool) {
	if !wanted() || !s.logins.awaitEnter(f, from, wanted) {
		return false
	}
	s.shard.AwaitLoginWork(f, work)
	s.logins.leave(from)
	return true
}

func (c *Conn) complain(message string, cause error) { c.server.Complain(message, c.Address, cause) }

// Complain logs what a client has done, unless there is a flood of that. cause may be nil.
func (s *Server) Complain(message string, from netip.Addr, cause error) {
	if omitted, ok := s.complaints.Take(s.shard.Now(), complaintsPerSecond); ok {
		fields := []zap.Field{zap.Stringer("from", from), zap.Error(cause)}
		if omitted > 0 {
			fields = append(fields, zap.Int("omitted", omitted))
		}
		s.shard.Log.Info(message, fields...)
	}
}
