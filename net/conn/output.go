package conn

import (
	"time"

	"pandad/reactor"
)

const (
	// copyBelow is the size under which copying a part is cheaper than giving the kernel one more piece.
	copyBelow = 2 << 10
	// maxCopied bounds the bytes that one send copies.
	maxCopied = 256 << 10
)

// output is one send at a time, of as many replies as are ready.
type output struct {
	op   reactor.Op
	busy bool
	// vec is the whole send. The op has what is left of it.
	vec    [][]byte
	copies *reactor.Buffer
	// whole counts the exchanges that end within the send. The next one has been taken up to offset in its part.
	whole, part, offset int

	// pinned is the memory that the connection's unsent replies hold.
	pinned     int
	progressAt time.Duration
	link       reactor.Link[Conn]
}

func (p *Part) copied() bool { return p.Pinned == 0 || len(p.Bytes) < copyBelow }

func (c *Conn) send() {
	out := &c.out
	if out.busy {
		return
	}
	for c.exchanges.Len() > 0 && c.exchanges.At(0).replied && (c.dead || c.exchanges.At(0).size == 0) {
		c.finishFirst()
	}
	if c.exchanges.Len() == 0 || !c.exchanges.At(0).replied {
		return
	}
	c.gather()
	out.op.Kind, out.op.Vec = reactor.Send, out.vec
	c.submitSend()
}

func (c *Conn) submitSend() {
	s, out := c.server, &c.out
	out.busy, out.progressAt = true, s.shard.Now()
	s.sending.PushBack(&out.link, c)
	s.sweepSoon()
	c.socket.Submit(s.shard, &out.op)
}

// gather fills vec from the ready replies, joining runs of copied parts into one piece.
func (c *Conn) gather() {
	out := &c.out
	out.copies = c.server.shard.Memory.Replies.Get(c.bytesToCopy())
	free := out.copies.Bytes()
	joining := false
	for ; out.whole < c.exchanges.Len() && c.exchanges.At(out.whole).replied; out.whole, out.part = out.whole+1, 0 {
		for parts := c.exchanges.At(out.whole).parts; out.part < len(parts); out.part, out.offset = out.part+1, 0 {
			part := &parts[out.part]
			bytes := part.Bytes[out.offset:]
			if len(out.vec) == reactor.MaxVec || part.copied() && len(free) == 0 {
				return
			}
			if !part.copied() {
				out.vec, joining = append(out.vec, bytes), false
				continue
			}
			if !joining {
				out.vec, joining = append(out.vec, free[:0]), true
			}
			size, last := copy(free, bytes), &out.vec[len(out.vec)-1]
			*last, free = (*last)[:len(*last)+size], free[size:]
			if size < len(bytes) {
				out.offset += size
				return
			}
		}
	}
}

func (c *Conn) bytesToCopy() int {
	total, first := 0, c.out.part
	for i := 0; i < c.exchanges.Len() && c.exchanges.At(i).replied; i, first = i+1, 0 {
		for _, part := range c.exchanges.At(i).parts[first:] {
			if part.copied() {
				total += len(part.Bytes)
			}
			if total >= maxCopied {
				return maxCopied
			}
		}
	}
	return total
}

type sender Conn

func (s *sender) OnComplete(op *reactor.Op) {
	c := (*Conn)(s)
	out := &c.out
	out.busy = false
	if op.Err != nil {
		c.Abort()
	} else if op.Vec = Skip(op.Vec, op.N); len(op.Vec) > 0 && !c.dead {
		c.touch()
		c.submitSend()
		return
	}
	c.server.sending.Remove(&out.link)
	out.copies.Release()
	clear(out.vec)
	out.vec, out.copies = out.vec[:0], nil
	for ; out.whole > 0; out.whole-- {
		c.finishFirst()
	}
	c.advance()
}

// Skip returns what follows the first size bytes of vec.
func Skip(vec [][]byte, size int) [][]byte {
	for len(vec) > 0 && size >= len(vec[0]) {
		size, vec = size-len(vec[0]), vec[1:]
	}
	if len(vec) > 0 {
		vec[0] = vec[0][size:]
	}
	return vec
}
