package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/storage/record"
)

const (
	// sizeInterval separates looks at the size of a topic that is being cleaned up.
	sizeInterval = 20 * time.Millisecond
	// leftover is the share of what must go that may remain when a clean-up counts as done.
	// It allows for brokers' differing accounts of a size.
	leftover = 0.01
	// leastSamples are the records that a 99th percentile must rest on.
	leastSamples = 1000
)

// cleaning is a filled topic, and the watch over its size by DescribeLogDirs.
type cleaning struct {
	engine  *engine
	topic   *topic
	history *history
	written int64
	goal    int64 // the size at which the clean-up is done

	setter   *caller
	watchers []*caller // one for each leader
	nextLook time.Duration

	started, changed time.Duration // when the setting was sent, and when the size last fell
	size, largest    int64
	firstShrink      time.Duration
}

// fillHistory creates and fills the topic to be cleaned up.
func (e *engine) fillHistory() (err error) {
	s := e.scenario
	c := &cleaning{engine: e, topic: e.cluster.topic(e.cluster.prefix+"-cleanup", s.Cleanup.Partitions), history: newHistory(s.Cleanup, s.Duration)}
	if err := c.topic.create(e.ctx, map[string]string{
		"cleanup.policy": PolicyDelete, "retention.ms": "-1", "retention.bytes": "-1", "segment.bytes": fmt.Sprint(s.Cleanup.SegmentBytes),
		"min.cleanable.dirty.ratio": "0", // or what a first pass leaves would stay
	}); err != nil {
		return err
	}
	if err := c.topic.awaitLeaders(e.ctx); err != nil {
		return err
	}
	e.enter("filling")
	if c.written, err = c.history.write(e, c.topic); err != nil {
		return err
	}
	// Any batch may keep its header.
	headers := c.history.batches * int64(s.Cleanup.Partitions) * record.HeaderSize
	kept := c.history.keptShare()
	c.goal = headers + int64(float64(c.written-headers)*(kept+leftover*(1-kept)))
	e.cleaning = c
	if err := e.afterFilling(); err != nil {
		return err
	}
	return c.connect()
}

// connect returns with the topic's full size.
func (c *cleaning) connect() (err error) {
	e := c.engine
	if err := c.topic.awaitLeaders(e.ctx); err != nil {
		return err
	}
	if c.setter, err = e.connectCaller(c.topic.leaders[0].addr); err != nil {
		return err
	}
	for _, l := range c.topic.leaders {
		watcher, err := e.connectCaller(l.addr)
		if err != nil {
			return err
		}
		c.watchers = append(c.watchers, watcher)
	}
	if err := c.look(); err != nil {
		return err
	}
	if c.size <= c.goal {
		return fmt.Errorf("%w: %d bytes were written to topic %s, but DescribeLogDirs gives it %d", ErrVerification, c.written, c.topic.name, c.size)
	}
	return nil
}

// watch turns the loop until the deadline, or until done says so, and keeps the size up to date.
func (c *cleaning) watch(deadline time.Duration, done func() bool) error {
	e := c.engine
	for now := e.now(); now < deadline && !done(); now = e.now() {
		if c.started > 0 && now-c.changed > e.options.Timeout+c.history.span {
			return fmt.Errorf("topic %s has stayed at %d bytes for %s, and should shrink to %d; Kafka needs a short "+
				"log.cleaner.backoff.ms and log.retention.check.interval.ms", c.topic.name, c.size, (now - c.changed).Round(time.Second), c.goal)
		}
		if now < c.nextLook {
			if err := e.runUntil(min(deadline, c.nextLook), unending); err != nil {
				return err
			}
		} else if err := c.look(); err != nil {
			return err
		}
	}
	return nil
}

// look returns when every leader has answered.
func (c *cleaning) look() error {
	e, sum, awaited := c.engine, int64(0), len(c.watchers)
	for i, l := range c.topic.leaders {
		request := &kmsg.DescribeLogDirsRequest{
			Version: describeLogDirsVersion, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: c.topic.name, Partitions: l.partitions}},
		}
		if err := c.watchers[i].call(request, func(reply *kmsg.DescribeLogDirsResponse, _ time.Duration) error {
			size, err := describedSize(reply, len(l.partitions))
			sum, awaited = sum+size, awaited-1
			return err
		}); err != nil {
			return c.watchers[i].blame(err)
		}
	}
	if err := e.runUntil(never, func() bool { return awaited == 0 }); err != nil {
		return err
	}
	now := e.now()
	if sum < c.size {
		c.changed = now
	}
	c.size, c.largest, c.nextLook = sum, max(c.largest, sum), now+sizeInterval
	if c.started > 0 && c.firstShrink == 0 && c.size < c.largest {
		c.firstShrink = now - c.started
	}
	return nil
}

