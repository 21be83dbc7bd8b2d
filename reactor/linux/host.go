// Package linux holds what the io_uring and epoll back ends share: memory, clocks, the wake-up descriptor,
// dialling, socket teardown, and blocking file operations on a pool of disk workers.
// A Host belongs to one reactor's thread. Only Wake, the dials and the workers run elsewhere.
package linux

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

// origin is the zero of every reactor's monotonic clock.
var origin = time.Now()

// Host is the part of a reactor.Backend that does not depend on how it waits. A back end embeds it.
type Host struct {
	memory
	waker
	workers
	dialer
}

// NewHost returns a host whose paths are relative to the existing directory root.
func NewHost(root string) (*Host, error) {
	files, err := openRoot(root)
	if err != nil {
		return nil, fmt.Errorf("open directory %s: %w", root, err)
	}
	h := &Host{}
	if err := h.openEventFD(); err != nil {
		files.closeAll()
		return nil, fmt.Errorf("create eventfd: %w", err)
	}
	h.initWorkers(files, &h.waker)
	h.initDialer(&h.waker)
	return h, nil
}

// Offload runs a Connect or a file operation on another goroutine, which calls Wake when it is ready for Collect.
func (h *Host) Offload(op *reactor.Op) {
	if op.Kind == reactor.Connect {
		h.startDial(op)
	} else {
		h.startWork(op)
	}
}

// Collect appends the offloaded operations that have finished to done.
// A back end calls it after each wait, since the wait may have consumed their Wake.
func (h *Host) Collect(done []*reactor.Op) []*reactor.Op { return h.collectDials(h.collectWork(done)) }

// Now reads the process's monotonic clock.
func (*Host) Now() time.Duration { return time.Since(origin) }

// WallTime reads the calendar clock.
func (*Host) WallTime() time.Time { return time.Now() }

// Yield offers the CPU to other threads. It is not a raw call, because a disk worker that this thread has just
// woken sits in its run queue, and the Go scheduler takes it from there without a pause only during a system call.
func (*Host) Yield() { unix.SyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Close cancels the dials, waits for the workers, closes their files and frees all memory, which the kernel must have let go of.
func (h *Host) Close() {
	h.stopDials()
	h.stopWorkers()
	h.releaseEventFD()
	h.unmapAll()
}
