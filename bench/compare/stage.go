package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"pandad/bench/apache"
	"pandad/bench/child"
	"pandad/bench/compare/machine"
	"pandad/bench/load"
	"pandad/bench/report"
)

// stage is one section while it runs: its CPUs, its directory and its brokers.
type stage struct {
	*comparison
	section              *report.Section
	pace                 pace
	dir                  string
	brokerCPUs, loadCPUs []int
	players              []contender
}

func (s *stage) note(format string, values ...any) {
	if note := fmt.Sprintf(format, values...); !slices.Contains(s.section.Notes, note) {
		s.section.Notes = append(s.section.Notes, note)
	}
}

func (c *comparison) removeBrokers() (err error) {
	for name, b := range c.brokers {
		err = errors.Join(err, b.remove())
		delete(c.brokers, name)
	}
	return err
}

// brokerFor returns a contender's broker, replacing one that died or has other settings.
func (s *stage) brokerFor(ctx context.Context, c contender, settings kafkaSettings) (*broker, error) {
	if c.addresses != nil {
		return &broker{addresses: c.addresses, isKafka: c.isKafka()}, nil
	}
	name := c.name
	if c.isKafka() {
		name = report.Kafka
	} else if name == report.PandadDeferring || c.depth != "" {
		name = report.Pandad
	}
	if b := s.brokers[name]; b != nil {
		if b.death() == nil && (!b.isKafka || b.settings == settings) {
			return b, nil
		}
		delete(s.brokers, name)
		if err := b.remove(); err != nil {
			return nil, err
		}
	}
	b, err := s.newBroker(c, settings)
	if err == nil {
		err = b.launch(ctx)
	}
	if err == nil && b.secrets != nil {
		err = b.provision(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", name, err), b.remove())
	}
	s.brokers[name] = b
	return b, nil
}

// newBroker prepares a broker, which must be removed even after an error.
func (s *stage) newBroker(c contender, settings kafkaSettings) (*broker, error) {
	b := &broker{isKafka: c.isKafka(), settings: settings, ioThreads: settings.ioThreads}
	count := nodesIn(s.section.Name)
	ports, err := child.FreePorts(4 * count)
	if err != nil {
		return b, err
	}
	kafkaPorts, peerPorts, adminPorts, registryPorts := ports[:count], ports[count:2*count], ports[2*count:3*count], ports[3*count:]
	if b.dir, err = os.MkdirTemp(s.dir, "broker-"); err != nil {
		return b, err
	}
	if s.section.Name == report.Secure {
		if b.secrets, err = newSecrets(b.dir); err != nil {
			return b, err
		}
	}
	underLoad := s.section.Name != report.Start
	if s.limited && underLoad { // joining a cgroup takes longer than pandad's start
		if b.cgroup, err = machine.NewCgroup(s.memory); err != nil {
			return b, err
		}
	}
	for i, port := range kafkaPorts {
		n := &node{dir: filepath.Join(b.dir, strconv.Itoa(i+1))}
		b.nodes, b.addresses = append(b.nodes, n), append(b.addresses, loopback(port))
		if err := os.Mkdir(n.dir, 0o700); err != nil {
			return b, err
		}
		if b.isKafka {
			described := settings.configure(apache.Node{Port: port, Voters: peerPorts, Index: i}, underLoad)
			if b.secrets != nil {
				described.Port, b.plainAddress = adminPorts[i], loopback(adminPorts[i])
				described = b.secrets.guard(described, port)
			}
			command, err := s.kafka.Prepare(n.dir, described)
			if err != nil {
				return b, err
			}
			n.command = scheduled(s.brokerCPUs, brokerNice, command...)
			continue
		}
		n.admin, n.registry = loopback(adminPorts[i]), "http://"+loopback(registryPorts[i])
		// pandad raises its own priority.
		n.command = slices.Concat(scheduled(s.brokerCPUs, s.ownNice, s.pandad, "start",
			"--data-dir", filepath.Join(n.dir, "data"), "--kafka-port", port, "--admin-port", adminPorts[i], "--registry-port", registryPorts[i]), s.memberFlags(peerPorts, i), c.flags)
		if b.secrets != nil {
			n.command = append(n.command, "--secrets", b.secrets.dir)
		}
	}
	return b, nil
}

func loopback(port string) string { return "127.0.0.1:" + port }

// turn is one run in progress.
type turn struct {
	*stage
	contender contender
	broker    *broker
	meter     *machine.Meter
	flushes   int64 // within the window, once that has closed
	// stopSupply ends the supply of memory for the page cache.
	stopSupply func()
}

// play gives a contender the machine for one run. A run's own failure is in the
// Run; the error is for what ends the comparison.
func (s *stage) play(ctx context.Context, c contender, j job) (run report.Run, err error) {
	t := turn{stage: s, contender: c, stopSupply: func() {}}
	if t.broker, err = s.brokerFor(ctx, c, j.kafka); err != nil {
		return run, err
	}
	// Single records need little page cache, and the supplier would delay the thread that times them.
	if c.isKafka() && (!j.timesRecords() || j.cleansUp()) && !j.timesTransactions() {
		supplying, stop := context.WithCancel(ctx)
		t.stopSupply = stop
		var supplier sync.WaitGroup
		supplier.Go(func() { s.warmMemory.Supply(supplying, pageCacheLead(j)) })
		defer func() {
			stop()
			supplier.Wait()
			err = errors.Join(err, s.warmMemory.Refill())
		}()
	}
	t.broker.signal(syscall.SIGCONT)
	defer t.broker.signal(syscall.SIGSTOP)
	if c.isKafka() && t.broker.isChild() {
		threads := t.broker.settings.ioThreads
		if c.name == report.KafkaFlushing {
			threads = max(threads, flushingIOThreads)
		}
		if err := t.broker.resizeIOThreads(ctx, threads); err != nil {
			return run, err
		}
	}

	run = report.Run{Scenario: j.label, Contender: c.name}
	drive := t.generate
	if j.label == javaLabel {
		drive = t.produceWithJava
	}
	result, failure := drive(ctx, j)
	switch {
	case ctx.Err() != nil:
		return run, ctx.Err()
	case failure != nil:
		run.Failure = errors.Join(failure, t.broker.death()).Error()
	default:
		run.Load, run.Flushes = &result, t.flushes
		if t.meter != nil {
			run.Usage = &t.meter.Usage
		}
	}
	return run, t.broker.settle(ctx)
}

func (t *turn) topicSettings() map[string]string {
	if t.contender.name == report.KafkaFlushing {
		return map[string]string{"flush.messages": "1"}
	}
	return nil
}

func (t *turn) generate(ctx context.Context, j job) (load.Result, error) {
	options := load.Options{Brokers: t.broker.addresses, Security: t.broker.security(), LateSettings: t.topicSettings(), BeforeWindow: t.openWindow, AfterWindow: t.closeWindow}
	options.TopicSettings = map[string]string{}
	if t.contender.name == report.PandadDeferring {
		options.TopicSettings["transaction.flush"] = "commit"
	}
	if t.contender.depth != "" {
		options.TopicSettings[load.ValidationSetting] = t.contender.depth
	}
	if t.broker.isChild() {
		options.Registry = t.broker.nodes[0].registry
	}
	if j.scenario.Transactional() && t.broker.isChild() && !t.broker.isKafka {
		countFlushes := func() error {
			total, err := t.broker.flushes(ctx)
			t.flushes = total - t.flushes
			return err
		}
		options.BeforeWindow = func() error { return errors.Join(countFlushes(), t.openWindow()) }
		options.AfterWindow = func() error { return errors.Join(t.closeWindow(), countFlushes()) }
	}
	switch {
	case !t.broker.isChild():
	case isCluster(t.section.Name):
		options.ReplicationFactor, options.Timeout = clusterNodes, clusterTimeout
		maps.Copy(options.TopicSettings, replicatedTopic)
		// Kafka would spend most of the section making and deleting replicas.
		if j.last && t.broker.isKafka {
			options.KeptTopics = keptTopics
		}
	case j.scenario.BacklogBytes > 0:
		options.AfterBacklog = func(ctx context.Context) error { return errors.Join(t.broker.chill(ctx), t.prepareMeter()) }
	case j.cleansUp():
		options.AfterBacklog = func(context.Context) error {
			if j.timesRecords() {
				t.stopSupply()
			}
			return machine.Sync(t.broker.dir)
		}
	case j.last:
		options.KeptTopics = keptTopics
	}
	if err := t.prepareMeter(); err != nil {
		return load.Result{}, err
	}
	return load.Run(ctx, j.scenario, options)
}

func (t *turn) prepareMeter() (err error) {
	if !t.broker.isChild() {
		return nil
	}
	own := t.brokerCPUs
	if slices.ContainsFunc(own, func(cpu int) bool { return slices.Contains(t.loadCPUs, cpu) }) {
		own = nil
	}
	t.meter, err = machine.NewMeter(t.broker.pids(), own, t.broker.cgroup)
	return err
}

func (t *turn) openWindow() error {
	if t.meter == nil {
		return nil
	}
	return t.meter.Start()
}

func (t *turn) closeWindow() error {
	if t.meter == nil {
		return nil
	}
	return t.meter.Stop()
}

// warm repeats a job without recording it, until the broker's compilers are quiet
// and it touches no new memory.
func (s *stage) warm(ctx context.Context, c contender, j job) error {
	if j.label == javaLabel && !c.isKafka() {
		return nil // the run's own warm-up is enough for a broker without compilers
	}
	b, err := s.brokerFor(ctx, c, j.kafka)
	if err != nil {
		return err
	}
	rounds := firstRounds
	if b.warmed {
		rounds = laterRounds
	}
	if s.section.Name == report.Secure && b.isKafka {
		rounds *= 2 // it has TLS and the authorizer to compile as well
	}
	if s.quick {
		rounds = max(1, rounds/2-1)
	}
	rehearsal, rounds := j.rehearsal(rounds)
	if s.section.Name == report.Cluster {
		rehearsal, rounds = j.clusterRehearsal(b.isKafka)
	} else if isTransactions(s.section.Name) {
		rehearsal, rounds = j.transactionRehearsal(b, nodesIn(s.section.Name))
	}
	if b.isKafka {
		rounds = cmp.Or(s.warmRounds, rounds)
	}
	b.warmed = true
	switch {
	case !b.isKafka:
		rehearsal.scenario.Duration /= 2
	case isCluster(s.section.Name):
		// No CPU is spare, so the compilers go first.
		machine.MoveCompilers(b.pids(), s.brokerCPUs, brokerNice-5)
		defer machine.MoveCompilers(b.pids(), s.brokerCPUs, brokerNice)
	default:
		// On the broker's busy CPU the compilers would take several times as long.
		machine.MoveCompilers(b.pids(), s.loadCPUs, machine.Nice())
		// They stay there where the load has CPU to spare and is not timing single records.
		if j.label == javaLabel || j.timesRecords() {
			defer machine.MoveCompilers(b.pids(), s.brokerCPUs, brokerNice)
		}
	}
	for round := 1; ; round++ {
		resident := b.residentMemory()
		run, err := s.play(ctx, c, rehearsal)
		if err != nil {
			return err
		}
		quiet := run.Compiling() < quietCompilers*float64(nodesIn(s.section.Name))
		if run.Failed() || round == rounds || quiet && b.residentMemory() < resident+quietGrowth {
			s.print(run, fmt.Sprint("warm-up ", round))
			return nil
		}
	}
}

func (s *stage) print(run report.Run, which string) {
	fmt.Printf("%6s  %-15s %-22s %s: %s\n", time.Since(s.results.Started).Round(time.Second), run.Scenario, run.Contender, which, run)
}

func (s *stage) record(run report.Run, round int) error {
	s.print(run, fmt.Sprintf("%d/%d", round+1, s.pace.runs))
	s.section.Runs = append(s.section.Runs, run)
	s.results.Elapsed = time.Since(s.results.Started)
	return s.results.Save(s.out)
}

// alternate lets the contenders take turns at a job, and records each run.
func (s *stage) alternate(ctx context.Context, j job, players []contender) error {
	for round := range s.pace.runs {
		for _, c := range players {
			run, err := s.play(ctx, c, j)
			if err == nil && j.label == "bulk" && s.section.Name == report.Throughput && !s.external() && c.name == players[0].name {
				run.DiskRate, err = s.durableRate()
			}
			if err == nil {
				err = s.record(run, round)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// durableRate measures the disk from the broker's CPUs.
func (s *stage) durableRate() (float64, error) {
	if err := machine.Pin(s.brokerCPUs); err != nil {
		return 0, err
	}
	rate, err := machine.DurableRate(s.dir, 2<<30)
	return rate, errors.Join(err, machine.Sync(s.dir), machine.Pin(s.loadCPUs))
}
