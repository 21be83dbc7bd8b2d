package uring

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/backendtest"
)

func factory(tb testing.TB) backendtest.Factory {
	if err := Probe(); err != nil {
		tb.Skip(err)
	}
	return func(root string) (reactor.Backend, error) { return New(root) }
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestConformance(t *testing.T) { backendtest.Run(t, factory(t)) }

func BenchmarkBackend(b *testing.B) { backendtest.Benchmark(b, factory(b)) }

func TestLayoutMatchesKernel(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(sqe{}), unsafe.Sizeof(cqe{}), unsafe.Sizeof(params{}), unsafe.Sizeof(waitArg{})}
	if want := [...]uintptr{64, 16, 120, 24}; got != want {
		t.Fatalf("sizes %v, want %v", got, want)
	}
}

// deny makes one system call fail on the calling thread, which ends with the test because it stays locked.
func deny(t *testing.T, call uint32, errno unix.Errno) {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	check(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Skipf("cannot install a seccomp filter: %v", errno)
	}
}

func TestProbeSaysWhy(t *testing.T) {
	open := factory(t)
	for _, c := range []struct {
		call  uint32
		errno unix.Errno
		want  string
	}{
		{unix.SYS_IO_URING_SETUP, unix.EPERM, "seccomp"},
		{unix.SYS_IO_URING_ENTER, unix.EPERM, "seccomp"},
		{unix.SYS_IO_URING_REGISTER, unix.EPERM, "seccomp"},
		{unix.SYS_IO_URING_SETUP, unix.ENOSYS, "missing"},
		{unix.SYS_IO_URING_SETUP, unix.EINVAL, "Linux 6.1"},
		{unix.SYS_IO_URING_SETUP, unix.ENOMEM, "ulimit -l"},
	} {
		t.Run(c.want, func(t *testing.T) {
			deny(t, c.call, c.errno)
			_, errNew := open(t.TempDir())
			for _, err := range []error{Probe(), errNew} {
				if !errors.Is(err, c.errno) || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %v and %q", err, c.errno, c.want)
				}
			}
		})
	}
}

func TestIdlePollMakesNoSystemCall(t *testing.T) {
	open := factory(t)
	runtime.LockOSThread()
	backend, err := open(t.TempDir())
	check(t, err)
	defer backend.Close()
	backend.Poll(0, nil)
	deny(t, unix.SYS_IO_URING_ENTER, unix.EPERM) // an enter would panic
	if done := backend.Poll(0, nil); len(done) > 0 {
		t.Fatalf("%d completions from nothing", len(done))
	}
}

func TestKernelWorkersKeepToTheThreadsCPU(t *testing.T) {
	open := factory(t)
	want := backendtest.Pin(t, "pinned")
	backend, err := open(t.TempDir())
	check(t, err)
	defer backend.Close()
	backend.Submit(&reactor.Op{Kind: reactor.Sync, FD: reactor.FD(backend.(*Backend).WakeFD())})
	for len(backend.Poll(reactor.Forever, nil)) == 0 {
		continue
	}

	tasks, err := filepath.Glob("/proc/self/task/*")
	check(t, err)
	workers := 0
	for _, task := range tasks {
		if name, _ := os.ReadFile(task + "/comm"); string(name) != "iou-wrk-"+strconv.Itoa(unix.Gettid())+"\n" {
			continue
		}
		workers++
		tid, err := strconv.Atoi(filepath.Base(task))
		check(t, err)
		var got unix.CPUSet
		check(t, unix.SchedGetaffinity(tid, &got))
		if got != want {
			t.Errorf("a worker may run on %x, want %x", got, want)
		}
	}
	if workers == 0 {
		t.Fatal("the flush started no kernel worker")
	}
}

func TestSettleOfWriteSync(t *testing.T) {
	const block, cancelled = reactor.BlockSize, -int32(unix.ECANCELED)
	for _, c := range []struct {
		name            string
		transfer, flush int32
		more            bool
		err             error
	}{
		{"durable", 2 * block, 0, false, nil},
		{"short write", block, cancelled, true, nil},
		{"short write that was flushed", block, 0, true, nil},
		{"interrupted write", -int32(unix.EINTR), cancelled, true, nil},
		{"failed write", -int32(unix.ENOSPC), cancelled, false, unix.ENOSPC},
		{"failed flush", 2 * block, -int32(unix.ENOSPC), false, reactor.ErrFlush},
		{"failed flush of a short write", block, -int32(unix.EIO), false, reactor.ErrFlush},
		{"whole write without its flush", 2 * block, cancelled, false, reactor.ErrFlush},
	} {
		op := &reactor.Op{Kind: reactor.WriteSync, Vec: [][]byte{make([]byte, 2*block)}}
		req := request{op: op, transfer: c.transfer, flush: c.flush}
		if more, err := req.settle(); more != c.more || !errors.Is(err, c.err) {
			t.Errorf("%s: got %v, %v; want %v, %v", c.name, more, err, c.more, c.err)
		}
	}
}
