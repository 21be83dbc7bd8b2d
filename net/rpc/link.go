package rpc

import (
	"encoding/binary"

	"go.uber.org/zap"

	"pandad/net/conn"
	"pandad/reactor"
	"pandad/storage"
)

const (
	// Beyond congestedBytes no more batches are queued, and beyond maxQueued the connection is given up.
	congestedBytes = 2 << 20
	maxQueued      = 2 * maxFrame
	// frameBytes ends a frame, so that its receiver can start on it.
	frameBytes = 256 << 10
	copyBelow  = 2 << 10
	copyBuffer = 32 << 10
	// A connection is made anew after stuckBeats without progress or without a word from its broker: the kernel's own
	// retries could take minutes to notice that the network is back.
	stuckBeats = 15
)

// link is the way to one broker, over one connection at a time.
type link struct {
	server  *Server
	broker  int32
	address string
	stream  *stream

	dialling, dropped bool
	// complaint is the last reason for a failure that was logged.
	complaint string
}

func (l *link) dial() {
	if l.dialling || l.stream != nil {
		return
	}
	s := l.server
	l.dialling = true
	s.shard.Control.Go(func(f *reactor.Flow) {
		k, answer, err := s.awaitOpen(f, l.address, s.node.Greeting(l.broker), questionPatience)
		if err == nil {
			if err = s.node.Welcome(answer); err != nil || l.dropped {
				s.close(k)
			}
		}
		if l.dialling = false; err != nil && err.Error() != l.complaint {
			l.complaint = err.Error()
			s.shard.Log.Warn("cannot connect to a broker", zap.Int32("broker", l.broker), zap.String("address", l.address), zap.Error(err))
		}
		if err == nil && !l.dropped {
			l.stream, l.complaint = newStream(l, k), ""
			s.Beat()
			s.node.Replicas.Connected(l.broker)
		}
	})
}

func (l *link) disconnect() {
	if l.stream != nil {
		l.stream.end()
	}
}

func (l *link) tick() {
	st := l.stream
	if st == nil {
		l.dial()
		return
	}
	if st.stuck++; !st.sending {
		st.stuck = 0
	}
	if st.unanswered++; l.server.node.Replicas.Alive(l.broker) {
		st.unanswered = 0
	}
	if max(st.stuck, st.unanswered) >= stuckBeats {
		st.end()
	}
}

// stream is one connection of a link.
type stream struct {
	link   *link
	socket conn.Socket

	// pieces are whole frames, and then the one that is being filled. Each holds a reference to its buffer.
	pieces reactor.Queue[*storage.Piece]
	spares reactor.Spares[storage.Piece]
	queued int
	// frameHead is the length of that frame, which has frameSize bytes so far.
	frameHead []byte
	frameSize int
	// Small parts are copied to free, the rest of copies. joinable is the last piece, if it ends where free begins.
	copies   *reactor.Buffer
	free     []byte
	joinable *storage.Piece

	out, in            reactor.Op
	vec                [][]byte
	taken              int
	probe              *reactor.Buffer
	sending, receiving bool
	ended              bool
	stuck, unanswered  int
}

// newStream also starts a receive, which completes only when the connection ends.
func newStream(l *link, k conn.Socket) *stream {
	s := l.server.shard
	st := &stream{link: l, socket: k, probe: s.Memory.Scratch.Get(1), receiving: true}
	st.in = reactor.Op{Kind: reactor.Recv, Buf: st.probe.Bytes(), Handler: st}
	k.Submit(s, &st.in)
	return st
}

func (st *stream) add(head []byte, payload []storage.Piece) {
	size := len(head)
	for _, piece := range payload {
		size += len(piece.Bytes)
	}
	if st.frameHead == nil {
		st.frameHead = st.reserve(4)
	}
	binary.BigEndian.PutUint32(st.reserve(4), uint32(size))
	st.copy(head)
	for _, piece := range payload {
		if len(piece.Bytes) < copyBelow {
			st.copy(piece.Bytes)
			piece.Buffer.Release()
		} else {
			st.push(piece)
			st.queued, st.joinable = st.queued+len(piece.Bytes), nil
		}
	}
	if st.frameSize += 4 + size; st.frameSize >= frameBytes {
		st.endFrame()
	}
	if st.queued > maxQueued+st.link.server.node.Settings.MaxRequestBytes {
		st.end()
	}
}

func (st *stream) push(piece storage.Piece) *storage.Piece {
	held := st.spares.Get()
	*held = piece
	st.pieces.Push(held)
	return held
}

// reserve queues size bytes, at most copyBuffer, for the caller to fill.
func (st *stream) reserve(size int) []byte {
	if len(st.free) < size {
		if st.copies != nil {
			st.copies.Release()
		}
		st.copies = st.link.server.shard.Memory.Scratch.Get(copyBuffer)
		st.free, st.joinable = st.copies.Bytes(), nil
	}
	if st.joinable == nil {
		st.copies.Retain()
		st.joinable = st.push(storage.Piece{Buffer: st.copies, Bytes: st.free[:0]})
	}
	reserved := st.free[:size]
	st.joinable.Bytes = st.joinable.Bytes[:len(st.joinable.Bytes)+size]
	st.free, st.queued = st.free[size:], st.queued+size
	return reserved
}

func (st *stream) copy(data []byte) {
	for len(data) > 0 {
		data = data[copy(st.reserve(min(len(data), copyBuffer)), data):]
	}
}

func (st *stream) endFrame() {
	if st.frameHead != nil {
		binary.BigEndian.PutUint32(st.frameHead, uint32(st.frameSize))
		st.frameHead, st.frameSize = nil, 0
	}
}

func (st *stream) send() {
	if st.sending || st.pieces.Len() == 0 {
		return
	}
	st.endFrame()
	st.vec, st.joinable = st.vec[:0], nil
	for st.taken = 0; st.taken < min(st.pieces.Len(), reactor.MaxVec); st.taken++ {
		st.vec = append(st.vec, st.pieces.At(st.taken).Bytes)
	}
	st.out, st.sending = reactor.Op{Kind: reactor.Send, Vec: st.vec, Handler: st}, true
	st.socket.Submit(st.link.server.shard, &st.out)
}

func (st *stream) OnComplete(op *reactor.Op) {
	s := st.link.server
	if op == &st.in {
		st.receiving = false
	} else {
		st.sending = false
	}
	if op == &st.in || op.Err != nil || st.ended {
		st.end()
		return
	}
	congested := st.queued >= congestedBytes
	st.stuck, st.queued = 0, st.queued-op.N
	if op.Vec = conn.Skip(op.Vec, op.N); len(op.Vec) > 0 {
		st.sending = true
		st.socket.Submit(s.shard, op)
	} else {
		st.release(st.taken)
		s.flushSoon()
	}
	if congested && st.queued < congestedBytes {
		s.node.Replicas.Drained(st.link.broker)
	}
}

func (st *stream) release(count int) {
	for range count {
		piece := st.pieces.Pop()
		piece.Buffer.Release()
		st.spares.Put(piece)
	}
}

// end gives the connection up. It closes once the kernel has let go of its buffers.
func (st *stream) end() {
	s := st.link.server
	if !st.ended {
		st.ended, st.link.stream = true, nil
		s.shard.Backend().ShutdownSocket(st.socket.FD)
	}
	if st.sending || st.receiving {
		return
	}
	st.release(st.pieces.Len())
	if st.probe.Release(); st.copies != nil {
		st.copies.Release()
	}
	s.close(st.socket)
}
