// Package simulation tests whole brokers and clusters on the simulator, through the Kafka protocol. Seeded clients work
// while brokers crash and restart, and a checker holds every answer against all earlier ones.
// Each seed runs on one goroutine.
//
//	go test ./tests/simulation -seeds 20000                      # more seeds
//	go test ./tests/simulation -run TestCrashes -seed 17 -v      # one seed, with every event and disk operation
package simulation

import (
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/reactor/sim"
)

// patience is the virtual time in which the broker must finish anything that a scenario waits for.
const patience = 2 * time.Minute

// Besides the endings, a scenario counts these, to show that the seeds reach what they are meant to test.
const (
	endedBeforeReady  = "end during recovery"
	failStop          = "stop after a disk fault"
	partitionMoved    = "partition moved"
	topicDeleted      = "topic deleted"
	retryDeduplicated = "retry deduplicated"
	produceRefused    = "produce refused on a full disk"
	incrementalFetch  = "incremental fetch"
	journalReported   = "journal damage reported"
	segmentReported   = "segment damage reported"

	offsetCommitted        = "offset committed"
	classicSynced          = "classic assignment received"
	partitionsReassigned   = "consumer's partitions changed"
	coordinatorMoved       = "coordinator moved"
	coordinatorUnavailable = "coordinator unavailable"
)

// scenario is the run of one seed.
type scenario struct {
	dice
	history
	transcript
	world *sim.World
	seen  map[string]int
	// machine is the first of machines, and the only one unless the scenario is clustered.
	*machine
	machines []*machine
	clusterState
	transactionState

	clients   []*client
	producers []*producer
	consumers []*consumer
	members   []*member

	offsetGroups []string
	// The internal topics are nil until they are known to exist.
	offsetsTopic, transactionsTopic *kmsg.MetadataResponseTopic

	permanentTopics int
	quota           int // produce requests yet to be made
	topicChanges    int // creations and deletions yet to be settled
	minIdle         time.Duration
}

// outcome is the result of a scenario.
type outcome struct {
	err   error
	trace uint64
	seen  map[string]int
}

// aborted is the panic that ends a script once the history has an error.
type aborted struct{}

// play runs script in the world of seed. verbose, unless it is nil, gets every event.
func play(seed uint64, verbose io.Writer, script func(*scenario)) (result outcome) {
	s := newScenario(seed, verbose)
	defer func() {
		if cause := recover(); cause != nil && cause != (aborted{}) {
			s.failf("panic: %v\n%s", cause, debug.Stack())
		}
		result = outcome{trace: s.world.Trace(), seen: s.seen}
		if s.err != nil {
			result.err = fmt.Errorf("%w\n%s", s.err, s.summary())
		}
		defer func() {
			if cause := recover(); cause != nil && result.err == nil { // after a failure the broker may be in any state
				result.err = fmt.Errorf("panic while closing: %v\n%s", cause, debug.Stack())
			}
		}()
		s.dismissClients()
		for _, m := range s.machines {
			m.disk.PowerLoss(sim.KeepNone)
		}
	}()
	script(s)
	return result
}

func newScenario(seed uint64, verbose io.Writer) *scenario {
	world := sim.NewWorld(seed)
	s := &scenario{
		random: world.Random(), clock: world, verbose: verbose,
		world: world, seen: map[string]int{}, minIdle: 5 * time.Millisecond,
	}
	world.SocketBuffer = s.spread(2<<10, 256<<10)
	world.Network.Max = s.spread(10*time.Microsecond, time.Millisecond)
	world.Scheduling.StallOneIn = s.pick(0, 50, 1000)
	s.machine = s.addMachine()
	return s
}

func (s *scenario) internalTopics() []*kmsg.MetadataResponseTopic {
	return slices.DeleteFunc([]*kmsg.MetadataResponseTopic{s.offsetsTopic, s.transactionsTopic}, func(t *kmsg.MetadataResponseTopic) bool { return t == nil })
}

func (s *scenario) abortf(format string, args ...any) {
	s.failf(format, args...)
	panic(aborted{})
}

// runUntil is World.RunUntil that ends the script at the first failure.
func (s *scenario) runUntil(limit time.Duration, done func() bool) bool {
	held := s.world.RunUntil(limit, func() bool { return s.err != nil || done() })
	if s.err != nil {
		panic(aborted{})
	}
	return held
}

func (s *scenario) runFor(duration time.Duration) { s.runUntil(duration, func() bool { return false }) }

func (s *scenario) await(what string, done func() bool) {
	if !s.runUntil(patience, done) {
		s.abortf("no progress in %v with %s; %s", patience, what, s.waiters())
	}
}

