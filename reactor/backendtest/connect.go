package backendtest

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

var connectCases = []testCase{
	{name: "connect", run: connectByName},
	{name: "connect errors", run: connectErrors},
	{name: "connect to a silent listener", run: connectTimesOut},
	{name: "close with pending connects", run: closeWithPendingConnects},
}

func (h *harness) connectOp(host string, listener reactor.FD) *reactor.Op {
	address, err := unix.Getsockname(int(listener))
	h.check(err)
	return &reactor.Op{Kind: reactor.Connect, Path: fmt.Sprint(host, ":", address.(*unix.SockaddrInet4).Port)}
}

// silentListener returns one whose backlog is full, so that the kernel ignores further connections.
func (h *harness) silentListener() reactor.FD {
	listener := h.listen(0)
	h.check(unix.Listen(int(listener), 0))
	h.closeLater(listener, h.dial(listener))
	return listener
}

// connectByName also uses the socket on another back end, after the one that made it has closed.
func connectByName(h *harness) {
	listener := h.listen(0)
	h.closeLater(listener)
	for _, host := range []string{"127.0.0.1", "localhost"} {
		maker := newHarness(h.TB, h.factory, h.root)
		client := reactor.FD(maker.run(h.connectOp(host, listener)).N)
		maker.close()
		h.checkNewSocket(client)
		server := reactor.FD(h.run(&reactor.Op{Kind: reactor.Accept, FD: listener}).N)

		recv := h.park(h.recvOp(client, block))
		sent := h.run(sendOp(server, h.noise(10))).Vec[0]
		h.await(recv)
		h.sameBytes(recv.Buf[:recv.N], sent)
		h.run(sendOp(client, sent))
		h.backend.CloseSocket(client)
		h.sameBytes(h.receiveUpTo(server, len(sent)+1), sent)
		h.backend.CloseSocket(server)
	}
}

func connectErrors(h *harness) {
	deaf := reactor.FD(h.socket(0))
	h.closeLater(deaf)
	h.check(unix.Bind(int(deaf), &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	h.fails(h.connectOp("127.0.0.1", deaf), unix.ECONNREFUSED)

	portless := h.submit(&reactor.Op{Kind: reactor.Connect, Path: "127.0.0.1"})
	h.await(portless)
	h.equal("an address without a port fails", portless.Err != nil, true)
}

// connectTimesOut has more dials waiting than there are disk workers.
func connectTimesOut(h *harness) {
	listener := h.silentListener()
	var connects []*reactor.Op
	for range 100 {
		connects = append(connects, h.submit(h.connectOp("127.0.0.1", listener)))
	}
	h.run(&reactor.Op{Kind: reactor.FreeSpace})
	h.equal("connects that wait after a file operation", len(h.pending), len(connects))
	h.await(connects...)
	for _, op := range connects {
		h.equal[error]("error", op.Err, unix.ETIMEDOUT)
	}
}

func closeWithPendingConnects(h *harness) {
	silent, listener := h.silentListener(), h.listen(0)
	h.closeLater(listener)
	h.closeLater(reactor.FD(h.run(h.connectOp("127.0.0.1", listener)).N)) // Go's poller opens descriptors at its first use
	h.closeLater(reactor.FD(h.run(&reactor.Op{Kind: reactor.Accept, FD: listener}).N))
	before := h.openDescriptors()

	doomed := newHarness(h.TB, h.factory, h.root)
	waiting, finished := doomed.submit(h.connectOp("127.0.0.1", silent)), doomed.submit(h.connectOp("127.0.0.1", listener))
	doomed.poll(0)
	h.backend.CloseSocket(reactor.FD(h.run(&reactor.Op{Kind: reactor.Accept, FD: listener}).N))
	if !doomed.pending[finished] {
		doomed.backend.CloseSocket(reactor.FD(finished.N))
	}
	doomed.close()
	h.equal("Close waited for the time-out", errors.Is(waiting.Err, unix.ETIMEDOUT), false)
	h.equal("open descriptors", h.openDescriptors(), before)
}
