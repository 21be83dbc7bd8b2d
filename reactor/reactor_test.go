package reactor

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"
)

type fakeSource struct {
	events  *trace
	pending bool
	onLook  func()
}

func (s *fakeSource) Drain() bool {
	s.events.add("drain")
	had := s.pending
	s.pending = false
	return had
}

func (s *fakeSource) Flush() { s.events.add("flush") }

func (s *fakeSource) Pending() bool {
	if s.onLook != nil {
		s.onLook()
	}
	return s.pending
}

func TestOrderOfATurn(t *testing.T) {
	r, backend := newFake()
	var events trace
	r.Attach(&fakeSource{events: &events})
	r.AtTurnEnd(TaskFunc(func() {
		events.add("last")
		r.Submit(&Op{Path: "next turn's completion", Handler: &events})
		r.Defer(events.task("deferred by last"))
	}))
	r.NewGroup("background", 1).Schedule(TaskFunc(func() {
		events.add("background")
		r.Defer(events.task("deferred by background"))
	}))
	r.Defer(events.task("deferred"))
	r.Arm(&Timer{Task: events.task("timer")}, time.Second)
	r.Submit(&Op{Path: "completion", Handler: &events})
	backend.now = time.Second
	events.expect(t)

	equal(t, "worked", r.Turn(0), true)
	events.expect(t, "completion", "drain", "timer", "deferred", "background", "deferred by background", "last", "deferred by last", "flush")
	equal(t, "worked", r.Turn(0), true)
	events.expect(t, "next turn's completion", "drain", "flush")
	equal(t, "worked", r.Turn(0), false)
}

func TestSubmitClearsTheLastResult(t *testing.T) {
	r, _ := newFake()
	op := &Op{N: 7, Names: []string{"stale"}, Err: syscall.EIO}
	r.Submit(op)
	equal(t, "cleared", op.N == 0 && op.Names == nil && op.Err == nil, true)
}

func TestClocksStandStillInATurn(t *testing.T) {
	r, backend := newFake()
	equal(t, "wall time", r.WallMillis(), 1_000_000)
	backend.now = time.Second
	equal(t, "time", r.Now(), 0)
	equal(t, "wall time", r.WallMillis(), 1_000_000)
	r.Turn(0)
	equal(t, "time", r.Now(), time.Second)
	equal(t, "wall time", r.WallMillis(), 1_001_000)
}

func TestRandomFollowsTheSeed(t *testing.T) {
	first := func(seed byte) uint64 { return New(&fakeBackend{}, [32]byte{seed}).Random().Uint64() }
	again := first(1)
	equal(t, "same seed", first(1), again)
	equal(t, "another seed differs", first(2) != again, true)
}

func TestWorkPreventsSleep(t *testing.T) {
	var events trace
	for name, add := range map[string]func(*Reactor){
		"deferred":   func(r *Reactor) { r.Defer(events.task("")) },
		"last":       func(r *Reactor) { r.AtTurnEnd(events.task("")) },
		"background": func(r *Reactor) { r.NewGroup("", 1).Schedule(events.task("")) },
		"message":    func(r *Reactor) { r.Attach(&fakeSource{events: &events, pending: true}) },
	} {
		r, _ := newFake()
		add(r)
		equal(t, "wait with work: "+name, r.PrepareToSleep(), 0)
		equal(t, "worked: "+name, r.Turn(0), true)
		equal(t, "wait after work: "+name, r.PrepareToSleep(), Forever)
	}
}

func TestWakeReachesOnlyASleeper(t *testing.T) {
	r, backend := newFake()
	r.Wake()
	equal(t, "wakes while awake", backend.wakes, 0)

	// A sender that the loop's last look just misses must find the flag up.
	source := &fakeSource{events: new(trace), onLook: r.Wake}
	r.Attach(source)
	r.PrepareToSleep()
	equal(t, "wakes during the last look", backend.wakes, 1)
	r.Wake()
	equal(t, "wakes for one sleep", backend.wakes, 1)

	source.onLook = nil
	r.PrepareToSleep()
	r.Turn(0)
	r.Wake()
	equal(t, "wakes after the sleep", backend.wakes, 1)
}

func runUntil(r *Reactor, delay time.Duration, poll bool) {
	r.Arm(&Timer{Task: TaskFunc(r.Stop)}, delay)
	r.Run(poll)
}

func TestRunPollsBrieflyAndThenSleeps(t *testing.T) {
	const yieldCost = 10 * time.Microsecond
	for poll, yields := range map[bool]int{false: 0, true: int(pollWindow/yieldCost) + 1} {
		r, backend := newFake()
		backend.yieldCost = yieldCost
		runUntil(r, time.Second, poll)
		equal(t, "stopped", r.Stopped(), true)
		equal(t, "yields", backend.yields, yields)
		equal(t, "sleeps", len(backend.sleeps), 1)
		equal(t, "time", backend.now, time.Second)
	}
}

func TestRunBacksOffFromAContendedCore(t *testing.T) {
	r, backend := newFake()
	backend.yieldCost = 4 * time.Millisecond
	var tick Timer
	tick.Task = TaskFunc(func() { r.Arm(&tick, 10*time.Millisecond) })
	r.Arm(&tick, 0)
	runUntil(r, 30*time.Second, true)
	// It tries at the start and after pauses of 0.1, 0.4, 1.6, 6.4, 10 and 10 seconds.
	equal(t, "yields", backend.yields, 7)
}

func TestSteadyTurnAllocatesNothing(t *testing.T) {
	r, backend := newFake()
	account, group := r.NewPool(1<<20).NewAccount(1<<20), r.NewGroup("background", 1)
	task := TaskFunc(func() { account.Get(BlockSize).Release() })
	timer, crew := &Timer{Task: task}, group.NewCrew(1)
	job := jobFunc(func(f *Flow) { f.Await(Op{}) })
	defer r.Close()
	equal(t, "allocations", testing.AllocsPerRun(100, func() {
		r.Defer(task)
		r.AtTurnEnd(task)
		r.Arm(timer, 1)
		group.Schedule(task)
		crew.Add(job)
		for backend.now++; r.Turn(0); {
			continue
		}
	}), 0)
}

func TestFlushErrorHidesItsCause(t *testing.T) {
	err := FlushError(syscall.ENOSPC)
	equal(t, "is ErrFlush", errors.Is(err, ErrFlush), true)
	equal(t, "is ENOSPC", errors.Is(err, syscall.ENOSPC), false)
	equal(t, "names the cause", strings.Contains(err.Error(), syscall.ENOSPC.Error()), true)
}
