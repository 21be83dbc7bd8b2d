package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"pandad/bench/child"
	"pandad/bench/compare/machine"
	"pandad/bench/load"
	"pandad/bench/report"
	"pandad/shard/host"
)

var titles = map[string]string{
	report.Throughput:          "Throughput",
	report.Latency:             "Latency, produce to consume",
	report.SlowFlush:           "Latency with 1 ms added to each flush",
	report.Clients:             "Ordinary clients",
	report.Operations:          "Groups, clean-up and partitions",
	report.Shared:              "Broker and load sharing all cores",
	report.Cluster:             "Three brokers, three replicas",
	report.Transactions:        "Transactions",
	report.ClusterTransactions: "Transactions on three brokers, three replicas",
	report.Secure:              "With TLS, SCRAM and 10,000 ACLs",
	report.Validation:          "The cost of validation, pandad against itself",
	report.Start:               "Start and idle memory",
}

// runSection sets the machine up for a section, runs it and takes it all down.
func (c *comparison) runSection(ctx context.Context, p plannedSection) (err error) {
	s := &stage{
		comparison: c, section: &report.Section{Name: p.name, Title: titles[p.name]}, pace: p.pace,
		dir: c.workDir, brokerCPUs: c.brokerCPUs, loadCPUs: c.loadCPUs, players: c.contenders,
	}
	c.results.Sections = append(c.results.Sections, s.section)
	if p.name == report.Operations || p.name == report.Shared || p.name == report.Cluster || p.name == report.Secure || p.name == report.Start || isTransactions(p.name) {
		s.players = slices.DeleteFunc(slices.Clone(s.players), func(c contender) bool { return c.name == report.KafkaFlushing })
	}
	for _, b := range c.brokers {
		b.warmed = false
	}
	// Brokers, and with them a warmed JVM, carry over between the other sections.
	if needsOwnBrokers(p.name) {
		if err := c.removeBrokers(); err != nil {
			return err
		}
	}
	switch p.name {
	case report.Shared, report.Cluster, report.ClusterTransactions:
		s.brokerCPUs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.brokerCPUs, c.loadCPUs))))
		s.loadCPUs = s.brokerCPUs
		if isCluster(p.name) {
			s.noteCluster()
		} else {
			s.note("pandad runs a shard on each CPU.")
		}
		if machine.SetNice(brokerNice) == nil {
			s.note("The load runs at the brokers' priority.")
			defer func() { err = errors.Join(err, machine.SetNice(c.ownNice)) }()
		}
	case report.SlowFlush:
		server, err := s.mountSlowDisk(ctx)
		if err != nil {
			s.note("Left out: the FUSE mount that delays flushes needs root and passthrough (Linux 6.9): %v", err)
			fmt.Println(s.section.Notes[0])
			return ctx.Err()
		}
		defer server.Stop(syscall.SIGTERM)
	}
	if needsOwnBrokers(p.name) {
		defer func() { err = errors.Join(err, c.removeBrokers()) }()
	}
	if err := machine.Pin(s.loadCPUs); err != nil {
		return err
	}
	if !c.external() {
		if s.section.FlushTime, err = machine.FlushTime(s.dir); err != nil {
			return fmt.Errorf("measuring the disk, which must take direct IO: %w", err)
		}
		s.note("Runs of each broker: %d. Broker on CPU %s, load on CPU %s.", p.pace.runs, host.FormatCPUList(s.brokerCPUs), host.FormatCPUList(s.loadCPUs))
	}
	fmt.Printf("\n%s (flush time %s)\n", s.section.Title, report.Quantity(s.section.FlushTime.Seconds(), "s"))
	return s.run(ctx, p.jobs)
}

func (s *stage) run(ctx context.Context, jobs []job) error {
	if s.section.Name == report.Validation {
		return s.runValidation(ctx, jobs)
	}
	for _, j := range jobs {
		if s.startsKafka() && j.cleansUp() {
			s.note("For clean-ups, Kafka with %s.", j.kafka)
		} else if s.startsKafka() {
			s.note("Kafka with %s.", j.kafka)
		}
	}
	switch s.section.Name {
	case report.Latency, report.SlowFlush:
		return s.runLatency(ctx, jobs)
	case report.Secure:
		return s.runSecure(ctx, jobs)
	case report.Start:
		return s.runStarts(ctx, jobs[0])
	case report.Operations:
		s.noteOperations(jobs)
	case report.Transactions, report.ClusterTransactions:
		s.section.Notes = append(s.section.Notes, transactionMethod...)
	}
	return s.runEach(ctx, jobs)
}

func (s *stage) runEach(ctx context.Context, jobs []job) error {
	for _, j := range jobs {
		for _, c := range s.players {
			if err := s.warm(ctx, c, j); err != nil {
				return err
			}
		}
		if err := s.alternate(ctx, j, s.playersOf(j)); err != nil {
			return err
		}
	}
	return nil
}

