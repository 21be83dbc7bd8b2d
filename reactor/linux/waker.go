package linux

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// waker is an eventfd that closes with its last user, so a late Wake cannot write to a reused descriptor.
type waker struct {
	fd    int
	users atomic.Int32 // the host, and each Wake in progress
}

func (w *waker) openEventFD() (err error) {
	w.fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	w.users.Store(1)
	return err
}

// WakeFD returns the descriptor that Wake signals. Watch it edge-triggered and never read it:
// every write is an edge, and the counter takes 2^64 of them.
func (w *waker) WakeFD() int { return w.fd }

// Wake signals WakeFD. Any thread may call it, even after Close.
func (w *waker) Wake() {
	for users := w.users.Load(); users > 0; users = w.users.Load() {
		if w.users.CompareAndSwap(users, users+1) {
			one := uint64(1)
			_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(w.fd), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
			w.releaseEventFD()
			return
		}
	}
}

func (w *waker) releaseEventFD() {
	if w.users.Add(-1) == 0 {
		_ = unix.Close(w.fd)
	}
}
