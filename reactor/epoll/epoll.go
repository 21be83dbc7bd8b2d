// Package epoll is the reactor back end for systems that deny io_uring: non-blocking sockets on the reactor's
// thread, and every file operation on disk workers.
package epoll

import (
	"fmt"
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/linux"
)

// maxEvents is how many ready sockets one Poll serves. The kernel keeps the rest for the next.
const maxEvents = 512

// Backend is a reactor.Backend over epoll.
type Backend struct {
	*linux.Host

	epoll     int
	submitted reactor.Queue[*reactor.Op]
	sockets   []socket // by descriptor, so the limit on open files bounds it
	events    [maxEvents]unix.EpollEvent
	iovecs    [reactor.MaxVec]unix.Iovec
}

// New returns a back end whose paths are relative to the existing directory root.
func New(root string) (*Backend, error) {
	host, err := linux.NewHost(root)
	if err != nil {
		return nil, err
	}
	b := &Backend{Host: host}
	if b.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		host.Close()
		return nil, fmt.Errorf("create epoll: %w", err)
	}
	if err := b.watch(host.WakeFD(), unix.EPOLLIN); err != nil {
		b.Close()
		return nil, fmt.Errorf("watch eventfd: %w", err)
	}
	return b, nil
}

func (b *Backend) watch(fd int, events uint32) error {
	return unix.EpollCtl(b.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events | unix.EPOLLET, Fd: int32(fd)})
}

// Submit queues op for the next Poll.
func (b *Backend) Submit(op *reactor.Op) {
	op.N, op.Err = 0, nil
	b.submitted.Push(op)
}

// Poll starts what was submitted and appends completed operations to done.
// It rounds wait up to a whole millisecond.
func (b *Backend) Poll(wait time.Duration, done []*reactor.Op) []*reactor.Op {
	for b.submitted.Len() > 0 {
		op := b.submitted.Pop()
		if op.Kind != reactor.Accept && op.Kind != reactor.Recv && op.Kind != reactor.Send {
			b.Offload(op)
		} else if b.start(op) {
			done, wait = append(done, op), 0
		}
	}
	for _, event := range b.await(wait) {
		if int(event.Fd) != b.WakeFD() {
			done = b.onEvent(&b.sockets[event.Fd], event.Events, done)
		}
	}
	return b.Collect(done)
}

func (b *Backend) await(wait time.Duration) []unix.EpollEvent {
	var millis time.Duration
	if wait > 0 {
		millis = min((wait-1)/time.Millisecond+1, math.MaxInt32)
	}
	// Not a raw call even without a wait: see linux.Host.Yield.
	n, _, errno := unix.Syscall6(unix.SYS_EPOLL_PWAIT, uintptr(b.epoll),
		uintptr(unsafe.Pointer(&b.events)), maxEvents, uintptr(millis), 0, 0)
	switch errno {
	case 0:
		return b.events[:n]
	case unix.EINTR:
		return nil
	default:
		panic(fmt.Sprintf("epoll: wait: %v", errno))
	}
}

// Close abandons pending operations, waits for the disk workers and frees everything but the sockets.
func (b *Backend) Close() {
	_ = unix.Close(b.epoll)
	b.Host.Close()
}
