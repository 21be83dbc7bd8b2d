package backendtest

import (
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

var loopCases = []testCase{
	{name: "wait ends", run: waitEnds},
	{name: "poll appends", run: pollAppends},
	{name: "wake ends a sleep", run: wakeEndsSleep},
	{name: "wake races with close", run: wakeRacesWithClose},
	{name: "close with pending operations", run: closeWithPendingOps},
	{name: "clocks", run: clocks},
	{name: "memory", run: memory},
	{name: "no allocation", run: noAllocation},
}

// waitEnds hangs if a time-out is lost, and counts polls to show that an idle back end sleeps, even after a Wake.
func waitEnds(h *harness) {
	const wait = 300 * time.Microsecond
	h.backend.Wake()
	polls := 0
	for end := h.backend.Now() + 10*wait; h.backend.Now() < end; polls++ {
		h.poll(wait)
	}
	if polls > 50 {
		h.Fatalf("%d polls fit in the time of 10 waits", polls)
	}
}

func pollAppends(h *harness) {
	earlier, op := &reactor.Op{}, &reactor.Op{Kind: reactor.FreeSpace}
	h.backend.Submit(op)
	done := []*reactor.Op{earlier}
	for len(done) == 1 {
		done = h.backend.Poll(0, done)
		h.backend.Yield()
	}
	h.equal("completions", [2]*reactor.Op(done), [2]*reactor.Op{earlier, op})
}

// wakeEndsSleep hangs if a Wake is lost, whether it comes before a sleep or during one.
func wakeEndsSleep(h *harness) {
	h.backend.Wake()
	h.poll(reactor.Forever)

	var woken atomic.Int32
	turns := make(chan struct{})
	defer close(turns)
	go func() {
		for range turns {
			woken.Add(1)
			h.backend.Wake()
		}
	}()
	for round := range int32(500) {
		turns <- struct{}{}
		for woken.Load() == round {
			h.poll(reactor.Forever)
		}
	}
}

func wakeRacesWithClose(h *harness) {
	var stop atomic.Bool
	var started, wakers sync.WaitGroup
	for range 2 {
		started.Add(1)
		wakers.Go(func() {
			started.Done()
			for !stop.Load() {
				h.backend.Wake()
			}
		})
	}
	started.Wait()
	h.poll(reactor.Forever)
	h.close()

	// These take over the numbers of the descriptors that were closed.
	counters := make([]int, 16)
	for i := range counters {
		var err error
		counters[i], err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		h.check(err)
		h.closeLater(reactor.FD(counters[i]))
	}
	h.backend.Wake()
	stop.Store(true)
	wakers.Wait()
	for _, fd := range counters {
		_, err := unix.Read(fd, make([]byte, 8))
		h.equal[error]("reading an unrelated eventfd", err, unix.EAGAIN)
	}
}

func (h *harness) openDescriptors() int {
	entries, err := os.ReadDir("/proc/self/fd")
	h.check(err)
	return len(entries)
}

func closeWithPendingOps(h *harness) {
	server, client := h.pair()
	listener := h.listen(0)
	h.closeLater(listener)
	before := h.openDescriptors()

	doomed := newHarness(h.TB, h.factory, h.root)
	doomed.park(&reactor.Op{Kind: reactor.Accept, FD: listener})
	doomed.park(doomed.recvOp(server, block))
	doomed.congest(server)
	fd, data := doomed.create("file"), doomed.noise(16*block)
	for i := range int64(60) {
		doomed.submit(&reactor.Op{Kind: reactor.WriteSync, FD: fd, Offset: i * 16 * block, Vec: [][]byte{data}})
		doomed.submit(&reactor.Op{Kind: reactor.Open, Path: "file"})
	}
	doomed.poll(0)
	doomed.submit(&reactor.Op{Kind: reactor.Sync, FD: fd})
	h.closeLater(h.dial(listener))
	doomed.close()
	h.equal("open descriptors, less the dialled one", h.openDescriptors()-1, before)

	// The abandoned Recv must not take these bytes.
	sent := h.run(sendOp(client, h.noise(10))).Vec[0]
	h.sameBytes(h.receiveUpTo(server, len(sent)), sent)
}

func clocks(h *harness) {
	first, wallBefore := h.backend.Now(), time.Now()
	second := newHarness(h.TB, h.factory, h.root).backend.Now()
	h.equal("two back ends share a clock", first <= second && second <= h.backend.Now(), true)
	wall := h.backend.WallTime()
	h.equal("the wall time is the system's", !wall.Before(wallBefore) && !wall.After(time.Now()), true)
}

func memory(h *harness) {
	for _, size := range []int{block, 3 * block, 128 << 10, 3 << 20} {
		left, middle, right := h.noise(size), h.backend.Map(size), h.noise(size)
		h.equal("capacity", cap(middle), size)
		h.equal("misalignment", uintptr(unsafe.Pointer(&middle[0]))%block, 0)
		h.sameBytes(middle, make([]byte, size))

		copy(middle, left)
		copy(right, left)
		want := append([]byte(nil), left...)
		h.backend.Discard(middle)
		h.sameBytes(middle, make([]byte, size))
		h.sameBytes(left, want)
		h.sameBytes(right, want)
	}
	const vast = 200 << 20
	h.equal("last byte of a vast mapping", h.backend.Map(vast)[vast-1], 0)
}

func noAllocation(h *harness) {
	server, client := h.pair()
	fd, vec := h.create("file"), h.scattered(20, block)
	recv := h.recvOp(server, block)
	sends := []*reactor.Op{sendOp(client, h.noise(10)), sendOp(client, h.scattered(20, 10)...)}
	fileOps := []*reactor.Op{
		{Kind: reactor.Write, FD: fd, Vec: vec[:1]},
		{Kind: reactor.WriteSync, FD: fd, Vec: vec},
		{Kind: reactor.Sync, FD: fd},
		{Kind: reactor.Read, FD: fd, Buf: h.noise(block)},
	}
	h.equal("allocations a round", testing.AllocsPerRun(50, func() {
		for _, send := range sends {
			h.submit(recv)
			h.run(send)
			h.await(recv)
		}
		for _, op := range fileOps {
			h.run(op)
		}
	}), 0)
}
