package epoll

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/linux"
)

const (
	// unusual events may leave something to read after a short read, and no further edge announces it.
	unusual  = unix.EPOLLRDHUP | unix.EPOLLPRI | unix.EPOLLHUP | unix.EPOLLERR
	readable = unix.EPOLLIN | unusual
	writable = unix.EPOLLOUT | unix.EPOLLHUP | unix.EPOLLERR
)

// socket holds the operations that wait for an edge on one descriptor.
type socket struct {
	readers, writers reactor.Queue[*reactor.Op]

	watched bool
	drained bool // the last Recv emptied the socket, so trying before the next edge would waste a call
	unusual bool // drained cannot be trusted
}

// start tries op, or leaves it waiting for an edge. It reports whether op has completed.
func (b *Backend) start(op *reactor.Op) bool {
	if op.FD < 0 {
		op.Err = unix.EBADF
		return true
	}
	if missing := int(op.FD) + 1 - len(b.sockets); missing > 0 {
		b.sockets = append(b.sockets, make([]socket, missing)...)
	}
	s := &b.sockets[op.FD]
	if futile := op.Kind == reactor.Recv && s.drained && !s.unusual; !futile && b.attempt(s, op) {
		return true
	}
	if !s.watched {
		if err := b.watch(int(op.FD), readable|writable); err != nil && !errors.Is(err, unix.EEXIST) {
			op.Err = err
			return true
		}
		// A listener's owner closes it without CloseSocket, so nothing may be remembered about its descriptor.
		s.watched = op.Kind != reactor.Accept
	}
	if op.Kind == reactor.Send {
		s.writers.Push(op)
	} else {
		s.readers.Push(op)
	}
	return false
}

func (b *Backend) onEvent(s *socket, events uint32, done []*reactor.Op) []*reactor.Op {
	if events&unusual != 0 {
		s.unusual = true
	}
	if events&readable != 0 {
		s.drained = false
		done = b.resume(s, &s.readers, done)
	}
	if events&writable != 0 {
		done = b.resume(s, &s.writers, done)
	}
	return done
}

func (b *Backend) resume(s *socket, waiting *reactor.Queue[*reactor.Op], done []*reactor.Op) []*reactor.Op {
	for waiting.Len() > 0 && b.attempt(s, waiting.At(0)) {
		done = append(done, waiting.Pop())
	}
	return done
}

// attempt makes op's system call without blocking and reports whether op has completed.
func (b *Backend) attempt(s *socket, op *reactor.Op) bool {
	var n uintptr
	var errno unix.Errno
	switch op.Kind {
	case reactor.Accept:
		n, errno = accept(op.FD)
	case reactor.Recv:
		n, _, errno = unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(op.FD),
			uintptr(unsafe.Pointer(unsafe.SliceData(op.Buf))), uintptr(len(op.Buf)), unix.MSG_DONTWAIT, 0, 0)
		s.drained = errno == unix.EAGAIN || errno == 0 && n > 0 && int(n) < len(op.Buf)
	default:
		message := unix.Msghdr{Iov: &b.iovecs[0]}
		message.SetIovlen(len(linux.Gather(&b.iovecs, op)))
		n, _, errno = unix.RawSyscall(unix.SYS_SENDMSG, uintptr(op.FD),
			uintptr(unsafe.Pointer(&message)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
	}
	switch errno {
	case unix.EAGAIN:
		return false
	case 0:
		op.N = int(n)
	default:
		op.Err = errno
	}
	return true
}

func accept(listener reactor.FD) (uintptr, unix.Errno) {
	// accept4 has no MSG_DONTWAIT. If this fails, the descriptor is bad and accept4 says so.
	_ = unix.SetNonblock(int(listener), true)
	fd, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4, uintptr(listener), 0, 0, linux.AcceptFlags, 0, 0)
	if errno == 0 {
		linux.PrepareAccepted(int(fd))
	}
	return fd, errno
}

// CloseSocket frees a socket on which nothing is pending.
func (b *Backend) CloseSocket(fd reactor.FD) {
	if uint(fd) < uint(len(b.sockets)) {
		s := &b.sockets[fd]
		s.watched, s.drained, s.unusual = false, false, false
	}
	b.Host.CloseSocket(fd)
}
