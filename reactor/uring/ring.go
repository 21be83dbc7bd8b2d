package uring

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/linux"
)

// The rings count against the locked-memory limit. At about 70 KiB a shard, 100 shards fit in the usual 8 MiB.
const (
	sqEntries = 512  // a fuller turn takes more than one system call
	cqEntries = 2048 // the kernel keeps further completions in a list
)

// arguments is what entries point to besides payload. It is mapped, because Go's stacks move.
// The kernel copies what it needs when it takes an entry, so an empty submission queue frees all of it.
type arguments struct {
	wait     waitArg
	timeout  timespec
	messages [sqEntries]unix.Msghdr
	iovecs   [16 * reactor.MaxVec]unix.Iovec
}

// ring is one io_uring instance. Only the thread that opened it may use it.
type ring struct {
	fd       int
	mappings [][]byte

	sqHead, sqTail, sqFlags *atomic.Uint32
	cqHead, cqTail          *atomic.Uint32
	sqes                    *[sqEntries]sqe
	cqes                    *[cqEntries]cqe
	tail                    uint32 // runs ahead of sqTail until the next enter

	args       *arguments
	iovecsUsed int
}

// Probe returns nil if this process can use io_uring, and otherwise the reason as a short sentence.
func Probe() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r, err := openRing()
	if err == nil {
		r.close()
	}
	return err
}

// explain says why a ring could not be set up.
func explain(err error) error {
	reason := "io_uring could not be set up"
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.EPERM, unix.EACCES:
		reason = "io_uring is denied by a seccomp profile, a security module or the kernel.io_uring_disabled sysctl"
	case unix.ENOSYS:
		reason = "io_uring is missing from the kernel or hidden by a sandbox"
	case unix.EINVAL:
		reason = "io_uring needs Linux 6.1 or later"
	case unix.ENOMEM:
		reason = "io_uring needs more locked memory than ulimit -l allows"
	}
	return fmt.Errorf("%s (%w)", reason, err)
}

func openRing() (*ring, error) {
	// Deferred task work came with Linux 6.1, after every opcode and feature used here, so setup tests for them all.
	p := params{
		cqEntries: cqEntries,
		flags:     setupCQSize | setupSubmitAll | setupSingleIssuer | setupDeferTaskRun | setupTaskRunFlag,
	}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, sqEntries, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, explain(errno)
	}
	r := &ring{fd: int(fd)}
	if err := r.start(&p); err != nil {
		r.close()
		return nil, explain(err)
	}
	return r, nil
}

