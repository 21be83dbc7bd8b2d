package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/settings"
	"pandad/tests/harness/raw"
)

// What the scripts of transactions count.
const (
	committedInVersion1 = "commit in version 1"
	committedInVersion2 = "commit in version 2"
	committedMixed      = "commit to topics that flush differently"
	transactionAborted  = "abort"
	commitRefused       = "commit refused"
	outcomeUnknown      = "commit of unknown outcome"
	timedOut            = "transaction timed out"
	deferredLost        = "deferred transaction ended by a fault"
	takenOver           = "transactional id taken over"
	zombieFenced        = "zombie fenced"
	requestDelayed      = "delayed request answered"
	abortListed         = "aborted transaction listed"
	offsetUnstable      = "group offset unstable"
	transactionsExpired = "reader passed by retention"
	entryCompacted      = "committed record compacted"
	bankAudited         = "bank audited"
)

// idExpiration is that of the seeds in which ids expire. It leaves time to read a bank.
const idExpiration = 5 * time.Second

// transactionState is the part of a scenario that only the scripts of transactions use.
type transactionState struct {
	transactional   bool
	journals        []*journal
	applications    []*application
	offsetsMayDefer bool
	idsExpire       bool
	deferredCommits int // asked for
}

func (s *scenario) liveJournals() []*journal {
	return slices.DeleteFunc(slices.Clone(s.journals), func(j *journal) bool { return j.topic.stage != live })
}

func (s *scenario) tuneTransactions(config *settings.Transactions) {
	if config.Partitions = s.between[int32](1, 3); s.idsExpire {
		config.IDExpiration = idExpiration
	}
}

// loneTransactions runs transactions on one broker that crashes, moves partitions and fills its disk.
func loneTransactions(s *scenario) {
	s.transactional, s.idsExpire = true, s.oneIn(8)
	filling := s.oneIn(4)
	s.start()
	s.spawnTransactional()
	for range s.between(2, 5) {
		if s.quota = s.spread(10, 100); filling && s.oneIn(2) {
			s.world.After(s.spread(time.Millisecond, 500*time.Millisecond), func() { s.fillDisk(&filling) })
		}
		if s.oneIn(2) {
			s.awaitMoment()
		} else {
			s.awaitCommit()
		}
		s.node.end(s.drawEnding())
		s.runFor(s.spread(time.Microsecond, 500*time.Millisecond))
		s.start()
	}
	filling = false
	s.unfillDisk()
	s.await("the start", func() bool { return s.node.ready || s.node.stopped })
	s.revive()
	s.finishTransactions()
	if s.oneIn(2) {
		s.node.end(powerLoss)
		s.start()
	}
	s.auditTransactions()
}

// awaitCommit runs until a deferred transaction's commit is under way, when only some of its flushes may be done.
func (s *scenario) awaitCommit() {
	n, left, due := s.node, s.between(0, s.quota), false
	s.await("the work", func() bool { return n.stopped || n.ready && s.quota <= left })
	s.quota += 20
	before := s.deferredCommits
	s.runUntil(time.Second, func() bool { return s.deferredCommits > before })
	s.disk.AtOperation(s.between(1, 4), func() { due = true })
	s.runUntil(time.Second, func() bool { return due })
	s.runFor(s.spread(time.Microsecond, time.Millisecond))
}

// replicatedTransactions runs transactions on a cluster under every fault.
func replicatedTransactions(s *scenario) {
	s.transactional, s.idsExpire = true, s.oneIn(8)
	s.planCluster()
	s.thin = s.oneIn(5)
	s.formCluster(s.drawSize())
	s.spawnTransactional()
	s.inflict(s.between(2, 7), slices.Concat(outages, outages, changes, []fault{clockJump, flippedBit, lostDisk, {longAbsence.name, 3, longAbsence.strike}}))
	s.heal()
	s.awaitHealth()
	s.finishTransactions()
	if s.oneIn(3) {
		s.endAll(powerLoss)
	}
	s.calm()
	s.auditTransactions()
}

// spawnTransactional makes the topics, and then starts the applications and their readers.
func (s *scenario) spawnTransactional() {
	s.perform("the topics", (*client).prepareTransactions)
	for i := range s.between(1, 4) {
		a := &application{id: fmt.Sprint("application-", i)}
		if i == 0 || s.oneIn(3) {
			a.bank = s.newBank(a.id)
		}
		s.applications = append(s.applications, a)
		s.launch(a)
	}
	for i := range s.between(1, 2) {
		s.spawn(fmt.Sprint("reader-", i), followJournals)
	}
	if s.oneIn(4) {
		s.spawn("operator", abortNowAndThen)
	}
	if t := s.journals[len(s.journals)-1].topic; !t.permanent {
		s.spawn("admin", func(c *client) {
			c.rest(10*time.Millisecond, 2*time.Second)
			c.deleteTopic(t)
		})
	}
}

