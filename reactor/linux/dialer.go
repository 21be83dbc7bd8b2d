package linux

import (
	"context"
	"errors"
	"net"
	"sync"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

// maxDialed is how many finished dials can wait for the reactor. Further ones wait on their goroutines.
const maxDialed = 64

// dialer runs each Connect on a goroutine of its own, so that a silent host holds up no other operation.
type dialer struct {
	dialed  chan *reactor.Op
	dial    func(*reactor.Op)
	cancel  context.CancelFunc
	dialing sync.WaitGroup
}

func (d *dialer) initDialer(waker *waker) {
	open, cancel := context.WithCancel(context.Background())
	d.dialed, d.cancel = make(chan *reactor.Op, maxDialed), cancel
	d.dial = func(op *reactor.Op) {
		op.N, op.Err = connect(open, op.Path)
		select {
		case d.dialed <- op:
			waker.Wake()
		case <-open.Done():
			abandonDial(op)
		}
	}
}

func (d *dialer) startDial(op *reactor.Op) { d.dialing.Go(func() { d.dial(op) }) }

func (d *dialer) collectDials(done []*reactor.Op) []*reactor.Op {
	for range len(d.dialed) {
		done = append(done, <-d.dialed)
	}
	return done
}

func (d *dialer) stopDials() {
	d.cancel()
	d.dialing.Wait()
	for _, op := range d.collectDials(nil) {
		abandonDial(op)
	}
}

func abandonDial(op *reactor.Op) {
	if op.Err == nil {
		_ = unix.Close(op.N)
	}
}

// connect returns a socket that Go's poller does not know. Package net has made it non-blocking and set TCP_NODELAY.
func connect(ctx context.Context, address string) (fd int, err error) {
	conn, err := (&net.Dialer{Timeout: reactor.ConnectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return 0, dialError(err)
	}
	defer func() { _ = conn.Close() }()
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	if failed := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }); failed != nil {
		return 0, failed
	}
	return fd, err
}

func dialError(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return unix.ETIMEDOUT
	}
	return err
}
