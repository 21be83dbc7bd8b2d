// Package reactor is the event loop of one shard: asynchronous IO, timers, weighted task groups,
// coroutines and slab buffers, over a Backend. Everything in it runs on the shard's thread, except Wake and Stop.
package reactor

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// Task is a short piece of work that the loop runs.
type Task interface {
	Run()
}

// TaskFunc makes a function a Task. Bind it once: making a closure allocates.
type TaskFunc func()

// Run calls f.
func (f TaskFunc) Run() { f() }

// Source is work that arrives from other threads.
type Source interface {
	// Drain runs what has arrived and reports whether there was anything.
	Drain() bool
	// Flush publishes what this turn produced for other threads.
	Flush()
	// Pending reports whether Drain or Flush would find work.
	Pending() bool
}

// Reactor is one event loop.
type Reactor struct {
	backend Backend
	random  *rand.Rand
	source  Source

	now       time.Duration
	wall      int64 // Unix milliseconds, or 0 until this turn asks
	completed []*Op
	deferred  Queue[Task]
	lastTasks Queue[Task]
	timers    timerHeap
	groups    scheduler
	flows     List[Flow]
	restless  bool
	stats     Stats
	// accounted is the time up to which stats is complete, and unpolled the submissions since the last Poll.
	accounted time.Duration
	unpolled  bool
	label     string
	activity  activity

	_       [64]byte // other threads use these, so they get a cache line of their own
	asleep  atomic.Bool
	stopped atomic.Bool
	_       [64]byte
}

// New returns a reactor over backend whose randomness follows from seed.
func New(backend Backend, seed [32]byte) *Reactor {
	now := backend.Now()
	return &Reactor{backend: backend, random: rand.New(rand.NewChaCha8(seed)), now: now, accounted: now}
}

// Attach makes the loop poll source in every turn.
func (r *Reactor) Attach(source Source) { r.source = source }

// Backend returns the back end that the loop runs on.
func (r *Reactor) Backend() Backend { return r.backend }

// Random returns the shard's only source of randomness.
func (r *Reactor) Random() *rand.Rand { return r.random }

// Now returns the monotonic time at the start of this turn.
func (r *Reactor) Now() time.Duration { return r.now }

// WallMillis returns the calendar time of this turn in Unix milliseconds.
func (r *Reactor) WallMillis() int64 {
	if r.wall == 0 {
		r.wall = r.backend.WallTime().UnixMilli()
	}
	return r.wall
}

// Submit starts op. Its Handler is called in a later turn.
func (r *Reactor) Submit(op *Op) {
	op.N, op.Names, op.Err = 0, nil, nil
	r.stats.Submissions++
	r.unpolled = true
	r.backend.Submit(op)
}

// Defer runs task in this turn, after the caller has returned.
func (r *Reactor) Defer(task Task) { r.deferred.Push(task) }

// AtTurnEnd runs task once this turn's other work is done, so that it can gather that work's output.
func (r *Reactor) AtTurnEnd(task Task) { r.lastTasks.Push(task) }

// Turn runs the loop once, sleeping at most wait for something to do, and reports whether it did anything.
//
// Completions come first because they free buffers and answer clients. Messages and timers add requests.
// Background groups get their slice next. The turn's last tasks then see everything that was appended or
// answered, and the next Poll submits all of it in one system call.
func (r *Reactor) Turn(wait time.Duration) bool {
	submitted := r.poll(wait)
	worked := len(r.completed) > 0
	for _, op := range r.completed {
		op.Handler.OnComplete(op)
	}
	clear(r.completed)
	if r.source != nil && r.source.Drain() {
		worked = true
	}
	worked = r.timers.fire(r.now) || worked
	worked = runAll(&r.deferred) || worked
	worked = r.groups.runSlice(r) || worked
	for runAll(&r.deferred) || runAll(&r.lastTasks) {
		worked = true
	}
	if r.source != nil {
		r.source.Flush()
	}
	r.account(worked || submitted)
	return worked
}

// poll starts the turn, and reports whether it gave the back end any operations.
func (r *Reactor) poll(wait time.Duration) (submitted bool) {
	if submitted, r.unpolled = r.unpolled, false; submitted {
		r.stats.Enters++
	}
	if wait > 0 {
		r.activity.since.Store(0)
	}
	r.completed = r.backend.Poll(wait, r.completed[:0])
	if r.asleep.Load() {
		r.asleep.Store(false)
	}
	r.now, r.wall = r.backend.Now(), 0
	if wait > 0 {
		r.stats.Sleep += r.now - r.accounted
		r.accounted = r.now
		r.activity.woke.Store(int64(r.now))
	}
	r.activity.since.Store(int64(r.now))
	return submitted
}

func runAll(tasks *Queue[Task]) bool {
	ran := tasks.Len() > 0
	for tasks.Len() > 0 {
		tasks.Pop().Run()
	}
	return ran
}

// PrepareToSleep returns how long the next Turn may wait. From here until that turn, Wake reaches the back end.
func (r *Reactor) PrepareToSleep() time.Duration {
	if r.groups.runnable > 0 || r.deferred.Len() > 0 || r.lastTasks.Len() > 0 {
		return 0
	}
	// The flag goes up before the last look at the source: a sender either sees it or is seen.
	r.asleep.Store(true)
	if r.source != nil && r.source.Pending() {
		return 0
	}
	if len(r.timers) == 0 {
		return Forever
	}
	return max(0, r.timers[0].due-r.backend.Now())
}

// Wake interrupts the loop's sleep, at no cost if it is awake. Any thread may call it.
func (r *Reactor) Wake() {
	if r.asleep.Load() && r.asleep.CompareAndSwap(true, false) {
		r.backend.Wake()
	}
}

// Stop makes Run return after its current turn. Any thread may call it.
func (r *Reactor) Stop() {
	r.stopped.Store(true)
	r.backend.Wake()
}

// Stopped reports whether Stop was called.
func (r *Reactor) Stopped() bool { return r.stopped.Load() }

// Close unwinds unfinished flows and closes the back end. No other shard may still be reading this one's buffers.
func (r *Reactor) Close() {
	for flow := r.flows.Front(); flow != nil; flow = r.flows.Front() {
		flow.unwind()
	}
	r.backend.Close()
}