// saturating turns a latency job into the closed loop that finds its limit.
func saturating(j job) job {
	j.label, j.scenario.Rate, j.scenario.Headline = report.Saturation, 0, load.ProducedRecords
	j.scenario.Description = "The latency load in a closed loop, as fast as the broker answers"
	return j
}

// runLatency finds each contender's saturation first. Beyond it an open loop
// has no steady latency, only a queue that grows for as long as the run lasts.
func (s *stage) runLatency(ctx context.Context, jobs []job) error {
	saturation := map[string]float64{}
	for _, c := range s.players {
		if err := s.warm(ctx, c, saturating(jobs[0])); err != nil {
			return err
		}
		run, err := s.play(ctx, c, saturating(jobs[0]))
		if err == nil {
			err = s.record(run, 0)
		}
		if err != nil {
			return err
		}
		saturation[c.name] = math.Inf(1)
		if run.Load != nil {
			saturation[c.name] = run.Load.Produced.RecordsPerSecond
		}
	}
	if s.startsKafka() && !machine.AwaitQuiet(ctx, 10*time.Second) {
		s.note("The machine was still pausing for over 10 ms at a time when these runs began.")
	}
	for _, j := range jobs {
		if j.label == relativeLatency {
			j.scenario.Rate = math.Round(saturationShare * saturation[report.Kafka])
			if j.scenario.Validate() != nil || j.scenario.Rate == 0 {
				s.note("%s is left out: it needs the saturation of Kafka as shipped.", j.label)
				continue
			}
			s.note("%s is %.0f records a second, 70%% of the saturation of Kafka as shipped.", j.label, j.scenario.Rate)
		}
		var able []contender
		for _, c := range s.players {
			if j.scenario.Rate <= saturation[c.name] {
				able = append(able, c)
				continue
			}
			reason := "not run: it saturates at " + report.Quantity(saturation[c.name], "records/s")
			if err := s.record(report.Run{Scenario: j.label, Contender: c.name, Failure: reason, Overloaded: true}, 0); err != nil {
				return err
			}
		}
		if i := slices.IndexFunc(able, func(c contender) bool { return c.name == report.Kafka }); i >= 0 {
			if err := s.warm(ctx, able[i], j); err != nil {
				return err
			}
		}
		if err := s.alternate(ctx, j, able); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) runStarts(ctx context.Context, j job) error {
	s.note("From the start of the process, on an empty data directory, to its first answer to Metadata. Formatting Kafka's directory is not counted, "+
		"and its heap is not pre-touched. Idle memory is the resident set %v later.", s.pace.window)
	for round := range s.pace.runs {
		for _, c := range s.players {
			startup, err := s.timeStart(ctx, c, j.kafka)
			if err == nil {
				err = s.record(report.Run{Scenario: j.label, Contender: c.name, Startup: &startup}, round)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *stage) timeStart(ctx context.Context, c contender, settings kafkaSettings) (startup report.Startup, err error) {
	b, err := s.newBroker(c, settings)
	defer func() { err = errors.Join(err, b.remove()) }()
	if err != nil {
		return startup, err
	}
	start := time.Now()
	if err := b.launch(ctx); err != nil {
		return startup, fmt.Errorf("starting %s: %w", c.name, err)
	}
	startup.Ready = time.Since(start)
	select {
	case <-ctx.Done():
		return startup, ctx.Err()
	case <-time.After(s.pace.window):
	}
	startup.IdleMemory, _, err = machine.ResidentMemory(b.pids())
	return startup, err
}

// mountSlowDisk moves the stage into a mount that a second copy of this program serves.
func (s *stage) mountSlowDisk(ctx context.Context) (*child.Process, error) {
	below, mountPoint := filepath.Join(s.dir, "below"), filepath.Join(s.dir, "slow")
	self, err := os.Executable()
	if err := errors.Join(err, os.MkdirAll(filepath.Join(below, "mounted"), 0o700), os.MkdirAll(mountPoint, 0o700)); err != nil {
		return nil, err
	}
	// It plays the disk, so it must not wait for the broker to yield.
	server, err := child.Start(scheduled(s.brokerCPUs, brokerNice-5, self, slowFlushCommand, below, mountPoint), filepath.Join(s.dir, "slow.log"), syscall.SIGTERM)
	if err != nil {
		return nil, err
	}
	s.dir = filepath.Join(mountPoint, "mounted")
	if err := server.Await(ctx, pollInterval, func() bool { return machine.FreeSpace(s.dir) > 0 }); err != nil {
		server.Stop(syscall.SIGTERM)
		return nil, err
	}
	s.note("All brokers keep their files on one FUSE mount that passes reads and writes through and sleeps %v after each fsync. Its server runs on the broker's CPU. "+
		"FUSE locks a file while it is flushed, so flushes of one file cannot overlap as on a real disk, and it slows other file calls, those of Kafka as shipped too.", addedFlush)
	return server, nil
}
