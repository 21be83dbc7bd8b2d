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

// settleTime is how long an open loop waits for its last answers before it
// calls AfterWindow, whose own time would count as their latency.
const settleTime = 20 * time.Millisecond

// Options say where a scenario runs and who watches. Only Brokers is required.
// An error from a hook fails the run.
type Options struct {
	// Brokers are HOST:PORT addresses from which to find the cluster.
	Brokers  []string
	Security Security
	// Registry is the URL of a schema registry, for the payloads that have a schema. It may hold a name and a password.
	Registry string
	// TopicSettings are given to the run's topic when it is created.
	TopicSettings map[string]string
	// LateSettings are given to it once the unmeasured writes are done, which flush.messages=1 would drag out for minutes.
	LateSettings map[string]string
	// ReplicationFactor is the topic's; 0 takes the broker's default.
	ReplicationFactor int16
	// Timeout is how long a broker may be silent; 0 means 30 seconds.
	Timeout time.Duration
	// Sleep makes an open loop sleep until each send, where it would spin, and so leave its core to others.
	Sleep bool
	// Progress is called a few times a second, and must be quick.
	Progress func(Progress)
	// BeforeWindow and AfterWindow are called at the edges of the measured
	// window, just outside it, while any load but transactions is on. They must be quick.
	BeforeWindow, AfterWindow func() error
	// AfterBacklog is called between writing a backlog and reading it or having it
	// cleaned up, with the load's connections closed. It may drop caches, or
	// restart the brokers at the same addresses.
	AfterBacklog func(context.Context) error
	// KeptTopics starts the names of topics that a run creates only if they are
	// missing, and does not delete. It writes after what earlier runs left in them.
	KeptTopics string
}

// Progress says how far a run has come.
type Progress struct {
	// Phase is "preparing", "filling", "warming up", "measuring" or "verifying".
	Phase string
	// Elapsed, Produced and Consumed count from the start of the phase.
	Elapsed            time.Duration
	Produced, Consumed Counts
}

// Run creates its topics, warms up, measures, checks everything that was
// acknowledged, and deletes its topics, groups and subject.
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
	if options.Sleep {
		// Otherwise each timer is 50 µs late. Zero restores that.
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
		defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) }()
	}

	e, err := newEngine(ctx, scenario, options)
	if err != nil {
		return Result{}, err
	}
	e.enter("preparing")
	if e.cluster, err = connectCluster(ctx, options); err != nil {
		e.close()
		return Result{}, err
	}
	e.topic = e.cluster.topic(cmp.Or(options.KeptTopics, e.cluster.prefix), scenario.Partitions)
	err = e.run()
	e.close()
	if err := errors.Join(err, e.cluster.close(ctx)); err != nil {
		return Result{}, err
	}
	return e.meter.finish(), nil
}

func newEngine(ctx context.Context, s Scenario, options Options) (e *engine, err error) {
	e = &engine{ctx: ctx, scenario: s, options: options, ledger: newLedger(s.Partitions), meter: newMeter(s)}
	if err := e.encodeTemplates(); err != nil {
		return nil, err
	}
	e.poller, err = newPoller()
	return e, err
}

func (e *engine) encodeTemplates() (err error) {
	random := rand.NewChaCha8([32]byte{})
	for i := range e.templates {
		if e.templates[i], err = newTemplate(e.scenario, e.schemaID, random); err != nil {
			return err
		}
		e.largestBatch = max(e.largestBatch, e.templates[i].size())
	}
	return nil
}

func (e *engine) run() error {
	for _, step := range e.steps() {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (e *engine) steps() []func() error {
	alter := func() error { return e.topic.alter(e.ctx, e.options.LateSettings) }
	findLeaders := func() error { return e.topic.awaitLeaders(e.ctx) } // the brokers may have restarted
	switch e.scenario.Headline {
	case OffsetCommits:
		return []func() error{e.createTopic, e.measureCommits}
	case RebalanceTime:
		return []func() error{e.createTopic, e.measureRebalances}
	case CreationTime:
		return []func() error{e.measureCreation, e.prepare, e.verify}
	case MetadataTime:
		return []func() error{e.measureMetadata}
	case CompactedBytes:
		return []func() error{e.fillHistory, e.measureCompaction, e.verifyCleanup}
	case Disturbance:
		return []func() error{e.fillHistory, e.createTopic, e.prepare, alter, e.warmUp, e.measureDisturbance, e.verify, e.verifyCleanup}
	case DrainedBytes:
		return []func() error{e.createTopic, e.prepare, e.fill, findLeaders, e.prepare, alter, e.warmUp, e.measure, e.verify}
	}
	if e.scenario.Transactional() {
		return []func() error{e.createTopic, e.prepareTransactions, alter, e.measureTransactions, e.verifyTransactions}
	}
	if e.scenario.Client == ClientFranzGo {
		return []func() error{e.createTopic, e.prepare, alter, e.measureOrdinary, e.verify}
	}
	return []func() error{e.createTopic, e.prepare, alter, e.warmUp, e.measure, e.verify}
}

// createTopic returns once the run's topic is usable.
func (e *engine) createTopic() error {
	if err := e.topic.create(e.ctx, nil); err != nil {
		return err
	}
	if err := e.topic.awaitLeaders(e.ctx); err != nil {
		return err
	}
	if err := e.registerSchema(); err != nil {
		return err
	}
	if err := e.checkRefusal(); err != nil || !e.topic.isKept() {
		return err
	}
	ends, err := e.topic.endOffsets(e.ctx)
	copy(e.ledger.starts, ends)
	copy(e.ledger.ends, ends)
	return err
}

// prepare connects the writers and has each write to all its partitions, so
// that no file or producer state is created within the window.
func (e *engine) prepare() error {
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
	return e.afterFilling()
}

func (e *engine) afterFilling() error {
	e.closeSockets()
	for _, w := range e.writers {
		w.source.writer = nil
	}
	e.writers, e.callers = nil, nil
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
	s := e.scenario
	if err := e.beforeWindow(); err != nil {
		return err
	}
	cpu, busy, start := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID), e.busy, e.now()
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
	e.meter.result.Capped = e.exhausted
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
	e.rateGenerator(worked)
	return err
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
