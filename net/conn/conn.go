package conn

import (
	"net/netip"
	"time"

	"pandad/reactor"
	"pandad/reactor/meter"
	"pandad/shard"
)

// What one connection may have in progress. Beyond either bound its next frame waits in the socket.
const (
	maxExchanges     = 256
	maxExchangeBytes = 16 << 20
)

// Call is the protocol's side of an Exchange.
type Call interface {
	// Hurry asks a call that is waiting for something optional to reply soon, because the connection is closing
	// or others need its memory. It may be called more than once.
	Hurry()
	// Finish says that the connection is done with the reply, sent or not. It is the last use of the Exchange.
	Finish()
}

// Part is a run of a reply's bytes.
type Part struct {
	Bytes []byte
	// Pinned is the size of the pool buffer that holds the bytes, or 0 if they are on the Go heap.
	Pinned int
}

// Exchange is one request and its reply. A Call embeds it.
type Exchange struct {
	// These are the times of the frame's first byte, of Begin and of Reply.
	ArrivedAt, BegunAt, RepliedAt time.Duration

	conn      *Conn
	call      Call
	frame     *reactor.Buffer
	frameSize int
	// charged is the heap that the call holds until Reply.
	charged int
	// overdrawn says that the frame is the one that the server's account was overdrawn for.
	overdrawn bool

	replied      bool
	parts        []Part
	size, pinned int
}

// Conn is one connection.
type Conn struct {
	Client Client
	// Address is the client's, or zero if it had gone before it was accepted. Host is the same as Kafka shows one.
	Address netip.Addr
	Host    string

	usage   meter.Usage
	server  *Server
	arrival Arrival
	socket  Socket
	// protocol is nil until the handshake is over.
	protocol Protocol
	in       input
	out      output

	// exchanges are in order of arrival, and leave once their replies are sent.
	exchanges     reactor.Queue[*Exchange]
	exchangeBytes int
	// pipelining says that all exchanges are of frames that pipeline.
	pipelining bool

	// closing takes no more frames; dead sends nothing more either.
	closing, dead, closed bool
	scheduled             bool
	activeAt              time.Duration
	link                  reactor.Link[Conn]

	stranger  reactor.Link[Conn]
	strangeAt time.Duration
	shaking   bool
	// loginFlow may be waiting for its turn.
	loginFlow *reactor.Flow
	// pause is armed while the protocol delays the next frame.
	pause reactor.Timer
}

// Shard returns the connection's.
func (c *Conn) Shard() *shard.Shard { return c.server.shard }

func (c *Conn) touch() {
	c.activeAt = c.server.shard.Now()
	c.server.all.PushBack(&c.link, c)
}

// Begin makes e the exchange of the frame that is being served. The frame stays valid until Reply.
func (c *Conn) Begin(e *Exchange, call Call) {
	c.in.buffer.Retain()
	*e = Exchange{conn: c, call: call, frame: c.in.buffer, frameSize: c.in.lastFrame, overdrawn: c.in.overdrawn}
	e.ArrivedAt, e.BegunAt, c.in.firstByteAt = c.in.firstByteAt, c.server.shard.Now(), c.in.lastByteAt
	if c.in.overdrawn {
		// Only the exchange keeps the buffer, so that its reply really repays the overdraft.
		c.in.overdrawn = false
		c.moveTo(c.server.shard.Memory.Scratch.Get(len(c.in.unserved())))
	}
	c.exchanges.Push(e)
	c.exchangeBytes += e.frameSize
}

// Charge counts heap that the call holds until Reply as the frame's, since a decoded request can be far larger.
func (e *Exchange) Charge(bytes int) {
	e.charged += bytes
	e.conn.exchangeBytes += bytes
	e.conn.server.shard.Memory.Requests.Charge(bytes)
}

// FrameSize returns the request's.
func (e *Exchange) FrameSize() int { return e.frameSize }

// Conn returns the exchange's connection.
func (e *Exchange) Conn() *Conn { return e.conn }

// Reply sends parts, which may be none, after all earlier replies. They stay frozen until the call's Finish.
func (e *Exchange) Reply(parts []Part) {
	c, s := e.conn, e.conn.server
	e.replied, e.parts, e.RepliedAt = true, parts, s.shard.Now()
	for _, part := range parts {
		e.size += len(part.Bytes)
		e.pinned += max(part.Pinned, len(part.Bytes))
	}
	s.shard.Memory.Replies.Charge(e.size)
	c.out.pinned += e.pinned
	s.traffic.Add(e.RepliedAt, c, &c.usage, e.frameSize+e.size)

	e.frame.Release()
	e.Charge(-e.charged)
	c.exchangeBytes -= e.frameSize
	if e.overdrawn {
		s.overdrawer = nil
	}
	s.feedStarved()
	c.schedule()
}

func (c *Conn) finishFirst() {
	e := c.exchanges.Pop()
	c.server.shard.Memory.Replies.Charge(-e.size)
	c.out.pinned -= e.pinned
	e.call.Finish()
}