// abortNowAndThen ends transactions as an operator does who takes them for hanging.
func abortNowAndThen(c *client) {
	for range c.between(1, 10) {
		c.rest(time.Millisecond, time.Second)
		if x := c.pick(c.applications...).latest; len(x.members) > 0 {
			j, request := x.members[0], x.forcedAbortRequest()
			x.threatened = true
			c.seekLeader(j.wireName())
			exchange[*kmsg.WriteTxnMarkersResponse](c, request)
		}
	}
}

func (c *client) prepareTransactions() {
	for i := range c.between(1, 3) {
		c.createJournals(i)
	}
	c.findCoordinator()
	c.transactionsTopic = c.awaitInternalTopic(transactionsTopic, transactionKey)
	c.offsetsMayDefer = c.oneIn(2)
	c.configure(raw.OffsetsTopic, append(c.drawCleaning(), flushSetting(c.offsetsMayDefer)))
	c.configure(transactionsTopic, c.drawCleaning())
}

func flushSetting(deferred bool) string {
	if deferred {
		return "transaction.flush=commit"
	}
	return "transaction.flush=produce"
}

// drawCleaning mostly returns settings under which a small log is cleaned all the time.
func (s *scenario) drawCleaning() []string {
	if s.oneIn(3) {
		return []string{"min.cleanable.dirty.ratio=0.5"}
	}
	return strings.Fields(fmt.Sprintf("internal.segment.bytes=%d segment.ms=%d delete.retention.ms=%d min.cleanable.dirty.ratio=%s",
		s.spread(4<<10, 20<<10), s.spread(20, 5000), s.spread(1, 2000), s.pick("0", "0", "0.5")))
}

// createJournals makes a topic. The first keeps its records, for the banks, and the third may be deleted.
func (c *client) createJournals(turn int) {
	name, count := fmt.Sprint("journal-", turn), c.between[int32](1, 3)
	t := c.topicCreated(name, c.awaitCreation(name, count), count, turn < 2 || c.oneIn(2))
	like := journal{compacts: c.oneIn(2), expires: turn > 0 && c.oneIn(2), mayDefer: c.oneIn(2)}
	settings := append(c.drawCleaning(), flushSetting(like.mayDefer))
	switch {
	case like.compacts && like.expires:
		settings = append(settings, "cleanup.policy=compact,delete")
	case like.compacts:
		settings = append(settings, "cleanup.policy=compact")
	}
	if like.expires {
		settings = append(settings, c.pick(fmt.Sprint("retention.ms=", c.spread(20, 5000)), fmt.Sprint("retention.bytes=", c.spread(1, 20<<10))))
	}
	c.configure(name, settings)
	c.milestonef("%s has %d partitions and %v", t, count, settings)
	for _, p := range t.partitions {
		j := like
		j.partition, j.read = p, map[int64]*entry{}
		c.journals = append(c.journals, &j)
	}
	if like.mayDefer && t.permanent && c.oneIn(5) {
		c.spawn("tuner of "+name, func(c *client) {
			for i := range 6 {
				c.rest(10*time.Millisecond, time.Second)
				c.configure(name, []string{flushSetting(i%2 == 1)})
			}
		})
	}
}

// finishTransactions demands a commit of every application, and then dismisses the clients in the midst of more work.
func (s *scenario) finishTransactions() {
	s.quota = 0
	for _, a := range s.applications {
		a.owesCommit = true
	}
	s.await("a commit of each application", func() bool {
		return !slices.ContainsFunc(s.applications, func(a *application) bool { return a.owesCommit })
	})
	s.quota = s.spread(5, 30)
	s.runUntil(time.Second, func() bool { return s.quota < 5 })
	s.dismissClients()
}

// auditTransactions waits for every transaction to end by itself, and reads everything from every replica.
func (s *scenario) auditTransactions() {
	s.runFor(s.spread(time.Millisecond, 20*time.Second))
	for _, j := range s.liveJournals() {
		s.perform(fmt.Sprint("the audit of ", j), func(c *client) { c.auditJournal(j) })
	}
	for _, a := range s.applications {
		s.perform("the audit of the "+a.group(), func(c *client) {
			for !c.fetchGroupOffset(a, true) {
				c.sleep(500 * time.Millisecond)
			}
		})
		if a.bank != nil {
			s.perform("the balances of "+a.id, func(c *client) {
				if found := c.readBalances(a.bank); found.total() != 0 {
					c.failf("the total of a bank has changed by %d: %v", found.total(), found)
				}
				c.seen[bankAudited]++
			})
		}
	}
}

func (c *client) auditJournal(j *journal) {
	end := c.writeBarrier(j)
	for _, replica := range append(c.replicasOf(j.partition), nil) {
		shown, at := c.readCommitted(j, replica, end), committedCursor{journal: j, position: end, unstable: true}
		for at.unstable {
			c.fetchCommitted(&at, replica)
		}
		for _, e := range j.entries {
			switch {
			case e.transaction.fate != commits || j.expires || slices.Contains(shown, e):
			case j.mayCompact(e):
				c.seen[entryCompacted]++
			default:
				c.failf("%s: records were lost: %s has none at offset %d on %s", j, e.transaction, e.given, c.peer)
			}
		}
	}
}
