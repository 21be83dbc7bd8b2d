package load

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// saturated is the share of its CPU at which the load's side is the limit.
	saturated = 0.9
	// punctual is a lateness that is never held against the generator.
	punctual = 100 * time.Microsecond
)

func (e *engine) beforeWindow() error {
	paused := e.now()
	e.enter("measuring")
	err := call(e.options.BeforeWindow)
	e.schedule.origin += e.now() - paused // or the window would open with a burst
	return err
}

// inWindow measures for as long as some work takes.
func (e *engine) inWindow(work func() error) error {
	if err := e.timeWindow(work); err != nil {
		return err
	}
	return call(e.options.AfterWindow)
}

// timeWindow is inWindow without the hook at the end.
func (e *engine) timeWindow(work func() error) error {
	if err := e.beforeWindow(); err != nil {
		return err
	}
	cpu := cpuTime(unix.CLOCK_THREAD_CPUTIME_ID)
	e.meter.open(e.now(), never)
	if err := work(); err != nil {
		return err
	}
	e.meter.close(e.now())
	e.rateGenerator(cpuTime(unix.CLOCK_THREAD_CPUTIME_ID) - cpu)
	return nil
}

// repeat does some work again and again, for the warm-up and then for the window, whose ends it is told.
// The window has it at least once.
func (e *engine) repeat(work func(until time.Duration) error) error {
	loop := func(until time.Duration) (err error) {
		for err = work(until); err == nil && e.now() < until; {
			err = work(until)
		}
		return err
	}
	e.enter("warming up")
	if err := loop(e.now() + e.scenario.Warmup); err != nil {
		return err
	}
	return e.inWindow(func() error { return loop(e.now() + e.scenario.Duration) })
}

// rateGenerator takes how long the generator worked within the closed window.
func (e *engine) rateGenerator(worked time.Duration) {
	r := &e.meter.result
	r.Generator.CPU = worked.Seconds() / r.Window.Seconds()
	r.Generator.Bottleneck = limitedByGenerator(*r)
}

// limitedByGenerator reports whether the generator's core was full, or its own
// lateness made up most of the tail latency that the scenario is about.
func limitedByGenerator(r Result) bool {
	tail := never
	switch r.Scenario.Headline {
	case EndToEndLatency:
		tail = r.EndToEnd.Percentile(99)
	case Disturbance:
		tail = r.AckLatency.Percentile(99)
	}
	return r.Generator.CPU >= saturated || r.Generator.Lateness.Percentile(99) > max(punctual, tail/2)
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
