package simulation

import (
	"slices"
	"time"
)

// strandedLeader freezes a leader in mid-transaction, and wakes it, cut off from its peers, once the transaction has
// ended without it. A producer whose metadata is old then brings it the next one, which it may acknowledge from memory.
func strandedLeader(s *scenario) {
	s.transactional = true
	s.planCluster()
	s.formCluster(fullReplicas)
	s.perform("the topics", (*client).prepareTransactions)
	x := &transactor{application: &application{id: "application"}, version2: s.oneIn(4), producer: noProducer}
	x.latest, s.applications = x, []*application{x.application}
	s.perform("the transactions", func(c *client) {
		x.client = c
		x.strand(s.journals[0])
	})
	s.calm()
	s.auditTransactions()
}

func (x *transactor) strand(j *journal) {
	begin := func() []*entry {
		x.start()
		return []*entry{x.newEntry(x.transaction, j, x.transaction.String(), []byte("value"))}
	}
	if !x.initialize() || !x.write(begin()) {
		return
	}
	view, leader := x.view, x.peer
	others := slices.DeleteFunc(x.brokers(), func(m *machine) bool { return m == leader.machine })
	x.sleep(x.spread(10*time.Microsecond, 100*time.Millisecond))
	x.milestonef("%s: is frozen and cut off", leader)
	leader.process.Pause()
	for _, l := range slices.Concat(x.linksBetween(others, []*machine{leader.machine}), x.linksBetween([]*machine{leader.machine}, others)) {
		l.Cut()
		x.cures = append(x.cures, l.Heal)
	}
	x.cures = append(x.cures, leader.process.Resume)
	if !x.end(x.oneIn(4)) {
		return
	}
	entries := begin()
	if !x.enlist(j) {
		return
	}
	x.view = view
	leader.process.Resume()
	if x.write(entries) {
		x.end(true)
	}
}
