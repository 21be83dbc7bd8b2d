// Package load puts a measured, verified load on any Kafka-protocol broker,
// which it reaches only as a client. The generator runs on the goroutine that
// calls Run, locked to its thread, and so do all callbacks.
package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// saturated is the share of its CPU at which the load's side is the limit.
	saturated = 0.9
	// punctual is a lateness that is never held against the generator.
	punctual = 100 * time.Microsecond
	// settleTime is how long an open loop waits for its last answers before it
	// calls AfterWindow, whose own time would count as their latency.
	settleTime = 20 * time.Millisecond
)

// Options say where a scenario runs and who watches. Only Brokers is required.
// An error from a hook fails the run.
type Options struct {
	// Brokers are HOST:PORT addresses from which to find the cluster.
	Brokers []string
	// TopicSettings are given to the run's topic when it is created.
	TopicSettings map[string]string
	// LateSettings are given to it once the unmeasured writes are done, which flush.messages=1 would drag out for minutes.
	LateSettings map[string]string
	// ReplicationFactor is the topic's; 0 takes the broker's default.
	ReplicationFactor int16
	// Timeout is how long a broker may be silent; 0 means 30 seconds.
	Timeout time.Duration
	// Progress is called a few times a second, and must be quick.
	Progress func(Progress)
	// BeforeWindow and AfterWindow are called at the edges of the measured
	// window, just outside it, while the load is on. They must be quick.
	BeforeWindow, AfterWindow func() error
	// AfterBacklog is called between writing a backlog and reading it, with the
	// load's connections closed. It may drop caches, or restart the brokers at
	// the same addresses.
	AfterBacklog func(context.Context) error
}

// Progress says how far a run has come.
type Progress struct {
	// Phase is "preparing", "filling", "warming up", "measuring" or "verifying".
	Phase string
	// Elapsed, Produced and Consumed count from the start of the phase.
	Elapsed            time.Duration
	Produced, Consumed Counts
}

// Run creates a topic, warms up, measures, checks everything that was
// acknowledged, and deletes the topic.
func Run(ctx context.Context, scenario Scenario, options Options) (Result, error) {
	if err := scenario.Validate(); err != nil {
		return Result{}, fmt.Errorf("scenario %s: %w", scenario.Name, err)
	}
	if len(options.Brokers) == 0 {
		return Result{}, errors.New("no broker address was given")
	}
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	e, err := newEngine(ctx, scenario, options)
	if err != nil {
		return Result{}, err
	}
	e.enter("preparing")
	if e.topic, err = createTopic(ctx, scenario.Partitions, options); err != nil {
		e.close()
		return Result{}, err
	}
	err = e.run()
	e.close()
	if err := errors.Join(err, e.topic.remove(ctx)); err != nil {
		return Result{}, err
	}
	return e.meter.finish(), nil
}

func newEngine(ctx context.Context, s Scenario, options Options) (e *engine, err error) {
	e = &engine{ctx: ctx, scenario: s, options: options, ledger: newLedger(s.Partitions), meter: newMeter(s)}
	random := rand.NewChaCha8([32]byte{})
	for i := range e.templates {
		if e.templates[i], err = newTemplate(s, random); err != nil {
			return nil, err
		}
		e.largestBatch = max(e.largestBatch, e.templates[i].size())
	}
	e.poller, err = newPoller()
	return e, err
}