// schedule has the connection advance at the end of the turn, so that one send carries all of the turn's replies.
func (c *Conn) schedule() {
	if !c.scheduled {
		c.scheduled = true
		c.server.shard.AtTurnEnd((*advancer)(c))
	}
}

type advancer Conn

func (a *advancer) Run() {
	a.scheduled = false
	(*Conn)(a).advance()
}

type resumer Conn

func (r *resumer) Run() { (*Conn)(r).advance() }

// advance does whatever the connection can do next. Every event ends in it.
func (c *Conn) advance() {
	if c.closed || c.shaking {
		return
	}
	if c.protocol == nil && !c.closing && len(c.in.unserved()) > 0 {
		c.shakeHands()
		return
	}
	c.send()
	c.serveFrames()
	if !c.closing {
		c.receive()
		return
	}
	if c.exchanges.Len() == 0 {
		c.Abort()
		if !c.in.busy && !c.out.busy {
			c.close()
		}
	}
}

func (c *Conn) serveFrames() {
	for !c.closing && !c.holding() {
		frame, err := c.nextFrame()
		if err == nil && frame == nil {
			if c.in.ended && !c.holding() {
				c.CloseAfterReplies()
			}
			return
		}
		if err == nil {
			pipelines := c.protocol.Pipelines(frame)
			if !c.mayBegin(pipelines) {
				if c.in.ended {
					c.hurry()
				}
				return
			}
			c.pipelining = pipelines
			c.consumeFrame(len(frame))
			err = c.protocol.Serve(frame)
		}
		if err != nil {
			c.Refuse(err)
		}
	}
}

// holding reports that the next frame may not be looked at yet. What a stranger may send depends on its last request.
func (c *Conn) holding() bool { return c.pause.Armed() || c.stranger.Linked() && c.exchanges.Len() > 0 }

func (c *Conn) mayBegin(pipelines bool) bool {
	s := c.server.shard
	if s.Congested() {
		if !c.scheduled {
			c.scheduled = true
			s.WhenClear((*advancer)(c))
		}
		return false
	}
	return c.exchanges.Len() == 0 || pipelines && c.pipelining && c.exchanges.Len() < maxExchanges &&
		c.exchangeBytes+c.out.pinned < min(maxExchangeBytes, s.Memory.Requests.Limit()/4)
}

// Refuse closes the connection because of a bad request, once the earlier ones are answered.
func (c *Conn) Refuse(cause error) {
	c.complain("closing a connection after a bad request", cause)
	c.CloseAfterReplies()
}

// CloseAfterReplies takes no more frames, and closes the connection once those that have begun are answered.
func (c *Conn) CloseAfterReplies() {
	if c.closing {
		return
	}
	c.closing = true
	c.server.shard.Disarm(&c.pause)
	c.server.starved.Remove(&c.in.starved)
	c.server.filling.Remove(&c.in.filling)
	c.hurry()
	c.schedule()
}

func (c *Conn) hurry() {
	for i := range c.exchanges.Len() {
		if e := c.exchanges.At(i); !e.replied {
			e.call.Hurry()
		}
	}
}

// hoards reports whether the connection's requests hold memory that a starved connection could use.
func (c *Conn) hoards() bool {
	held := c.exchangeBytes
	if c.in.buffer != nil {
		held += len(c.in.buffer.Bytes())
	}
	// A small frame can keep the large buffer in which it arrived.
	if c.exchanges.Len() > 0 && !c.exchanges.At(0).replied {
		held += len(c.exchanges.At(0).frame.Bytes())
	}
	return held > 2*burstBuffer || c.server.overdrawer == c
}

// Receiving reports whether bytes have arrived since it was last asked, or are being left in the socket.
func (c *Conn) Receiving() bool {
	arrived := c.in.lastByteAt != c.in.askedAt
	c.in.askedAt = c.in.lastByteAt
	return arrived || !c.in.busy
}

// Abort gives up on the client. The connection closes when the kernel and the calls have let go of its buffers.
func (c *Conn) Abort() {
	if !c.dead {
		c.dead = true
		c.server.sending.Remove(&c.out.link)
		if c.server.strangers.Remove(&c.stranger); c.loginFlow != nil {
			c.loginFlow.Wake()
		}
		c.server.shard.Backend().ShutdownSocket(c.socket.FD)
		c.CloseAfterReplies()
	}
}

func (c *Conn) closeSocket() {
	c.socket.Release()
	if c.server.shard.Backend().CloseSocket(c.socket.FD); c.arrival.Left != nil {
		c.arrival.Left()
	}
}

func (c *Conn) close() {
	s := c.server
	c.closed = true
	c.closeSocket()
	s.all.Remove(&c.link)
	if c.protocol != nil {
		c.protocol.OnClosed()
	}
	if c.in.buffer != nil {
		c.in.buffer.Release()
	}
	if c.in.overdrawn {
		s.overdrawer = nil
	}
	s.feedStarved()
	if s.drainer != nil {
		s.drainer.Wake()
	}
}
