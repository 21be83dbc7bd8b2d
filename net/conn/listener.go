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
	take    func(reactor.FD) (pause time.Duration)
	op      reactor.Op
	pause   reactor.Timer
	stopped bool
}

// Accept starts giving take the connections to the listening socket fd. take says how long to wait before the next.
func Accept(s *shard.Shard, fd reactor.FD, take func(reactor.FD) (pause time.Duration)) *Listener {
	l := &Listener{shard: s, fd: fd, take: take}
	l.pause.Task = reactor.TaskFunc(l.accept)
	l.accept()
	return l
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
	if pause := l.take(reactor.FD(op.N)); pause > 0 {
		s.Arm(&l.pause, pause)
	} else {
		l.accept()
	}
}

// Stop refuses further connections. The caller closes the socket.
func (l *Listener) Stop() {
	l.stopped = true
	l.shard.Backend().ShutdownSocket(l.fd)
}