func (e *engine) run() error {
	alter := func() error { return e.topic.alter(e.ctx, e.options.LateSettings) }
	steps := []func() error{e.prepare, alter, e.warmUp, e.measure, e.verify}
	switch {
	case e.scenario.Client == ClientFranzGo:
		steps = []func() error{e.prepare, alter, e.measureOrdinary, e.verify}
	case e.scenario.BacklogBytes > 0:
		steps = append([]func() error{e.prepare, e.fill}, steps...)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// prepare connects the writers and has each write to all its partitions, so
// that no file or producer state is created within the window.
func (e *engine) prepare() error {
	if err := e.topic.awaitLeaders(e.ctx); err != nil {
		return err
	}
	if err := e.connectWriters(); err != nil {
		return err
	}
	for _, w := range e.writers {
		for batches := 0; batches < len(w.partitions); batches += w.batches {
			if !w.grant() {
				return e.limitTooLow()
			}
		}
	}
	if err := e.sendAll(); err != nil {
		return err
	}
	return e.runUntil(never, e.answered)
}

func (e *engine) limitTooLow() error {
	return fmt.Errorf("max_bytes (%d) was reached before the measurement began; raise it or shorten the warm-up", e.scenario.MaxBytes)
}

// fill writes the backlog and retires its writers.
func (e *engine) fill() error {
	e.enter("filling")
	if err := e.startLoad(0); err != nil {
		return err
	}
	if err := e.runUntil(never, func() bool { return e.exhausted || e.meter.produced.Bytes >= e.scenario.BacklogBytes }); err != nil {
		return err
	}
	e.stopLoad(0)
	if err := e.runUntil(never, e.answered); err != nil {
		return err
	}
	e.closeSockets()
	for _, w := range e.writers {
		w.source.writer = nil
	}
	e.writers = nil
	e.enter("preparing")
	if e.options.AfterBacklog == nil {
		return nil
	}
	return e.options.AfterBacklog(e.ctx)
}

func (e *engine) warmUp() error {
	for range e.scenario.Consumers {
		if err := e.connectConsumer(1); err != nil {
			return err
		}
	}
	runtime.GC() // nothing allocates from here on, so no collection falls in the window
	e.enter("warming up")
	if e.scenario.BacklogBytes == 0 {
		if err := e.startReaders(); err != nil {
			return err
		}
	}
	if err := e.startLoad(e.scenario.Rate); err != nil {
		return err
	}
	if err := e.runUntil(e.now()+e.scenario.Warmup, func() bool { return e.exhausted }); err != nil {
		return err
	}
	if e.exhausted {
		return e.limitTooLow()
	}
	return nil
}

func (e *engine) measure() error {
	s, paused := e.scenario, e.now()
	e.enter("measuring")
	if err := call(e.options.BeforeWindow); err != nil {
		return err
	}
	cpu, busy, start := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID), e.busy, e.now()
	e.schedule.origin += start - paused // or the window would open with a burst
	end, done := start+s.Duration, func() bool { return e.exhausted }
	if s.BacklogBytes > 0 {
		end, done = never, func() bool { return e.exhausted || e.meter.consumed.Bytes >= s.BacklogBytes*int64(s.Consumers) }
	}
	e.meter.open(start, end)
	e.schedule.end = end
	if err := e.startReaders(); err != nil {
		return err
	}
	if err := e.runUntil(end, done); err != nil {
		return err
	}
	e.meter.close(e.now())
	e.stopLoad(min(e.schedule.end, e.meter.end))
	result := &e.meter.result
	result.Capped = e.exhausted
	worked := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - cpu
	if s.Rate > 0 && s.BacklogBytes == 0 {
		worked = min(worked, e.busy-busy)
		if err := e.runUntil(e.now()+settleTime, func() bool { return e.answered() && e.caughtUp() }); err != nil {
			return err
		}
	}
	if err := call(e.options.AfterWindow); err != nil {
		return err
	}
	err := e.runUntil(never, e.answered)
	result.Generator.CPU = worked.Seconds() / result.Window.Seconds()
	result.Generator.Bottleneck = limitedByGenerator(*result)
	return err
}

// limitedByGenerator reports whether the generator's core was full, or its own
// lateness made up most of the tail latency that the scenario is about.
func limitedByGenerator(r Result) bool {
	late := r.Generator.Lateness.Percentile(99)
	return r.Generator.CPU >= saturated || r.Scenario.Headline == EndToEndLatency && late > max(punctual, r.EndToEnd.Percentile(99)/2)
}

// verify reads what no consumer has read yet, and compares all with the ledger.
func (e *engine) verify() error {
	verified := &e.meter.result.Verified
	e.enter("verifying")
	if verified.ReadBack = len(e.checkers) == 0; verified.ReadBack {
		if err := e.connectConsumer(readBackConnections); err != nil {
			return err
		}
	}
	if err := e.startReaders(); err != nil {
		return err
	}
	if err := e.runUntil(never, e.caughtUp); err != nil {
		return err
	}
	verified.Readers = len(e.checkers)
	for _, c := range e.checkers {
		if err := c.finish(); err != nil {
			return err
		}
	}
	return e.topic.confirmEnds(e.ctx, e.ledger.ends)
}

func call(hook func() error) error {
	if hook == nil {
		return nil
	}
	return hook()
}

func cpuTime(clock int32) time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(clock, &t) // fails only for an unknown clock
	return time.Duration(t.Nano())
}
