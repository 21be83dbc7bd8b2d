package conn

import (
	"encoding/binary"
	"fmt"
	"time"

	"pandad/reactor"
)

const (
	sizeLength = 4
	// minFrame covers the bytes that Protocol.FrameLimit looks at.
	minFrame = 2
	// HeadLength is how much of a frame Protocol.Delay sees.
	HeadLength = 300
	// idleBuffer is all that a connection holds between frames, unless it sends many small ones.
	idleBuffer  = reactor.BlockSize
	burstBuffer = 32 << 10
	// lookahead is read beyond a large frame, to learn the next one's size without another system call.
	lookahead = 512
	// A frame's buffer grows to growthFactor times what has arrived, so a size that is only claimed costs little.
	growthFactor = 16
	// minProgress is how much of a frame must arrive in stallTime. A trickle would keep the overdraft for ever.
	minProgress = 32 << 10
)

// input is the bytes that have arrived and are not served yet: buffer's from start to end.
type input struct {
	op         reactor.Op
	busy       bool
	ended      bool
	buffer     *reactor.Buffer
	start, end int
	// admitted says that the protocol does not delay the frame at start.
	admitted bool
	// firstByteAt and lastByteAt are when those bytes arrived.
	firstByteAt, lastByteAt time.Duration
	// askedAt was lastByteAt at the last call of Receiving.
	askedAt time.Duration

	// lastFrame and largestFrame are sizes that this client has really sent.
	lastFrame, largestFrame int
	// wanted is the size of the buffer that a starved connection waits for.
	wanted           int
	overdrawn        bool
	starved, filling reactor.Link[Conn]
	// arrived counts the bytes since progressAt.
	arrived    int
	progressAt time.Duration
}

func (in *input) unserved() []byte {
	if in.buffer == nil {
		return nil
	}
	return in.buffer.Bytes()[in.start:in.end]
}

// frameLength returns the next frame's length with its size field, or as much as is needed to know and check it.
func (in *input) frameLength() int {
	if data := in.unserved(); len(data) >= sizeLength+minFrame {
		size := int(binary.BigEndian.Uint32(data))
		if !in.admitted {
			size = min(size, HeadLength)
		}
		return sizeLength + size
	}
	return sizeLength + minFrame
}

// nextFrame returns the next frame without its size, or nil if it has not all arrived.
func (c *Conn) nextFrame() ([]byte, error) {
	data := c.in.unserved()
	if len(data) < sizeLength {
		return nil, nil
	}
	size, limit := int(int32(binary.BigEndian.Uint32(data))), c.server.limits.FrameBytes
	if len(data) >= sizeLength+minFrame {
		limit = min(limit, c.protocol.FrameLimit(data[sizeLength], data[sizeLength+1]))
	}
	switch {
	case limit == 0:
		return nil, fmt.Errorf("a frame starts with %x, which this broker does not serve, or not before a login", data[sizeLength:sizeLength+minFrame])
	case size < minFrame || size > limit:
		return nil, fmt.Errorf("a frame claims %d bytes, and the limit is %d", size, limit)
	case !c.admit(data[sizeLength:], size) || len(data) < sizeLength+size:
		return nil, nil
	}
	return data[sizeLength : sizeLength+size : sizeLength+size], nil
}

// admit reports whether the frame that data begins may be read on.
func (c *Conn) admit(data []byte, size int) bool {
	in, s, head := &c.in, c.server, min(size, HeadLength)
	if in.admitted || len(data) < head {
		return in.admitted
	}
	delay := c.protocol.Delay(data[:head], size)
	if in.admitted = delay <= 0; !in.admitted {
		s.shard.Arm(&c.pause, delay)
		if !in.busy && len(in.buffer.Bytes()) > burstBuffer && len(data) < burstBuffer { // the last frame's, which others may need
			c.moveTo(s.shard.Memory.Requests.Get(sizeLength + len(data)))
			s.feedStarved()
		}
	}
	return in.admitted
}

