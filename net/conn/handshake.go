package conn

import (
	"cmp"
	"io"
	"net/netip"
	"time"

	"pandad/net/tunnel"
	"pandad/reactor"
)

const (
	// maxHandshakes bounds those of a shard that have begun, as each holds a goroutine and some 40 KiB.
	// One address may have a quarter of them.
	maxHandshakes = 256
	// slowHandshake is how long one may keep another waiting.
	slowHandshake = 2 * time.Second
)

// Handshake is a socket on its way to TLS.
type Handshake struct {
	Socket *Socket
	// From is the other end of an accepted socket, and First what it has sent so far.
	From  netip.Addr
	First []byte
	// Wanted is asked whenever the flow wakes before its turn, and Begin is called at its turn.
	Wanted func() bool
	Begin  func() *tunnel.Session

	begunAt time.Duration
	link    reactor.Link[Handshake]
}

// AwaitHandshake puts TLS on a socket. The shard only carries the bytes.
func (s *Server) AwaitHandshake(f *reactor.Flow, h *Handshake) error {
	if s.sweepSoon(); !s.handshakes.awaitEnter(f, h.From, h.Wanted) {
		return io.ErrUnexpectedEOF
	}
	defer s.handshakes.leave(h.From)
	session := h.Begin()
	defer session.Abandon()
	h.begunAt = s.shard.Now()
	s.shaking.PushBack(&h.link, h)
	buffer := s.shard.Memory.Scratch.Get(reactor.BlockSize)
	err := s.awaitSteps(f, h, session, buffer)
	buffer.Release()
	if s.shaking.Remove(&h.link); err == nil {
		h.Socket.tls = &encryption{session: session}
	}
	return err
}

func (s *Server) awaitSteps(f *reactor.Flow, h *Handshake, session *tunnel.Session, buffer *reactor.Buffer) (err error) {
	for k, input := *h.Socket, h.First; ; {
		var output []byte
		var done bool
		if !s.awaitLoginWork(f, h.From, h.Wanted, func() { output, done, err = session.Step(input) }) {
			return io.ErrUnexpectedEOF
		}
		if err = cmp.Or(err, k.AwaitSendAll(s.shard, f, buffer, output)); done || err != nil {
			return err
		}
		op := k.Await(s.shard, f, reactor.Op{Kind: reactor.Recv, Buf: buffer.Bytes()})
		if op.Err != nil || op.N == 0 {
			return cmp.Or(op.Err, io.ErrUnexpectedEOF)
		}
		input = buffer.Bytes()[:op.N]
	}
}

// cutStalledHandshakes makes room for those that wait.
func (s *Server) cutStalledHandshakes() {
	for h := s.shaking.Front(); h != nil && s.handshakes.waiting > 0 && h.begunAt <= s.shard.Now()-slowHandshake; h = s.shaking.Front() {
		s.shaking.Remove(&h.link)
		s.shard.Backend().ShutdownSocket(h.Socket.FD)
	}
}
