package load

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"
)

// valuePoolBytes is more than a batch holds, so that no value repeats within
// one for the client's compression to find.
const valuePoolBytes = 4 << 20

// ordinary drives franz-go producers, each from a goroutine of its own.
type ordinary struct {
	values []byte

	mutex    sync.Mutex // guards the rest, and the engine's meter, ledger and limit
	engine   *engine
	stopping bool
	active   int // producers that have not stopped
	failure  error
	heard    time.Duration
}

// measureOrdinary stands in for warmUp and measure.
func (e *engine) measureOrdinary() error {
	s := e.scenario
	o := &ordinary{
		engine: e, active: s.Producers, heard: e.now(),
		values: payload(s.Payload, valuePoolBytes+s.RecordBytes, rand.NewChaCha8([32]byte{})),
	}
	var producers sync.WaitGroup
	defer producers.Wait() // runs last: closing a client releases its goroutine
	var starts []func()
	for range s.Producers {
		client, err := e.options.newClient(kgo.DefaultProduceTopic(e.topic.name), kgo.WithHooks(o))
		if err != nil {
			return err
		}
		defer client.Close()
		var who identity
		err = e.topic.retry(e.ctx, func(ctx context.Context) (err error) {
			who.id, who.epoch, err = client.ProducerID(ctx)
			return err
		})
		if err != nil {
			return fmt.Errorf("get a producer id: %w", err)
		}
		from := e.ledger.add(who)
		starts = append(starts, func() { o.produce(client, from) })
	}
	for _, start := range starts {
		producers.Go(start)
	}
	return o.direct()
}

// direct takes the run through its phases. It holds the mutex unless it sleeps.
func (o *ordinary) direct() error {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	defer func() { o.stopping = true }()
	e := o.engine
	exhausted := func() bool { return e.exhausted }

	e.enter("warming up")
	if err := o.sleepUntil(e.now()+e.scenario.Warmup, exhausted); err != nil {
		return err
	}
	if e.exhausted {
		return e.limitTooLow()
	}
	e.enter("measuring")
	if err := call(e.options.BeforeWindow); err != nil {
		return err
	}
	cpu, start := cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID), e.now()
	e.meter.open(start, start+e.scenario.Duration)
	if err := o.sleepUntil(e.meter.end, exhausted); err != nil {
		return err
	}
	e.meter.close(e.now())
	result := &e.meter.result
	result.Capped, o.stopping = e.exhausted, true
	result.Generator.CPU = (cpuTime(unix.CLOCK_PROCESS_CPUTIME_ID) - cpu).Seconds() / result.Window.Seconds()
	result.Generator.Bottleneck = result.Generator.CPU >= saturated*float64(usableCPUs())
	if err := call(e.options.AfterWindow); err != nil {
		return err
	}
	return o.sleepUntil(never, func() bool { return o.active == 0 && e.owed == 0 })
}

func usableCPUs() int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return runtime.GOMAXPROCS(0)
	}
	return min(allowed.Count(), runtime.GOMAXPROCS(0))
}

func (o *ordinary) sleepUntil(deadline time.Duration, done func() bool) error {
	const step = 20 * time.Millisecond
	e := o.engine
	for now := e.now(); o.failure == nil && now < deadline && !done(); now = e.now() {
		if now-o.heard > e.options.Timeout {
			return fmt.Errorf("no answer to a produce for %s", e.options.Timeout)
		}
		if now >= e.nextTend {
			if err := e.tend(now); err != nil {
				return err
			}
		}
		o.mutex.Unlock()
		time.Sleep(min(step, deadline-now))
		o.mutex.Lock()
	}
	return o.failure
}

func (o *ordinary) produce(client *kgo.Client, from *source) {
	e := o.engine
	size := e.scenario.RecordBytes
	for at := 0; o.admit(); at = (at + size) % valuePoolBytes {
		due := e.now()
		client.Produce(context.Background(), &kgo.Record{Value: o.values[at : at+size]}, func(r *kgo.Record, err error) {
			now := e.now()
			o.mutex.Lock()
			defer o.mutex.Unlock()
			e.owed--
			if o.heard = now; err != nil {
				o.failure = cmp.Or(o.failure, fmt.Errorf("produce: %w", err))
				return
			}
			e.ledger.acknowledge(from, r.Partition, 1)
			e.meter.acknowledged(due, now, 1)
		})
	}
}

// admit reports whether a producer may send another record. If not, it stops.
func (o *ordinary) admit() bool {
	const framingBytes = 16 // at most, around a value in a batch
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.stopping || !o.engine.spend(int64(o.engine.scenario.RecordBytes+framingBytes)) {
		o.active--
		return false
	}
	o.engine.owed++
	return true
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (o *ordinary) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, exchange kgo.BrokerE2E) {
	if key == kmsg.Produce.Int16() {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		o.engine.meter.produced.addFrame(exchange.BytesWritten)
	}
}
