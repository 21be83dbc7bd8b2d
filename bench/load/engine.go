package load

import (
	"context"
	"fmt"
	"math"
	"time"
)

const (
	// tendInterval separates looks at the context, at silent brokers and at progress.
	tendInterval = 200 * time.Millisecond
	// spinMargin is how near a send must be for a latency run to stop sleeping.
	// It covers epoll's millisecond steps and a slow wake-up.
	spinMargin = 2 * time.Millisecond
	// maxTicks bounds the sends of one turn, so that replies are read even when
	// the rate is beyond the generator.
	maxTicks = 256
)

// schedule gives each request of an open loop its time. The writers take turns.
type schedule struct {
	origin   time.Duration
	interval float64 // nanoseconds; zero in a closed loop
	next     int64
	end      time.Duration // nothing is due from then on
}

func (s *schedule) at(turn int64) time.Duration {
	return s.origin + time.Duration(float64(turn)*s.interval)
}

// upcoming is the time of the next request.
func (s *schedule) upcoming() time.Duration {
	if due := s.at(s.next); s.interval > 0 && due < s.end {
		return due
	}
	return never
}

// engine is the event loop of one run.
type engine struct {
	*poller
	ctx      context.Context
	scenario Scenario
	options  Options
	cluster  *cluster
	topic    *topic
	cleaning *cleaning
	ledger   *ledger
	meter    *meter

	templates    [templateCount]*template
	largestBatch int
	schemaID     uint32 // of the values, once it is registered
	writers      []*writer
	readers      []*reader
	checkers     []*checker
	callers      []*caller
	transactors  []*transactor
	auditor      *auditor // nil without transactions

	closedLoop bool // writers, committers and transactors send whenever they may
	schedule   schedule
	owed       int64 // requests granted and not yet answered
	spent      int64 // bytes, of the scenario's limit
	exhausted  bool

	busy     time.Duration // spent in turns that found work
	phase    Progress      // with the clock and the counts at its start
	nextTend time.Duration
}

func (e *engine) wallMillis(t time.Duration) int64 {
	return (e.origin.UnixNano() + int64(t)) / int64(time.Millisecond)
}

func (e *engine) timeoutMillis() int32 {
	return int32(min(e.options.Timeout.Milliseconds(), math.MaxInt32))
}

func (e *engine) connect(addr string, owner peer, inputBytes int) (*socket, error) {
	ctx, cancel := context.WithTimeout(e.ctx, e.options.Timeout)
	defer cancel()
	return e.dial(ctx, addr, e.options.Security, owner, inputBytes)
}

// spend takes bytes from the run's limit. Its first refusal is final.
func (e *engine) spend(bytes int64) bool {
	if e.exhausted = e.exhausted || e.spent+bytes > e.scenario.MaxBytes; !e.exhausted {
		e.spent += bytes
	}
	return !e.exhausted
}

// startLoad starts a closed loop, or an open one of so many records a second.
func (e *engine) startLoad(rate float64) error {
	if rate == 0 {
		e.closedLoop = true
		return e.sendAll()
	}
	var records int64
	for i, w := range e.writers {
		w.base, w.turn = w.requests, int64(i)
		records += w.records()
	}
	interval := float64(records) / float64(len(e.writers)) / rate * float64(time.Second)
	e.schedule = schedule{origin: e.now(), interval: interval, end: never}
	return nil
}

// stopLoad leaves only the requests that were due before end to be sent.
func (e *engine) stopLoad(end time.Duration) { e.closedLoop, e.schedule.end = false, end }

func (e *engine) sendAll() error {
	for _, w := range e.writers {
		if err := w.send(); err != nil {
			return w.blame(err)
		}
	}
	return nil
}

func (e *engine) answered() bool { return e.owed == 0 && e.schedule.upcoming() == never }

func (e *engine) caughtUp() bool {
	for _, r := range e.readers {
		if _, behind := r.behind(); behind {
			return false
		}
	}
	return true
}

func unending() bool { return false }

// runUntil turns the loop until the deadline, or until done says so.
func (e *engine) runUntil(deadline time.Duration, done func() bool) error {
	for now := e.now(); now < deadline && !done(); now = e.now() {
		if err := e.turn(now, deadline); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) turn(now, deadline time.Duration) error {
	if now >= e.nextTend {
		return e.tend(now)
	}
	due := e.schedule.upcoming()
	if due <= now {
		if err := e.tick(now); err != nil {
			return err
		}
		e.busy += e.now() - now
		due = now
	} else if e.scenario.BacklogBytes == 0 && due != never && !e.options.Sleep {
		// Beside a backlog the rate matters, not each send's moment, and a
		// broker that shares the core has better uses for it.
		due -= spinMargin
	}
	limit := min(due, deadline, e.nextTend) - now
	events, err := e.wait(limit, e.options.Sleep)
	if len(events) == 0 {
		if limit <= 0 && !e.options.Sleep {
			yield()
		}
		return err
	}
	woke := e.now()
	err = e.serve(events)
	e.busy += e.now() - woke
	return err
}

// tick hands the requests that are due to their writers.
func (e *engine) tick(now time.Duration) error {
	for i := 0; i < maxTicks && e.schedule.upcoming() <= now; i++ {
		w := e.writers[e.schedule.next%int64(len(e.writers))]
		if !w.grant() {
			e.stopLoad(0)
			return nil
		}
		e.meter.granted(e.schedule.upcoming(), e.now(), w.unanswered() == len(w.slots))
		e.schedule.next++
		if err := w.send(); err != nil {
			return w.blame(err)
		}
	}
	return nil
}

func (e *engine) tend(now time.Duration) error {
	e.nextTend = now + tendInterval
	if e.ctx.Err() != nil {
		return context.Cause(e.ctx)
	}
	timeout := e.options.Timeout
	for _, w := range e.writers {
		if w.unanswered() > 0 && now-w.heard > timeout {
			return w.blame(fmt.Errorf("no answer to a produce for %s", timeout))
		}
	}
	for _, r := range e.readers {
		if partition, behind := r.behind(); !behind || r.requests == 0 {
			r.heard = now
		} else if now-r.heard > timeout {
			return r.blame(violation(partition, "acknowledged offset %d could not be read for %s", r.offsets[partition], timeout))
		}
	}
	for _, c := range e.callers {
		if c.unanswered() > 0 && now-c.heard > timeout {
			return c.blame(fmt.Errorf("no answer for %s", timeout))
		}
	}
	e.report(now)
	return nil
}

func (e *engine) enter(phase string) {
	e.phase = Progress{phase, e.now(), e.meter.produced, e.meter.consumed}
	e.report(e.phase.Elapsed)
}

func (e *engine) report(now time.Duration) {
	if e.options.Progress != nil {
		e.options.Progress(Progress{e.phase.Phase, now - e.phase.Elapsed, e.meter.produced.since(e.phase.Produced), e.meter.consumed.since(e.phase.Consumed)})
	}
}
