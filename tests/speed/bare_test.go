package speed

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"pandad/reactor"
	"pandad/reactor/uring"
	"pandad/shard"
)

const bareFileBytes = 8 << 20

// bareServer receives a request, durably overwrites one block, and replies: nothing else.
type bareServer struct {
	reactor      *reactor.Reactor
	op           reactor.Op
	file, socket reactor.FD
	block, reply [][]byte
	offset       int64
}

func startBareServer(b *testing.B) (address string) {
	b.Helper()
	dir := b.TempDir()
	must(b, os.WriteFile(filepath.Join(dir, "ring"), make([]byte, bareFileBytes), 0o600))
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(b, err)
	listening, err := listener.File()
	must(b, err)
	cpu, _ := cores(b)
	restoreProcs(b)
	threads, err := shard.StartThreads([]int{cpu}, func() (reactor.Backend, error) { return uring.New(dir) })
	must(b, err)

	s := &bareServer{reactor: threads.Reactors[0], socket: reactor.FD(listening.Fd())}
	s.block = [][]byte{s.reactor.Backend().Map(reactor.BlockSize)}
	s.reply = [][]byte{s.reactor.Backend().Map(reactor.BlockSize)[:64]}
	s.reply[0][3] = 60
	s.submit(reactor.Op{Kind: reactor.Open, Path: "ring"})
	stopped := make(chan struct{})
	go func() {
		threads.Run()
		threads.Close()
		close(stopped)
	}()
	b.Cleanup(func() {
		s.reactor.Stop()
		<-stopped
		_, _ = listening.Close(), listener.Close()
	})
	return listener.Addr().String()
}

func (s *bareServer) submit(op reactor.Op) {
	s.op, s.op.Handler = op, s
	s.reactor.Submit(&s.op)
}

func (s *bareServer) OnComplete(op *reactor.Op) {
	switch {
	case op.Err != nil || op.Kind == reactor.Recv && op.N == 0:
		s.reactor.Backend().CloseSocket(s.socket)
	case op.Kind == reactor.Open:
		s.file = reactor.FD(op.N)
		s.submit(reactor.Op{Kind: reactor.Accept, FD: s.socket})
	case op.Kind == reactor.Recv:
		s.offset = (s.offset + reactor.BlockSize) % bareFileBytes
		s.submit(reactor.Op{Kind: reactor.WriteSync, FD: s.file, Vec: s.block, Offset: s.offset})
	case op.Kind == reactor.WriteSync:
		s.submit(reactor.Op{Kind: reactor.Send, FD: s.socket, Vec: s.reply})
	default:
		if op.Kind == reactor.Accept {
			s.socket = reactor.FD(op.N)
		}
		s.submit(reactor.Op{Kind: reactor.Recv, FD: s.socket, Buf: s.block[0]})
	}
}
