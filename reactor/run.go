package reactor

import (
	"runtime/pprof"
	"time"
)

const (
	// pollWindow is how long an idle loop looks for work before it sleeps. It covers a fast disk's flush.
	pollWindow = 200 * time.Microsecond
	// A yield that takes this long has given a whole time slice to another busy thread.
	contendedYield = time.Millisecond
	minPollPause   = 100 * time.Millisecond
	maxPollPause   = 10 * time.Second
)

// NeverSleep makes Run poll for good, which spends the core on latency. Call it before Run.
func (r *Reactor) NeverSleep() { r.restless = true }

// Run turns the loop until Stop. With poll, an idle loop keeps looking for work briefly before it sleeps.
func (r *Reactor) Run(poll bool) {
	pprof.SetGoroutineLabels(r.labels(requestsGroup))
	var idle idler
	for wait := time.Duration(0); !r.Stopped(); {
		switch worked := r.Turn(wait); {
		case worked:
			idle.since, wait = r.accounted, 0
		case r.restless:
			r.yield()
		case poll && idle.keepPolling(r):
			wait = 0
		default:
			wait = r.PrepareToSleep()
		}
	}
	r.activity.since.Store(0)
}

// yield lets the kernel worker that finishes a flush have the core, and returns for how long it was away.
func (r *Reactor) yield() time.Duration {
	r.activity.since.Store(0)
	r.backend.Yield()
	before := r.accounted
	r.accounted = r.backend.Now()
	r.stats.Poll += r.accounted - before
	return r.accounted - before
}

// idler decides between polling and sleeping. Polling saves a wake-up, but beside a busy thread each yield
// costs a time slice, whereas a sleeper preempts that thread. So polling pauses when the core is contended.
type idler struct {
	since       time.Duration
	pausedUntil time.Duration
	pause       time.Duration
}

func (i *idler) keepPolling(r *Reactor) bool {
	if r.now-i.since > pollWindow || r.now < i.pausedUntil {
		return false
	}
	if r.yield() > contendedYield {
		now := r.accounted
		if now-i.pausedUntil > i.pause {
			i.pause = 0
		}
		i.pause = min(max(4*i.pause, minPollPause), maxPollPause)
		i.pausedUntil = now + i.pause
	}
	return true
}
