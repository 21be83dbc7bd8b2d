package conn

import (
	"time"

	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/shard"
)

// acceptPause follows a failed accept, which usually means that the process is out of file descriptors.
const acceptPause = 100 * time.Millisecond

// Listener accepts connections on one shard.
type Listener struct {
	shard   *shard.Shard
	fd      reactor.FD
	take    func(reactor.FD)
	op      reactor.Op
	pause   reactor.Timer
	stopped bool
}

// Accept starts giving take the connections to the listening socket fd.
func Accept(s *shard.Shard, fd reactor.FD, take func(reactor.FD)) *Listener {
	l := &Listener{shard: s, fd: fd, take: take}
	l.pause.Task = reactor.TaskFunc(l.accept)
	l.accept()
	return l
}

// Listen accepts on the first server's shard, and deals the connections round all. servers are in order of shard.
func Listen(fd reactor.FD, servers []*Server) *Listener {
	first, next := servers[0].shard, 0
	return Accept(first, fd, func(fd reactor.FD) {
		server := servers[next]
		first.Send(next, shard.MessageFunc(func() { server.Adopt(fd, nil) }), 0)
		next = (next + 1) % len(servers)
	})
}

func (l *Listener) accept() {
	if !l.stopped {
		l.op = reactor.Op{Kind: reactor.Accept, FD: l.fd, Handler: l}
		l.shard.Submit(&l.op)
	}
}

// OnComplete hands an accepted socket on.
func (l *Listener) OnComplete(op *reactor.Op) {
	s := l.shard
	if op.Err != nil {
		if !l.stopped {
			s.Log.Warn("cannot accept a connection", zap.Error(op.Err))
			s.Arm(&l.pause, acceptPause)
		}
		return
	}
	l.take(reactor.FD(op.N))
	l.accept()
}

// Stop refuses further connections. The caller closes the socket.
func (l *Listener) Stop() {
	l.stopped = true
	l.shard.Backend().ShutdownSocket(l.fd)
}