func (c *Conn) consumeFrame(size int) {
	in := &c.in
	in.start, in.admitted = in.start+sizeLength+size, false
	in.lastFrame, in.largestFrame = size, max(in.largestFrame, size)
	c.touch()
}

// receive asks for more bytes, if there is a place for them.
func (c *Conn) receive() {
	in, s := &c.in, c.server
	if in.busy || in.ended || in.starved.Linked() || c.holding() {
		return
	}
	have, need := len(in.unserved()), in.frameLength()
	// With a whole frame waiting its turn, reading on in the same buffer only serves to notice a close.
	// An overdrawn buffer is left alone, since Begin gives it up.
	if have < need && !c.makeRoom(have, need) || have >= need && in.overdrawn {
		return
	}
	space := in.buffer.Bytes()
	if len(space) > burstBuffer {
		space = space[:min(len(space), in.start+need+lookahead)]
	}
	if len(space) <= in.end {
		return
	}
	if have < need && need > idleBuffer && !in.filling.Linked() {
		in.arrived, in.progressAt = 0, s.shard.Now()
		s.filling.PushBack(&in.filling, c)
	}
	in.op.Kind, in.op.Buf, in.busy = reactor.Recv, space[in.end:], true
	c.socket.Submit(s.shard, &in.op)
}

// makeRoom finds a place for more of a frame that needs need bytes. It reports false if the connection must wait.
func (c *Conn) makeRoom(have, need int) bool {
	in, s := &c.in, c.server
	requests := s.shard.Memory.Requests
	capacity := 0
	if in.buffer != nil {
		capacity = len(in.buffer.Bytes())
		if have == 0 && !in.buffer.Shared() {
			in.start, in.end = 0, 0
		}
	}
	if need <= idleBuffer {
		size, account := idleBuffer, s.shard.Memory.Scratch
		if in.lastFrame > idleBuffer/8 && in.lastFrame <= burstBuffer/4 && requests.Room() > requests.Limit()/2 {
			size, account = burstBuffer, requests
		}
		if capacity > size || capacity-in.start < max(need, min(in.lastFrame+sizeLength, size)) || capacity < size && have == 0 {
			c.moveTo(account.Get(size))
			s.feedStarved()
		}
		return true
	}

	size := min(need+lookahead, max(growthFactor*have, 2*in.largestFrame, 2*idleBuffer))
	if room := capacity - in.start; room >= need || room > have && size < need {
		return true
	}
	if in.overdrawn || s.starved.Len() == 0 && (requests.Room() >= size || s.overdrawer == nil) {
		c.grow(size)
		return true
	}
	in.wanted = size
	s.filling.Remove(&in.filling)
	s.starved.PushBack(&in.starved, c)
	s.sweepSoon()
	s.feedStarved()
	return false
}

// grow moves to a buffer for a large frame, overdrawing the account if it must.
func (c *Conn) grow(size int) {
	requests := c.server.shard.Memory.Requests
	if requests.Room() < size {
		c.server.overdrawer, c.in.overdrawn = c, true
	}
	c.moveTo(requests.Get(size))
}

func (c *Conn) moveTo(buffer *reactor.Buffer) {
	in := &c.in
	end := copy(buffer.Bytes(), in.unserved())
	if in.buffer != nil {
		in.buffer.Release()
	}
	in.buffer, in.start, in.end = buffer, 0, end
}

type receiver Conn

func (r *receiver) OnComplete(op *reactor.Op) {
	c := (*Conn)(r)
	c.in.busy = false
	if op.Err != nil || op.N == 0 {
		// Whole frames that have arrived are still served: an acks=0 producer need not wait before it closes.
		c.in.ended = true
	} else {
		if c.in.lastByteAt = c.server.shard.Now(); c.in.start == c.in.end {
			c.in.firstByteAt = c.in.lastByteAt
		}
		c.in.end += op.N
		c.in.arrived += op.N
	}
	if c.in.filling.Linked() && (c.in.ended || c.in.arrived >= minProgress || len(c.in.unserved()) >= c.in.frameLength()) {
		c.server.filling.Remove(&c.in.filling)
	}
	c.advance()
}
