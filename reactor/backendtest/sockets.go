package backendtest

import (
	"bytes"
	"slices"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

var socketCases = []testCase{
	{name: "accept", run: accept},
	{name: "shut a listener down", run: shutListenerDown},
	{name: "receive", run: receive},
	{name: "end of stream behind the last bytes", run: endBehindBytes},
	{name: "send vectors", run: sendVectors},
	{name: "short sends", run: shortSends},
	{name: "shut a socket down", run: shutSocketDown},
	{name: "reset by the peer", run: resetByPeer},
	{name: "close with unread input", run: closeWithUnreadInput},
	{name: "socket of another back end", run: handOver},
	{name: "socket errors", run: socketErrors},
	{name: "thousands of waiting sockets", run: manySockets},
}

func (h *harness) socket(flags int) int {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|flags, 0)
	h.check(err)
	return fd
}

func (h *harness) listen(flags int) reactor.FD {
	fd := h.socket(flags)
	h.check(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	h.check(unix.Listen(fd, 16))
	return reactor.FD(fd)
}

// dial returns a blocking socket connected to listener.
func (h *harness) dial(listener reactor.FD) reactor.FD {
	address, err := unix.Getsockname(int(listener))
	h.check(err)
	fd := h.socket(0)
	h.check(unix.Connect(fd, address))
	return reactor.FD(fd)
}

// connect returns both ends of a connection, for the caller to close.
func (h *harness) connect() (server, client reactor.FD) {
	listener := h.listen(0)
	client = h.dial(listener)
	server = reactor.FD(h.run(&reactor.Op{Kind: reactor.Accept, FD: listener}).N)
	h.check(unix.Close(int(listener)))
	return server, client
}

// pair returns both ends of a connection that lasts as long as the case.
func (h *harness) pair() (server, client reactor.FD) {
	server, client = h.connect()
	h.closeLater(server, client)
	return server, client
}

func (h *harness) closeLater(fds ...reactor.FD) {
	h.Cleanup(func() {
		for _, fd := range fds {
			_ = unix.Close(int(fd))
		}
	})
}

func (h *harness) recvOp(fd reactor.FD, size int) *reactor.Op {
	return &reactor.Op{Kind: reactor.Recv, FD: fd, Buf: h.noise(size)}
}

func sendOp(fd reactor.FD, vec ...[]byte) *reactor.Op {
	return &reactor.Op{Kind: reactor.Send, FD: fd, Vec: vec}
}

// receiveUpTo reads until it has size bytes or the stream ends.
func (h *harness) receiveUpTo(fd reactor.FD, size int) []byte {
	var got []byte
	for op := h.recvOp(fd, 64<<10); len(got) < size && h.run(op).N > 0; {
		got = append(got, op.Buf[:op.N]...)
	}
	return got
}

// congest fills the buffers behind fd. It returns the bytes that they took, and a Send that has to wait.
func (h *harness) congest(fd reactor.FD) (sent []byte, waiting *reactor.Op) {
	op := sendOp(fd, h.noise(1<<20))
	for {
		h.submit(op)
		h.poll(0)
		if h.pending[op] {
			return sent, op
		}
		h.check(op.Err)
		sent = append(sent, op.Vec[0][:op.N]...)
	}
}

func (h *harness) checkNewSocket(fd reactor.FD) {
	noDelay, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NODELAY)
	h.check(err)
	h.equal("TCP_NODELAY", noDelay, 1)
	h.equal("descriptor flags", h.fcntl(fd, unix.F_GETFD), unix.FD_CLOEXEC)
	h.equal("O_NONBLOCK", h.fcntl(fd, unix.F_GETFL)&unix.O_NONBLOCK, unix.O_NONBLOCK)
}

// accept also checks that nothing is remembered about descriptors, which each round reuses.
func accept(h *harness) {
	for _, flags := range []int{0, unix.SOCK_NONBLOCK, 0} {
		listener := h.listen(flags)
		op := h.park(&reactor.Op{Kind: reactor.Accept, FD: listener})
		client := h.dial(listener)
		h.await(op)
		h.check(op.Err)
		server := reactor.FD(op.N)

		h.checkNewSocket(server)

		recv := h.park(h.recvOp(server, block))
		h.run(sendOp(client, h.noise(1)))
		h.await(recv)
		h.equal("bytes received", recv.N, 1)
		h.backend.CloseSocket(server)
		h.backend.CloseSocket(client)
		h.check(unix.Close(int(listener)))
	}
}

func shutListenerDown(h *harness) {
	for _, flags := range []int{0, unix.SOCK_NONBLOCK} {
		listener := h.listen(flags)
		h.closeLater(listener)
		op := h.park(&reactor.Op{Kind: reactor.Accept, FD: listener})
		h.backend.ShutdownSocket(listener)
		h.await(op)
		h.equal[error]("error", op.Err, unix.EINVAL)
		h.fails(op, unix.EINVAL)
	}
}

