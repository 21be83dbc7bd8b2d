package reactor

import (
	"context"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"pandad/reactor/meter"
)

// requestsGroup names all work outside the background groups.
const requestsGroup = "requests"

// Stats is where a loop's time has gone.
type Stats struct {
	// Work, Poll and Sleep add up to the loop's lifetime.
	Work, Poll, Sleep time.Duration
	// Turns has the length of each turn that did something, with its system call.
	Turns meter.Histogram
	// Stalls counts those that were longer than the stall threshold.
	Stalls int64
	// Submissions counts operations, and Enters the polls that carried any.
	Submissions, Enters int64

	stallThreshold time.Duration
}

// activity is what a loop shows to other threads.
type activity struct {
	// since is when the running turn began, or 0 while the loop sleeps or yields.
	since atomic.Int64
	// woke is when the loop last woke from a sleep.
	woke  atomic.Int64
	group atomic.Pointer[Group]
}

func (r *Reactor) account(worked bool) {
	s, start := &r.stats, r.accounted
	if !worked {
		s.Poll += r.now - start
		r.accounted = r.now
		return
	}
	r.accounted = r.backend.Now()
	length := r.accounted - start
	s.Work += length
	s.Turns.Observe(length)
	if s.stallThreshold > 0 && length > s.stallThreshold {
		s.Stalls++
	}
}

// Observe names the loop in profiles, and sets the length of a turn that counts as a stall. Call it before Run.
func (r *Reactor) Observe(label string, stallThreshold time.Duration) {
	r.label, r.stats.stallThreshold = label, stallThreshold
}

// Stats returns the loop's counters.
func (r *Reactor) Stats() *Stats { return &r.stats }

// GroupTimes divides Stats.Work by task group.
func (r *Reactor) GroupTimes(yield func(name string, spent time.Duration) bool) {
	requests := r.stats.Work
	for _, g := range r.groups.all {
		requests -= g.time
		if !yield(g.Name, g.time) {
			return
		}
	}
	yield(requestsGroup, max(0, requests))
}

// Activity says how long the running turn has taken, which turn that is, and the group at work.
// Any thread may call it. The time is 0 while the loop is idle.
func (r *Reactor) Activity() (busyFor time.Duration, turn uint64, group string) {
	since := r.activity.since.Load()
	if since == 0 {
		return 0, uint64(r.activity.woke.Load()), ""
	}
	group = requestsGroup
	if g := r.activity.group.Load(); g != nil {
		group = g.Name
	}
	return r.backend.Now() - time.Duration(since), uint64(since), group
}

func (r *Reactor) labels(group string) context.Context {
	return pprof.WithLabels(context.Background(), pprof.Labels("shard", r.label, "group", group))
}

// labelGoroutine marks the profile samples of a new flow.
func (g *Group) labelGoroutine() {
	if g.labels == nil {
		g.labels = g.reactor.labels(g.Name)
	}
	pprof.SetGoroutineLabels(g.labels)
}
