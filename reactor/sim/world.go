// Package sim runs real reactors in a seeded world with a virtual clock, a network, and a disk that loses, tears
// and reorders what was not flushed. A World and all that is in it belong to one goroutine, and everything that
// happens follows from the seed. A caller that breaks the contract of reactor.Op gets a panic.
//
//	world := sim.NewWorld(seed)
//	disk := world.NewDisk()
//	process := disk.Start(4)
//	process.RunFlow(0, func(f *reactor.Flow) { ... })
//	world.RunUntil(time.Minute, finished)
//	disk.PowerLoss(sim.KeepSome)
//	process = disk.Start(2)
//	defer process.Kill()
package sim

import (
	"container/heap"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"time"
)

// Delay is a distribution of waits: uniform from Min to Max, plus up to Stall once in StallOneIn times.
type Delay struct {
	Min, Max   time.Duration
	Stall      time.Duration
	StallOneIn int
}

// clockStep is what reading the clock costs. Its stall ends a time slice at an arbitrary place.
var clockStep = Delay{Min: 20, Max: time.Microsecond, Stall: 100 * time.Microsecond, StallOneIn: 64}

// World is a virtual clock and the events that wait on it. Its fields may change at any time.
type World struct {
	// Scheduling is how long a runnable shard waits for its turn. A stall pauses that one shard.
	Scheduling Delay
	// Network is how long a fragment of a stream travels.
	Network Delay
	// SocketBuffer bounds the bytes that a socket holds in each direction. A peer that finds it full waits.
	SocketBuffer int

	random  *rand.Rand
	now     time.Duration
	events  eventHeap
	serial  uint64
	trace   uint64
	disks   []*Disk
	turning bool

	listeners map[string]*listener // by address
	links     map[[2]string]*Link
}

// NewWorld returns an empty world at time zero.
func NewWorld(seed uint64) *World {
	return &World{
		Scheduling:   Delay{Max: 20 * time.Microsecond, Stall: 20 * time.Millisecond, StallOneIn: 500},
		Network:      Delay{Min: 5 * time.Microsecond, Max: 200 * time.Microsecond, Stall: 10 * time.Millisecond, StallOneIn: 200},
		SocketBuffer: 64 << 10,
		random:       rand.New(rand.NewPCG(seed, 0x70616e646164)),
		listeners:    map[string]*listener{},
		links:        map[[2]string]*Link{},
	}
}

// Random returns the world's source of randomness, which tests share.
func (w *World) Random() *rand.Rand { return w.random }

// Now returns the virtual time without advancing it.
func (w *World) Now() time.Duration { return w.now }

// WallTime returns the calendar time, which starts with the year 2030.
func (w *World) WallTime() time.Time {
	return time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC).Add(w.now)
}

// Trace returns a hash of every event so far: its time, and the results and bytes of operations.
func (w *World) Trace() uint64 { return w.trace }

// After calls run between turns, once delay has passed.
func (w *World) After(delay time.Duration, run func()) { w.schedule(&event{run: run}, w.now+delay) }

// RunUntil runs until done, which it asks between events, or until limit has passed. It reports whether done held.
// Every reactor gets a turn, so work that the caller gave one directly needs no Wake.
func (w *World) RunUntil(limit time.Duration, done func() bool) bool {
	deadline := w.now + min(limit, never-w.now)
	for _, d := range w.disks {
		if d.process != nil {
			d.process.wake()
		}
	}
	for !done() {
		if len(w.events) == 0 || w.events[0].due > deadline {
			w.now = max(w.now, deadline)
			return false
		}
		next := heap.Pop(&w.events).(*event)
		w.now = max(w.now, next.due)
		w.record(uint64(w.now), next.serial)
		next.run()
	}
	return true
}

// RunFor lets duration pass.
func (w *World) RunFor(duration time.Duration) { w.RunUntil(duration, func() bool { return false }) }

// never is later than any event, with room to add to it.
const never = time.Duration(1 << 62)

func (w *World) record(values ...uint64) {
	for _, value := range values {
		w.trace = bits.RotateLeft64((w.trace^value)*0x9e3779b97f4a7c15, 29)
	}
}

// stamp returns a number larger than any before, to order things that share a time.
func (w *World) stamp() uint64 {
	w.serial++
	return w.serial
}

func (w *World) oneIn(n int) bool { return n > 0 && w.random.IntN(n) == 0 }

func (w *World) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit) + 1))
}

func (w *World) draw(d Delay) time.Duration {
	wait := d.Min + w.upTo(d.Max-d.Min)
	if w.oneIn(d.StallOneIn) {
		wait += w.upTo(d.Stall)
	}
	return wait
}

func violation(format string, args ...any) { panic("sim: " + fmt.Sprintf(format, args...)) }

type event struct {
	run    func()
	due    time.Duration
	serial uint64
	slot   int // position in the heap plus one; 0 when not scheduled
}

func (e *event) scheduled() bool { return e.slot != 0 }

// schedule replaces any earlier setting of e.
func (w *World) schedule(e *event, due time.Duration) {
	e.due, e.serial = due, w.stamp()
	if e.scheduled() {
		heap.Fix(&w.events, e.slot-1)
	} else {
		heap.Push(&w.events, e)
	}
}

func (w *World) cancel(e *event) {
	if e.scheduled() {
		heap.Remove(&w.events, e.slot-1)
	}
}

type eventHeap []*event

func (h *eventHeap) Len() int { return len(*h) }

func (h *eventHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.due < b.due || a.due == b.due && a.serial < b.serial
}

func (h *eventHeap) Swap(i, j int) {
	a, b := (*h)[i], (*h)[j]
	(*h)[a.slot-1], (*h)[b.slot-1] = b, a
	a.slot, b.slot = b.slot, a.slot
}

func (h *eventHeap) Push(value any) {
	*h = append(*h, value.(*event))
	value.(*event).slot = len(*h)
}

func (h *eventHeap) Pop() any {
	e := (*h)[len(*h)-1]
	*h, e.slot = (*h)[:len(*h)-1], 0
	return e
}
