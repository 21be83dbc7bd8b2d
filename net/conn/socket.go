package conn

import (
	"errors"
	"io"

	"pandad/net/tunnel"
	"pandad/reactor"
	"pandad/shard"
)

const (
	// maxSealed is the plain text of one send. Other connections wait while it is encrypted.
	maxSealed   = 4 * tunnel.MaxRecord
	maxReceived = 256 << 10
	// usualRecordShare covers the overhead of full records. A receive reads no further ahead than that.
	usualRecordShare = 512
)

// Socket is a connected socket, with or without TLS. Its Recv and Send carry plain text either way.
type Socket struct {
	FD  reactor.FD
	tls *encryption
}

// Submit starts a Recv or a Send on s, the shard that has the socket.
func (k Socket) Submit(s *shard.Shard, op *reactor.Op) {
	e := k.tls
	if op.FD = k.FD; e == nil {
		s.Submit(op)
		return
	}
	if e.shard, op.N, op.Err = s, 0, nil; op.Kind == reactor.Send {
		e.send(op)
	} else if e.reader = op; e.open() {
		s.Defer((*opened)(e))
	}
}

// Await is Submit for a flow.
func (k Socket) Await(s *shard.Shard, f *reactor.Flow, op reactor.Op) *reactor.Op {
	return f.AwaitVia(func(op *reactor.Op) { k.Submit(s, op) }, op)
}

// AwaitSendAll sends data, which may be on the heap, through buffer.
func (k Socket) AwaitSendAll(s *shard.Shard, f *reactor.Flow, buffer *reactor.Buffer, data []byte) error {
	for room := buffer.Bytes(); len(data) > 0; {
		op := k.Await(s, f, reactor.Op{Kind: reactor.Send, Vec: [][]byte{room[:copy(room, data)]}})
		if op.Err != nil {
			return op.Err
		}
		data = data[op.N:]
	}
	return nil
}

// Release frees what has arrived and was not read, before the socket closes or goes to another shard.
func (k Socket) Release() {
	if k.tls != nil {
		k.tls.release()
	}
}

// encryption stands between a socket's operations and the kernel's.
type encryption struct {
	session *tunnel.Session
	shard   *shard.Shard
	// reader and writer are the caller's operations, in and out the kernel's.
	reader, writer *reactor.Op
	in, out        reactor.Op
	// received has what the session was fed, or is being filled. sealed is being sent.
	received, sealed *reactor.Buffer
	vec              [1][]byte
}

func (e *encryption) release() {
	if e.session.Feed(nil); e.received != nil {
		e.received.Release()
		e.received = nil
	}
}

// keep feeds the session a copy of sealed.
func (e *encryption) keep(sealed []byte) {
	kept := e.shard.Memory.Requests.Get(len(sealed))
	size := copy(kept.Bytes(), sealed)
	e.release()
	e.received = kept
	e.session.Feed(kept.Bytes()[:size])
}

// open reports whether the reader has its result. If not, it has asked the kernel for more.
func (e *encryption) open() bool {
	r := e.reader
	r.N, r.Err = e.session.Open(r.Buf)
	if rest := e.session.Unread(); len(rest) == 0 || r.Err != nil {
		e.release()
	} else if e.received != nil && reactor.AlignUp(len(rest)) <= len(e.received.Bytes())/4 { // the reader may be held up for long
		e.keep(rest)
	}
	if r.N > 0 || r.Err != nil {
		if errors.Is(r.Err, io.EOF) {
			r.Err = nil
		}
		return true
	}
	// A connection that may be idle waits in its reader's buffer, so that it holds no second one.
	room := r.Buf
	if missing := e.session.Missing(); len(room) > burstBuffer || missing > len(room) && e.in.N == len(e.in.Buf) {
		size := min(missing+len(room)+len(room)/usualRecordShare, maxReceived)
		e.received = e.shard.Memory.Requests.Get(size)
		room = e.received.Bytes()[:size]
	}
	e.in = reactor.Op{Kind: reactor.Recv, FD: r.FD, Buf: room, Handler: (*opened)(e)}
	e.shard.Submit(&e.in)
	return false
}

type opened encryption

func (o *opened) Run() { o.reader.Handler.OnComplete(o.reader) }

func (o *opened) OnComplete(op *reactor.Op) {
	e := (*encryption)(o)
	if op.Err != nil || op.N == 0 {
		e.release()
		e.reader.Err = op.Err
		o.Run()
		return
	}
	if e.received == nil {
		e.keep(op.Buf[:op.N])
	} else {
		e.session.Feed(op.Buf[:op.N])
	}
	if e.open() {
		o.Run()
	}
}

func (e *encryption) send(w *reactor.Op) {
	e.writer, w.N = w, min(w.VecLen(), maxSealed)
	e.sealed = e.shard.Memory.Replies.Get(tunnel.Room(w.N))
	if e.vec[0], w.Err = e.session.Seal(e.sealed.Bytes(), w.Vec, w.N); w.Err != nil {
		e.shard.Defer((*sent)(e))
		return
	}
	e.out = reactor.Op{Kind: reactor.Send, FD: w.FD, Vec: e.vec[:], Handler: (*sent)(e)}
	e.shard.Submit(&e.out)
}

type sent encryption

func (e *sent) OnComplete(op *reactor.Op) {
	if e.writer.Err = op.Err; op.Err == nil && op.N < len(e.vec[0]) {
		e.vec[0] = e.vec[0][op.N:]
		e.shard.Submit(op)
		return
	}
	e.Run()
}

func (e *sent) Run() {
	e.sealed.Release()
	e.writer.Handler.OnComplete(e.writer)
}
