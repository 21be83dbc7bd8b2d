package sim

import "bytes"

// Conn is a test's end of a connection. Its callbacks run between turns, never inside one of its methods.
type Conn struct {
	world    *World
	socket   *socket
	onData   func([]byte)
	onClose  func()
	unsent   bytes.Buffer
	transmit event
	deliver  event
	paused   bool
	closed   bool
}

// Dial connects to the process's listener. onData gets each fragment that arrives, valid during the call.
// onClose is called once if the process refuses, closes or resets the connection before the test does.
func (p *Process) Dial(onData func([]byte), onClose func()) *Conn {
	c := &Conn{world: p.world, onData: onData, onClose: onClose}
	c.socket = &socket{world: p.world, carrier: c}
	c.transmit.run, c.deliver.run = c.transmitFragment, c.deliverFragment
	p.world.After(p.world.draw(p.world.Network), func() {
		if p.listener.ended {
			c.socket.abort()
			return
		}
		p.listener.admit(c.socket)
	})
	return c
}

// Write queues a copy of data, however much is waiting.
func (c *Conn) Write(data []byte) {
	if !c.closed {
		c.unsent.Write(data)
		c.transmitSoon()
	}
}

// Unsent returns the written bytes that the process's socket has not taken.
func (c *Conn) Unsent() int { return c.unsent.Len() }

// Pause stops reading, so that the process's sends block once its socket is full.
func (c *Conn) Pause() { c.paused = true }

// Resume ends a Pause.
func (c *Conn) Resume() {
	c.paused = false
	c.deliverSoon()
}

// Close ends the stream after what was written. Bytes that arrive later reset the connection.
func (c *Conn) Close() {
	c.closed = true
	c.transmitSoon()
	c.Resume()
}

// Reset ends the connection at once, losing what is on its way.
func (c *Conn) Reset() {
	c.closed = true
	c.socket.abort()
}

func (c *Conn) transmitSoon() {
	if c.unsent.Len() > 0 || c.closed && !c.socket.eof {
		c.travel(&c.transmit)
	}
}

func (c *Conn) deliverSoon() {
	if c.socket.sent.Len() > 0 || c.socket.ended && !c.closed {
		c.travel(&c.deliver)
	}
}

func (c *Conn) travel(e *event) {
	if !e.scheduled() {
		c.world.schedule(e, c.world.now+c.world.draw(c.world.Network))
	}
}

func (c *Conn) transmitFragment() {
	s := c.socket
	room := c.world.SocketBuffer - s.received.Len()
	switch {
	case s.ended:
		c.unsent.Reset()
		return
	case c.unsent.Len() == 0:
		s.eof = c.closed
	case room > 0:
		s.received.Write(c.unsent.Next(c.world.fragment(min(room, c.unsent.Len()))))
		c.transmitSoon()
	}
	s.unblock(&s.recv)
}

func (c *Conn) deliverFragment() {
	s := c.socket
	switch {
	case c.paused:
	case c.closed:
		if s.sent.Len() > 0 {
			s.abort()
		}
	case s.sent.Len() > 0:
		c.onData(s.sent.Next(c.world.fragment(s.sent.Len())))
		s.unblock(&s.send)
		c.deliverSoon()
	case s.ended:
		c.closed = true
		c.onClose()
	}
}