func (r *ring) start(p *params) error {
	ringsSize := max(p.sq.array+sqEntries*4, p.cq.cqes+uint32(unsafe.Sizeof(*r.cqes)))
	rings, err := r.mmap(r.fd, offsetRings, uintptr(ringsSize), unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	sqes, err := r.mmap(r.fd, offsetSQEs, unsafe.Sizeof(*r.sqes), unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	args, err := r.mmap(-1, 0, unsafe.Sizeof(*r.args), unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	word := func(offset uint32) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Add(rings, offset)) }
	r.sqHead, r.sqTail, r.sqFlags = word(p.sq.head), word(p.sq.tail), word(p.sq.flags)
	r.cqHead, r.cqTail = word(p.cq.head), word(p.cq.tail)
	r.cqes = (*[cqEntries]cqe)(unsafe.Add(rings, p.cq.cqes))
	r.sqes, r.args = (*[sqEntries]sqe)(sqes), (*arguments)(args)
	r.args.wait.timeout = addressOf(&r.args.timeout)
	for i := range uint32(sqEntries) {
		word(p.sq.array + 4*i).Store(i)
	}

	// A filter may allow setup and still deny enter.
	if errno := r.enter(0); errno != 0 {
		return errno
	}
	return r.confineWorkers()
}

func (r *ring) mmap(fd int, offset int64, size uintptr, flags int) (unsafe.Pointer, error) {
	mapping, err := unix.Mmap(fd, offset, int(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, err
	}
	r.mappings = append(r.mappings, mapping)
	return unsafe.Pointer(&mapping[0]), nil
}

// confineWorkers keeps the kernel's workers for this thread, which run the flushes, on the thread's own CPUs.
// Recent kernels do that unasked; older ones let the workers run anywhere, even outside the process's mask.
func (r *ring) confineWorkers() error {
	var cpus unix.CPUSet
	if err := unix.SchedGetaffinity(0, &cpus); err != nil {
		return err
	}
	return r.register(registerWorkerAffinity, unsafe.Pointer(&cpus), unsafe.Sizeof(cpus))
}

func (r *ring) register(opcode uintptr, argument unsafe.Pointer, count uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(r.fd), opcode, uintptr(argument), count, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (r *ring) close() {
	for _, mapping := range r.mappings {
		_ = unix.Munmap(mapping)
	}
	_ = unix.Close(r.fd)
}

func addressOf[T any](mapped *T) uint64 { return uint64(uintptr(unsafe.Pointer(mapped))) }

func (r *ring) unsubmitted() uint32 { return r.tail - r.sqHead.Load() }

// hasRoom reports whether any one operation fits: two entries, so that a link is never split, and a full vector.
func (r *ring) hasRoom() bool {
	return r.unsubmitted()+2 <= sqEntries && r.iovecsUsed+reactor.MaxVec <= len(r.args.iovecs)
}

func (r *ring) push(entry sqe) {
	r.sqes[r.tail%sqEntries] = entry
	r.tail++
}

// gather describes the rest of op.Vec for the next entry.
func (r *ring) gather(op *reactor.Op) []unix.Iovec {
	iovecs := linux.Gather((*[reactor.MaxVec]unix.Iovec)(r.args.iovecs[r.iovecsUsed:]), op)
	r.iovecsUsed += len(iovecs)
	return iovecs
}

// message wraps iovecs for the next entry.
func (r *ring) message(iovecs []unix.Iovec) *unix.Msghdr {
	message := &r.args.messages[r.tail%sqEntries]
	message.Iov = unsafe.SliceData(iovecs)
	message.SetIovlen(len(iovecs))
	return message
}

// holdsBack reports whether the kernel has completions that only an enter will post.
func (r *ring) holdsBack() bool { return r.sqFlags.Load()&(sqTaskRun|sqCQOverflow) != 0 }

// enter submits what was pushed, runs deferred work, and sleeps at most wait for a completion.
func (r *ring) enter(wait time.Duration) (errno unix.Errno) {
	r.sqTail.Store(r.tail)
	fd, count := uintptr(r.fd), uintptr(r.unsubmitted())
	switch {
	case wait <= 0:
		_, _, errno = unix.RawSyscall6(unix.SYS_IO_URING_ENTER, fd, count, 0, enterGetEvents, 0, 0)
	case wait == reactor.Forever:
		_, _, errno = unix.Syscall6(unix.SYS_IO_URING_ENTER, fd, count, 1, enterGetEvents, 0, 0)
	default:
		r.args.timeout = timespec{int64(wait / time.Second), int64(wait % time.Second)}
		_, _, errno = unix.Syscall6(unix.SYS_IO_URING_ENTER, fd, count, 1, enterGetEvents|enterExtArg,
			uintptr(unsafe.Pointer(&r.args.wait)), unsafe.Sizeof(r.args.wait))
	}
	if r.unsubmitted() == 0 {
		r.iovecsUsed = 0
	}
	return errno
}

// pop takes the oldest completion, if there is one.
func (r *ring) pop() (cqe, bool) {
	head := r.cqHead.Load()
	if head == r.cqTail.Load() {
		return cqe{}, false
	}
	entry := r.cqes[head%cqEntries]
	r.cqHead.Store(head + 1)
	return entry, true
}
