package simulation

import (
	"fmt"
	"slices"
	"time"

	"pandad/net/admin/status"
)

// What the scripts of clusters count, besides their faults.
const (
	grown              = "grown from one broker"
	decommissioned     = "broker decommissioned"
	diskReplaced       = "disk replaced"
	factorChanged      = "replication factor changed"
	brokerSilent       = "client gave up on a broker"
	produceMisdirected = "produce refused by a broker that cannot take it"
	replicaRead        = "replica audited"
	recovered          = "majority recovered"
	// These two are what a broker logs.
	replicaRepaired = "repaired a damaged replica"
	replicaReplaced = "replacing a lost replica"
)

// clusterState is the part of a scenario that only clusters use.
type clusterState struct {
	clustered bool
	clusterID string
	seeds     []string
	racks     int
	// thin allows topics any number of replicas, and so forbids the faults that destroy data.
	thin bool

	cures      []func()
	errands    []*client
	diskFaults bool          // some disk has been full or has failed
	lastLoss   time.Duration // when data was last destroyed
}

// stretch slows the clients of a cluster, whose faults take seconds, so that a seed stays small.
func (s *scenario) stretch(duration time.Duration) time.Duration {
	if s.clustered {
		return 5 * duration
	}
	return duration
}

// planCluster must come before the first client or broker.
func (s *scenario) planCluster() {
	s.clustered, s.stale, s.racks = true, true, s.pick(0, 0, 2, 3)
	s.rack = s.nextRack()
}

func (s *scenario) nextRack() string {
	if s.racks == 0 {
		return ""
	}
	return fmt.Sprint("rack-", len(s.machines)%s.racks)
}

func (s *scenario) addBroker() *machine {
	m := s.addMachine()
	m.rack = s.nextRack()
	return m
}

// formCluster starts size brokers, in any order, and waits for them all. The first may have run alone before.
func (s *scenario) formCluster(size int) {
	for len(s.machines) < size {
		s.addBroker()
	}
	s.seeds = peerAddresses(s.machines[:s.pick(fullReplicas, size)])
	for _, at := range s.random.Perm(size) {
		s.machines[at].start()
		s.runFor(s.spread(time.Microsecond, 300*time.Millisecond))
	}
	s.awaitHealth()
}

func (s *scenario) drawSize() int { return s.pick(3, 3, 3, 4, 4, 5) }

// replicated is the main script of clusters.
func replicated(s *scenario) {
	s.planCluster()
	s.thin = s.oneIn(4)
	if s.thin && s.oneIn(2) {
		s.growCluster()
	} else {
		s.formCluster(s.drawSize())
		s.spawnClients()
	}
	if s.oneIn(2) {
		s.topicChanges = s.between(1, 5)
	}
	s.inflict(s.between(2, 7), slices.Concat(outages, changes, []fault{clockJump, flippedBit, lostDisk}))
	s.heal()
	s.awaitHealth()
	s.finishWork()
	if s.oneIn(4) { // what was acknowledged last must be durable too
		s.endAll(powerLoss)
	}
	s.auditCluster()
}

// growCluster adds brokers to one that has clients and data.
func (s *scenario) growCluster() {
	s.start()
	s.spawnClients()
	s.quota = s.spread(5, 30)
	s.await("the lone broker's work", func() bool { return s.quota == 0 })
	s.node.end(s.pick(cleanStop, powerLoss))
	s.quota = s.spread(5, 30)
	s.formCluster(s.drawSize())
	s.seen[grown]++
	s.errand(func(c *client) {
		for _, p := range c.livePartitions(false) {
			c.reassign(p.wireName(), nodeIDs(c.staying()[:fullReplicas]))
		}
	})
}

func (s *scenario) endAll(how ending) {
	for _, m := range s.brokers() {
		m.halt(how)
	}
}

// calm heals a cluster whose clients are gone, and from then on allows no stale answer.
func (s *scenario) calm() {
	s.heal()
	s.awaitHealth()
	s.stale = false
}

func (s *scenario) auditCluster() {
	s.calm()
	s.auditAll()
	s.awaitNoLeftover()
}

// replicatedCleanup is the cleanup script on a cluster. A replica that was away must not keep what the others removed.
// Clocks stay right, because the ledger's rules go by the time.
func replicatedCleanup(s *scenario) {
	s.planCluster()
	s.formCluster(s.drawSize())
	ledgers := s.spawnLedgers()
	s.await("the topics", func() bool { return !anyPending(ledgers) })
	s.inflict(s.between(2, 5), slices.Concat(outages, changes, []fault{lostDisk, longAbsence}))
	s.heal()
	s.awaitHealth()
	s.await("the last round's work", func() bool { return s.workDone() && !anyPending(ledgers) })
	s.dismissClients()
	if s.oneIn(3) {
		s.endAll(powerLoss)
	}
	s.calm()
	s.auditLedgers(ledgers)
}

// vouched sums all that clients have been told is stored.
func (s *scenario) vouched() int64 {
	sum := int64(len(s.topics) + s.seen[offsetCommitted] + s.seen[topicDeleted])
	for _, p := range s.livePartitions(true) {
		sum += p.end
	}
	return sum
}

// lostMajority takes two of three brokers away for good. Nothing may be acknowledged until the operator says so.
// The survivor was in sync, so nothing may be lost either.
func lostMajority(s *scenario) {
	s.planCluster()
	s.thin = true
	s.formCluster(fullReplicas)
	s.spawnClients()
	s.finishWork()
	s.runFor(noticeTime)
	s.auditCluster()

	brokers := s.shuffledBrokers()
	survivor, lost := brokers[0], brokers[1:]
	for _, m := range lost {
		m.halt(s.pick(powerLoss, kill))
		m.retired = true
	}
	before := s.vouched()
	s.stale, s.quota, s.topicChanges = true, s.spread(5, 30), 1
	s.spawn("admin", changeTopics)
	for i := range 3 {
		s.spawnProducer(fmt.Sprint("late-producer-", i), i == 0)
	}
	s.runFor(s.between(noticeTime, 4*noticeTime))
	if s.vouched() != before {
		s.abortf("%s acknowledged something without a majority", survivor)
	}

	if err := survivor.recoverCluster(status.Recovery{ClusterID: "another", Lost: nodeIDs(lost)}); err == nil {
		s.abortf("%s took a recovery that was meant for another cluster", survivor)
	}
	if err := survivor.recoverCluster(status.Recovery{ClusterID: s.clusterID, Lost: nodeIDs(lost)}); err != nil {
		s.abortf("%s refused the recovery: %v", survivor, err)
	}
	s.seen[recovered]++
	s.awaitHealth()
	if s.oneIn(2) {
		survivor.halt(s.pick(powerLoss, cleanStop))
		survivor.revive()
	}
	if s.oneIn(2) {
		s.seeds = peerAddresses(s.brokers())
		s.joinBroker()
		s.joinBroker()
	}
	s.holders = nil
	s.finishWork()
	s.auditCluster()
}

func (m *machine) recoverCluster(order status.Recovery) (err error) {
	m.milestonef("%s: recovers with %+v", m, order)
	done := false
	m.node.assembly.Recover(order, func(result error) { done, err = true, result })
	m.await("the recovery", func() bool { return done })
	return err
}