// perform runs body as a client, to its end.
func (s *scenario) perform(what string, body func(*client)) {
	c := s.spawn(what, body)
	s.await(what, func() bool { return c.finished })
}

// waiters describes the requests that have no reply.
func (s *scenario) waiters() string {
	var text strings.Builder
	fmt.Fprintf(&text, "produces left: %d, topic changes left: %d", s.quota, s.topicChanges)
	for _, m := range s.brokers() {
		fmt.Fprintf(&text, "\n  %s is node %d; running: %v, ready: %v", m, m.id, m.node.running(), m.node.ready)
	}
	for _, c := range s.clients {
		if c.conn != nil && len(c.awaited) > 0 {
			fmt.Fprintf(&text, "\n  %s awaits %d replies from %s, the first to a %T, and has %d bytes unsent",
				c.name, len(c.awaited), c.peer, c.awaited[0].request, c.conn.Unsent())
		}
	}
	return text.String()
}

func (s *scenario) spawnClients() {
	s.permanentTopics = s.between(1, 2)
	s.spawn("admin", administer)
	s.spawn("searcher", search)
	for i := range s.between(1, 4) {
		s.spawnProducer(fmt.Sprint("producer-", i), i == 0 || s.oneIn(2))
	}
	for i := range s.between(0, 3) {
		s.spawnConsumer(fmt.Sprint("consumer-", i))
	}
	if s.oneIn(2) {
		s.spawnGroups()
	}
}

func (s *scenario) dismissClients() {
	for _, c := range s.clients {
		c.stop()
	}
	s.clients, s.producers, s.consumers, s.members = nil, nil, nil, nil
}

// workDone reports whether every request that was asked for has been made and settled.
func (s *scenario) workDone() bool {
	return s.quota == 0 && s.topicChanges == 0 && len(s.topics) >= s.permanentTopics &&
		!slices.ContainsFunc(s.producers, func(p *producer) bool { return len(p.unsettled) > 0 })
}

// workload has clients work through rounds lives of the broker, and then through one in good health.
// It leaves that one running, with the clients gone and everything audited.
func (s *scenario) workload(rounds int) {
	changing, filling := s.oneIn(2), s.oneIn(5)
	s.spawnClients()
	for range rounds {
		s.start()
		s.quota = s.spread(10, 150)
		if changing {
			s.topicChanges = max(s.topicChanges, s.between(0, 4))
		}
		if filling && s.oneIn(2) {
			s.world.After(s.spread(time.Millisecond, 500*time.Millisecond), func() { s.fillDisk(&filling) })
		}
		s.awaitMoment()
		s.node.end(s.drawEnding())
		s.runFor(s.spread(time.Microsecond, 50*time.Millisecond))
	}
	filling = false
	s.unfillDisk()
	s.start()
	s.finishWork()
	s.auditAll()
	s.awaitNoLeftover()
}

// finishWork demands progress of every client, and then dismisses them.
func (s *scenario) finishWork() {
	s.quota = s.spread(5, 50)
	s.await("the last round's work", s.workDone)
	for _, c := range s.consumers {
		if !s.runUntil(patience, func() bool { return c.behind() == nil }) {
			s.abortf("no progress in %v: %s has not reached the end of %s; %s", patience, c.name, c.behind(), s.waiters())
		}
	}
	s.await("the last rebalances", s.groupsSettled)
	s.dismissClients()
}

func (s *scenario) awaitNoLeftover() {
	for deadline := s.world.Now() + patience; s.leftover() != ""; s.runFor(time.Second) {
		if s.world.Now() > deadline {
			s.abortf("%s outlives its topic or replica", s.leftover())
		}
	}
}

// awaitMoment runs until it is time for the node to end: in recovery, amid the work, or some time after it.
func (s *scenario) awaitMoment() {
	n, due := s.node, false
	switch s.between(0, 4) {
	case 0:
		s.disk.AtOperation(s.spread(1, 100*len(n.process.Reactors)), func() { due = true })
		s.await("the work", func() bool { return due || n.stopped || s.workDone() })
	case 1:
		s.await("the work", func() bool { return n.stopped || s.workDone() })
		s.runFor(s.spread(100*time.Microsecond, 3*time.Second))
	default:
		left := s.between(0, s.quota)
		s.await("the work", func() bool { return n.stopped || n.ready && s.quota <= left })
		s.disk.AtOperation(s.spread(1, 30), func() { due = true })
		s.runUntil(time.Second, func() bool { return due })
	}
}
