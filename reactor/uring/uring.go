// Package uring is the reactor back end over io_uring. Sockets, reads, writes and flushes go through the ring;
// the rare file operations go to disk workers. All but Wake and Probe runs on the locked thread that called New.
package uring

import (
	"fmt"
	"math"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/linux"
)

// An entry's user data is the index of its request, with flushTag on a flush, or one of the other two tags.
const (
	flushTag  = 1 << 32
	wakeTag   = math.MaxUint64
	cancelTag = math.MaxUint64 - 1
)

const (
	// maxCatchUps bounds the extra enters of one Poll. Since Linux 6.13 an enter posts only about 20 deferred
	// completions, and a turn that saw so few requests would make the journal's batches small.
	maxCatchUps = 16
	// cancelInterval is how long Close waits before it cancels again. An operation between two tries escapes a cancel.
	cancelInterval = 10 * time.Millisecond
)

// Backend is a reactor.Backend over io_uring.
type Backend struct {
	*linux.Host

	ring      *ring
	submitted reactor.Queue[*reactor.Op] // not yet in the ring
	requests  []request                  // as many as were ever in the ring at once
	free      []uint32                   // indexes of unused requests
	wakeArmed bool
}

// New returns a back end whose paths are relative to the existing directory root.
// The calling goroutine must be locked to its thread until Close.
func New(root string) (*Backend, error) {
	host, err := linux.NewHost(root)
	if err != nil {
		return nil, err
	}
	ring, err := openRing()
	if err != nil {
		host.Close()
		return nil, err
	}
	return &Backend{Host: host, ring: ring}, nil
}

// Hold keeps the open file fd, and so a flock on it, until the kernel has finished every operation of this back end.
// A killed process's ring outlives it, and a write that was on its way must not land under a successor.
func (b *Backend) Hold(fd int) error {
	held := int32(fd)
	return b.ring.register(registerFiles, unsafe.Pointer(&held), 1)
}

// Submit queues op for the next Poll.
func (b *Backend) Submit(op *reactor.Op) {
	op.N, op.Err = 0, nil
	b.submitted.Push(op)
}

// Poll starts what was submitted and appends completed operations to done.
// With nothing to submit, reap or wait for, it makes no system call.
func (b *Backend) Poll(wait time.Duration, done []*reactor.Op) []*reactor.Op {
	if !b.fill() {
		wait = 0
	}
	if wait > 0 || b.ring.unsubmitted() > 0 || b.ring.holdsBack() {
		b.enter(wait)
	}
	done = b.reap(done)
	for i := 0; i < maxCatchUps && b.ring.holdsBack(); i++ {
		b.enter(0)
		done = b.reap(done)
	}
	return b.Collect(done)
}

// fill starts what was submitted and reports whether the ring took all of it.
func (b *Backend) fill() bool {
	if !b.wakeArmed {
		if !b.makeRoom() {
			return false
		}
		b.ring.push(sqe{opcode: opPollAdd, fd: int32(b.WakeFD()), length: pollMultiple, opFlags: unix.POLLIN, userData: wakeTag})
		b.wakeArmed = true
	}
	for b.submitted.Len() > 0 {
		if !b.makeRoom() {
			return false
		}
		b.start(b.submitted.Pop())
	}
	return true
}

func (b *Backend) makeRoom() bool {
	if !b.ring.hasRoom() {
		b.enter(0)
	}
	return b.ring.hasRoom()
}

func (b *Backend) enter(wait time.Duration) {
	switch errno := b.ring.enter(wait); errno {
	case 0, unix.ETIME, unix.EINTR:
	case unix.EAGAIN, unix.EBUSY, unix.ENOMEM: // the entries stay queued, and reaping frees what the kernel lacks
	default:
		panic(fmt.Sprintf("uring: enter: %v", errno))
	}
}

func (b *Backend) reap(done []*reactor.Op) []*reactor.Op {
	for entry, ok := b.ring.pop(); ok; entry, ok = b.ring.pop() {
		switch entry.userData {
		case wakeTag:
			b.wakeArmed = entry.flags&cqeMore != 0
		case cancelTag:
		default:
			done = b.complete(entry, done)
		}
	}
	return done
}

// Close cancels pending operations, waits for those that cannot be cancelled and frees everything but the sockets.
// Closing the ring alone would not do: the kernel tears it down in the background.
func (b *Backend) Close() {
	for len(b.free) < len(b.requests) {
		if b.makeRoom() {
			b.ring.push(sqe{opcode: opCancel, opFlags: cancelAny, userData: cancelTag})
			b.enter(0)
		}
		b.abandon()
		if len(b.free) < len(b.requests) {
			b.enter(cancelInterval)
			b.abandon()
		}
	}
	b.ring.close()
	b.Host.Close()
}

func (b *Backend) abandon() {
	for _, op := range b.reap(nil) {
		if op.Kind == reactor.Accept && op.Err == nil {
			b.CloseSocket(reactor.FD(op.N))
		}
	}
}