func receive(h *harness) {
	server, client := h.pair()
	data := h.noise(25)
	op := h.park(h.recvOp(server, 10))
	h.run(sendOp(client, data))
	h.await(op)
	h.sameBytes(op.Buf[:op.N], data[:10])
	h.sameBytes(op.Buf[:h.run(op).N], data[10:20])
	h.sameBytes(op.Buf[:h.run(op).N], data[20:])

	// These bytes arrive while no Recv is pending.
	h.run(sendOp(client, data[:3]))
	h.poll(0)
	h.sameBytes(op.Buf[:h.run(op).N], data[:3])
}

func endBehindBytes(h *harness) {
	server, client := h.pair()
	op := h.park(h.recvOp(server, block))
	_, err := unix.Write(int(client), []byte("last"))
	h.check(err)
	h.check(unix.Shutdown(int(client), unix.SHUT_WR))
	h.await(op)
	h.sameBytes(op.Buf[:op.N], []byte("last"))
	h.equal("bytes at the end", h.run(op).N, 0)
	h.equal("bytes after the end", h.run(op).N, 0)
}

func sendVectors(h *harness) {
	server, client := h.pair()
	for _, vec := range [][][]byte{{h.noise(1)}, {nil, h.noise(7)}, {h.noise(5), nil, h.noise(9)}, h.scattered(reactor.MaxVec, 3)} {
		op := h.run(sendOp(server, vec...))
		h.equal("bytes sent", op.N, op.VecLen())
		h.sameBytes(h.receiveUpTo(client, op.N), bytes.Join(vec, nil))
	}
}

func shortSends(h *harness) {
	server, client := h.pair()
	sent, waiting := h.congest(server)
	got := h.receiveUpTo(client, len(sent))
	h.await(waiting)
	h.check(waiting.Err)
	sent = append(sent, waiting.Vec[0][:waiting.N]...)
	h.sameBytes(append(got, h.receiveUpTo(client, len(sent)-len(got))...), sent)
}

func shutSocketDown(h *harness) {
	server, client := h.connect()
	h.closeLater(client)
	recv := h.park(h.recvOp(server, block))
	sent, send := h.congest(server)
	h.backend.ShutdownSocket(server)
	h.await(recv, send)
	h.check(recv.Err)
	h.equal("bytes received", recv.N, 0)
	sent = append(sent, send.Vec[0][:send.N]...)
	h.fails(send, unix.EPIPE)

	h.backend.CloseSocket(server)
	h.sameBytes(h.receiveUpTo(client, len(sent)+1), sent)
}

func resetByPeer(h *harness) {
	server, client := h.connect()
	h.closeLater(server)
	recv := h.park(h.recvOp(server, block))
	h.check(unix.SetsockoptLinger(int(client), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}))
	h.check(unix.Close(int(client)))
	h.await(recv)
	h.equal[error]("error", recv.Err, unix.ECONNRESET)
	h.fails(sendOp(server, h.noise(1), h.noise(1)), unix.EPIPE)
}

func closeWithUnreadInput(h *harness) {
	server, client := h.connect()
	h.closeLater(client)
	h.run(sendOp(client, h.noise(100)))
	h.run(h.recvOp(server, 1))
	reply := h.run(sendOp(server, h.noise(1<<20)))
	h.backend.CloseSocket(server)
	h.sameBytes(h.receiveUpTo(client, reply.N+1), reply.Vec[0][:reply.N])
}

func handOver(h *harness) {
	server, client := h.connect()
	h.closeLater(client)
	other := newHarness(h.TB, h.factory, h.root)
	recv := other.park(other.recvOp(server, block))
	data := slices.Clone(h.run(sendOp(client, h.noise(10))).Vec[0])
	h.close()

	other.await(recv)
	other.sameBytes(recv.Buf[:recv.N], data)
	other.backend.CloseSocket(server)
	other.sameBytes(other.receiveUpTo(client, 1), nil)
}

func socketErrors(h *harness) {
	file, data := h.create("file"), h.noise(block)
	for _, kind := range []reactor.Kind{reactor.Accept, reactor.Recv, reactor.Send} {
		h.fails(&reactor.Op{Kind: kind, FD: -1, Buf: data, Vec: [][]byte{data}}, unix.EBADF)
		h.fails(&reactor.Op{Kind: kind, FD: file, Buf: data, Vec: [][]byte{data}}, unix.ENOTSOCK)
	}
}

// manySockets has far more operations waiting, and then completing, than a ring has entries.
func manySockets(h *harness) {
	var limit unix.Rlimit
	h.check(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	count := int(min(12_000, limit.Cur-200))
	data, back := h.noise(2*count), h.noise(2*count)
	var recvs, sends []*reactor.Op
	for range count / 2 {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		h.check(err)
		for i, end := range ends {
			h.closeLater(reactor.FD(end))
			at := 2 * len(recvs)
			recvs = append(recvs, h.submit(&reactor.Op{Kind: reactor.Recv, FD: reactor.FD(end), Buf: back[at:][:2]}))
			sends = append(sends, sendOp(reactor.FD(ends[1-i]), data[at:][:1], data[at+1:][:1]))
		}
	}
	h.poll(0)
	h.equal("waiting operations", len(h.pending), len(recvs))

	h.runAll(sends)
	h.await(recvs...)
	h.sameBytes(back[:2*len(recvs)], data[:2*len(recvs)])
	wakeEndsSleep(h) // an overflow of completions may have cancelled the watch for wake-ups
}
