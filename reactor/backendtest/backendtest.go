// Package backendtest checks a Linux back end against the contract of reactor.Backend, on real files and sockets.
// Each case opens its own back end on its own locked thread.
package backendtest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/linux"
)

const (
	block = reactor.BlockSize
	// patience only turns a hang into a failure. No case waits for it.
	patience = time.Minute
)

// Factory opens the back end under test on the calling thread.
type Factory func(root string) (reactor.Backend, error)

// Run runs every case against the back ends that factory makes.
func Run(t *testing.T, factory Factory) {
	t.Run("missing root", func(t *testing.T) {
		if _, err := factory(t.TempDir() + "/missing"); !errors.Is(err, unix.ENOENT) {
			t.Fatalf("got %v, want ENOENT", err)
		}
	})
	for _, cases := range [][]testCase{fileCases, socketCases, connectCases, loopCases} {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				root := t.TempDir()
				if c.fileSystem != "" {
					root = Mount(t, c.fileSystem, c.options...)
				}
				c.run(newHarness(t, factory, root))
			})
		}
	}
}

type testCase struct {
	name       string
	run        func(*harness)
	fileSystem string // of a volume to mount, instead of the temporary directory
	options    []string
}

// harness drives one back end.
type harness struct {
	testing.TB
	backend reactor.Backend
	factory Factory
	root    string
	closed  bool
	random  *rand.ChaCha8
	done    []*reactor.Op
	pending map[*reactor.Op]bool
}

func newHarness(tb testing.TB, factory Factory, root string) *harness {
	runtime.LockOSThread()
	tb.Cleanup(runtime.UnlockOSThread)
	backend, err := factory(root)
	if err != nil {
		tb.Fatal(err)
	}
	h := &harness{
		TB: tb, backend: backend, factory: factory, root: root,
		random: rand.NewChaCha8([32]byte{}), pending: map[*reactor.Op]bool{},
	}
	tb.Cleanup(h.close)
	return h
}

func (h *harness) close() {
	if !h.closed {
		h.closed = true
		h.backend.Close()
	}
}

func (h *harness) check(err error) {
	if err != nil {
		h.Helper()
		h.Fatal(err)
	}
}

func (h *harness) equal[T comparable](what string, got, want T) {
	if got != want {
		h.Helper()
		h.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (h *harness) sameBytes(got, want []byte) {
	if !bytes.Equal(got, want) {
		h.Helper()
		h.Fatalf("got %d bytes that differ from the %d expected", len(got), len(want))
	}
}

// noise returns mapped random bytes.
func (h *harness) noise(size int) []byte {
	mapped := h.backend.Map(reactor.AlignUp(size))[:size]
	_, _ = h.random.Read(mapped)
	return mapped
}

func (h *harness) submit(op *reactor.Op) *reactor.Op {
	h.pending[op] = true
	h.backend.Submit(op)
	return op
}

func (h *harness) poll(wait time.Duration) {
	h.done = h.backend.Poll(wait, h.done[:0])
	for _, op := range h.done {
		h.equal("a completed operation was pending", h.pending[op], true)
		delete(h.pending, op)
	}
}

// park starts op and checks that it has to wait.
func (h *harness) park(op *reactor.Op) *reactor.Op {
	h.Helper()
	h.submit(op)
	h.poll(0)
	h.equal("the operation is waiting", h.pending[op], true)
	return op
}

func (h *harness) await(ops ...*reactor.Op) {
	deadline := h.backend.Now() + patience
	for _, op := range ops {
		for h.pending[op] {
			h.poll(patience)
			if h.backend.Now() > deadline {
				h.Helper()
				h.Fatalf("an operation of kind %d did not end the wait", op.Kind)
			}
		}
	}
}

// run performs op, which must succeed.
func (h *harness) run(op *reactor.Op) *reactor.Op {
	h.await(h.submit(op))
	if op.Err != nil {
		h.Helper()
		h.Fatalf("an operation of kind %d failed: %v", op.Kind, op.Err)
	}
	return op
}

// fails performs op, which must fail with want.
func (h *harness) fails(op *reactor.Op, want error) {
	h.Helper()
	h.await(h.submit(op))
	if !errors.Is(op.Err, want) {
		h.Fatalf("an operation of kind %d: got %v, want %v", op.Kind, op.Err, want)
	}
}

// Mount returns the path of a new, empty volume of an in-memory file system; options alternate keys and values.
// The volume is attached nowhere, so it vanishes with the test. Without the right to mount, the test is skipped.
func Mount(tb testing.TB, fileSystem string, options ...string) string {
	tb.Helper()
	skipOn := func(err error) {
		if err != nil {
			tb.Skipf("cannot mount %s: %v", fileSystem, err)
		}
	}
	config, err := unix.Fsopen(fileSystem, unix.FSOPEN_CLOEXEC)
	skipOn(err)
	defer func() { _ = unix.Close(config) }()
	for i := 0; i < len(options); i += 2 {
		skipOn(unix.FsconfigSetString(config, options[i], options[i+1]))
	}
	skipOn(unix.FsconfigCreate(config))
	volume, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	skipOn(err)
	tb.Cleanup(func() { _ = unix.Close(volume) })
	return fmt.Sprintf("/proc/self/fd/%d", volume)
}

// Pin locks the test to its thread, which ends with it, pins that to an allowed CPU and returns its new mask.
func Pin(tb testing.TB, name string) unix.CPUSet {
	tb.Helper()
	runtime.LockOSThread()
	var allowed, only unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		tb.Fatal(err)
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	if err := linux.PinThread(cpu, name); err != nil {
		tb.Fatal(err)
	}
	only.Set(cpu)
	return only
}
