package conn

import (
	"time"

	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/shard"
)

// acceptPause follows a failed accept, which usually means that the process is out of file descriptors.
const acceptPause = 100 * time.Millisecond

// Listener accepts connections on the first server's shard and deals them round all the servers.
type Listener struct {
	fd      reactor.FD
	servers []*Server
	next    int
	op      reactor.Op
	pause   reactor.Timer
	stopped bool
}

// Listen starts accepting on the listening socket fd. servers are in order of shard.
func Listen(fd reactor.FD, servers []*Server) *Listener {
	l := &Listener{fd: fd, servers: servers}
	l.pause.Task = reactor.TaskFunc(l.accept)
	l.accept()
	return l
}

func (l *Listener) accept() {
	if !l.stopped {
		l.op = reactor.Op{Kind: reactor.Accept, FD: l.fd, Handler: l}
		l.servers[0].shard.Submit(&l.op)
	}
}

// OnComplete hands an accepted socket to its server.
func (l *Listener) OnComplete(op *reactor.Op) {
	s := l.servers[0].shard
	if op.Err != nil {
		if !l.stopped {
			s.Log.Warn("cannot accept a connection", zap.Error(op.Err))
			s.Arm(&l.pause, acceptPause)
		}
		return
	}
	server, fd := l.servers[l.next], reactor.FD(op.N)
	s.Send(l.next, shard.MessageFunc(func() { server.adopt(fd) }), 0)
	l.next = (l.next + 1) % len(l.servers)
	l.accept()
}

// Stop refuses further connections. The caller closes the socket.
func (l *Listener) Stop() {
	l.stopped = true
	l.servers[0].shard.Backend().ShutdownSocket(l.fd)
}