func describedSize(reply *kmsg.DescribeLogDirsResponse, partitions int) (size int64, err error) {
	for _, dir := range reply.Dirs {
		for _, t := range dir.Topics {
			for _, p := range t.Partitions {
				size, partitions = size+p.Size, partitions-1
			}
		}
	}
	if partitions != 0 {
		return 0, fmt.Errorf("%w: DescribeLogDirs does not list each partition once", ErrVerification)
	}
	return size, nil
}

// start sends the setting that makes the broker clean the topic up.
func (c *cleaning) start() error {
	setting := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: "cleanup.policy", Value: new(PolicyCompact)}
	if c.history.Policy == PolicyDelete {
		setting.Name, setting.Value = "retention.ms", new(fmt.Sprint(time.Since(c.history.oldest).Milliseconds()))
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: c.topic.name, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{setting},
	}}}
	c.started = c.engine.now()
	c.changed = c.started
	return c.setter.blame(c.setter.call(request, func(reply *kmsg.IncrementalAlterConfigsResponse, _ time.Duration) error {
		for _, resource := range reply.Resources {
			if err := kerr.ErrorForCode(resource.ErrorCode); err != nil {
				return fmt.Errorf("set %s=%s: %w", setting.Name, *setting.Value, explained(err, *cmp.Or(resource.ErrorMessage, new(""))))
			}
		}
		return nil
	}))
}

// finish waits for the clean-up's end.
func (c *cleaning) finish() error {
	if err := c.watch(never, func() bool { return c.size <= c.goal }); err != nil {
		return err
	}
	h := c.history
	c.engine.meter.result.Cleaned = Cleaned{
		Bytes: c.written / h.batches * h.cleanable, Removed: c.largest - c.size, FirstShrink: c.firstShrink, Took: c.changed - c.started,
	}
	return nil
}

func (e *engine) measureCompaction() error {
	return e.inWindow(func() error {
		if err := e.cleaning.start(); err != nil {
			return err
		}
		return e.cleaning.finish()
	})
}

// measureDisturbance times the load in a quiet window, and then from the last look that finds the other topic
// whole to the first that finds it cleaned up. So a broker gains nothing by a late start.
func (e *engine) measureDisturbance() error {
	c, m := e.cleaning, e.meter
	e.enter("measuring")
	m.open(e.now(), never)
	if err := c.watch(e.now()+e.scenario.Duration, unending); err != nil {
		return err
	}
	if err := e.closeAndDrain(); err != nil {
		return err
	}
	m.result.QuietLatency.Merge(m.result.AckLatency)
	if err := e.beforeWindow(); err != nil {
		return err
	}
	if err := errors.Join(e.startLoad(e.scenario.Rate), c.start()); err != nil {
		return err
	}
	var busy time.Duration
	for c.firstShrink == 0 {
		busy = e.busy
		m.reopen(e.now())
		last := c.nextLook
		if err := c.watch(never, func() bool { return c.nextLook != last }); err != nil {
			return err
		}
	}
	if err := c.finish(); err != nil {
		return err
	}
	worked := e.busy - busy
	if err := e.closeAndDrain(); err != nil {
		return err
	}
	e.rateGenerator(worked)
	if quiet, disturbed := m.result.QuietLatency.Count(), m.result.AckLatency.Count(); e.exhausted || min(quiet, disturbed) < leastSamples {
		return fmt.Errorf("%d records were timed while it was quiet and %d during the clean-up, which took %s; p99 needs %d, "+
			"and max_bytes must last: raise rate, duration, cleanup.bytes or max_bytes", quiet, disturbed, m.result.Window.Round(time.Millisecond), leastSamples)
	}
	return call(e.options.AfterWindow)
}

// closeAndDrain ends the window, and waits for every record that was due within it.
func (e *engine) closeAndDrain() error {
	e.meter.close(e.now())
	e.stopLoad(e.meter.end)
	return e.runUntil(never, e.answered)
}

// verifyCleanup allows time for the leftover to go.
func (e *engine) verifyCleanup() error {
	c, h := e.cleaning, e.cleaning.history
	e.enter("verifying")
	if err := c.topic.confirmEnds(e.ctx, slices.Repeat([]int64{h.records()}, h.Partitions)); err != nil {
		return err
	}
	if h.Policy == PolicyDelete {
		return c.topic.retry(e.ctx, c.confirmEmpty)
	}
	for deadline := e.now() + e.options.Timeout; ; {
		read, err := h.readSurvivors(e.ctx, c.topic)
		if e.meter.result.Cleaned.Survivors = read; !errors.Is(err, errSuperseded) || e.now() > deadline {
			return err
		}
	}
}

func (c *cleaning) confirmEmpty(ctx context.Context) error {
	starts, err := c.topic.admin.ListStartOffsets(ctx, c.topic.name)
	if err := errors.Join(err, starts.Error()); err != nil {
		return err
	}
	for partition := range int32(c.history.Partitions) {
		if start, _ := starts.Lookup(c.topic.name, partition); start.Offset != c.history.records() {
			return violation(partition, "all %d records have expired, but it starts at offset %d", c.history.records(), start.Offset)
		}
	}
	return nil
}
