package linux

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PinThread confines the calling thread to cpu and gives it name, of which the kernel keeps 15 bytes.
//
// The goroutine must be locked to its thread, and must exit without unlocking so that the thread ends with it.
// New threads do not inherit the mask: the runtime never clones a locked thread.
func PinThread(cpu int, name string) error {
	var only unix.CPUSet
	only.Set(cpu)
	if err := unix.SchedSetaffinity(0, &only); err != nil {
		return fmt.Errorf("pin a thread to CPU %d: %w", cpu, err)
	}
	if unix.Gettid() == unix.Getpid() {
		return nil // the first thread's name is the process's, which ps and service managers go by
	}
	var terminated [16]byte
	copy(terminated[:len(terminated)-1], name)
	if _, _, errno := unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&terminated)), 0); errno != 0 {
		return fmt.Errorf("name a thread %s: %w", name, errno)
	}
	return nil
}

// FavourThread asks the scheduler to run the calling thread, and the kernel workers that it starts, as soon as they
// wake. Otherwise a busy neighbour keeps the core until the next tick, up to 4 ms, for about one flush in fifty.
// A short slice needs Linux 6.12 and a better priority needs CAP_SYS_NICE; the thread takes what it can get.
// A priority or policy that the operator chose stays.
func FavourThread() {
	const slice, nice = 100 * time.Microsecond, -10
	attr, err := unix.SchedGetAttr(0, 0)
	if err != nil || attr.Policy != unix.SCHED_NORMAL {
		return
	}
	attr.Runtime = uint64(slice)
	_ = unix.SchedSetAttr(0, attr, 0)
	if attr.Nice == 0 {
		attr.Nice = nice
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}
