package main

import (
	"slices"
	"time"

	"pandad/bench/report"
)

// transactionOrder has first what warms a JVM soonest.
var transactionOrder = []string{"txn-concurrent", "txn-single", "txn-wide", "txn-large", report.PlainImport, report.TransactionalImport}

// replicatedTransactions are Kafka's shipped values, which a lone node cannot have.
const replicatedTransactions = "transaction.state.log.replication.factor=3 transaction.state.log.min.isr=2"

const (
	// crowd is how many times its producers the first scenario has while it warms Kafka up.
	// Kafka spends most of a small transaction in a back-off, so a few producers would warm little.
	crowd = 4
	// transactionRounds is the most warm-up rounds for each later scenario.
	transactionRounds = 3
)

func isTransactions(section string) bool {
	return section == report.Transactions || section == report.ClusterTransactions
}

// transactionJobs orders the built-in scenarios for a section with so many nodes.
func transactionJobs(all []job, nodes int) []job {
	jobs := slices.SortedFunc(slices.Values(all), func(a, b job) int {
		return slices.Index(transactionOrder, a.label) - slices.Index(transactionOrder, b.label)
	})
	for i := range jobs {
		jobs[i].scenario.MaxBytes /= int64(nodes)
	}
	return jobs
}

// transactionRehearsal is rehearsal for the sections of transactions.
func (j job) transactionRehearsal(b *broker, nodes int) (job, int) {
	s := &j.scenario
	s.Duration = warmRound
	switch {
	case !b.isKafka:
		return j, 1
	case b.warmed:
		return j, transactionRounds
	}
	if !j.custom && j.timesTransactions() {
		s.Producers *= crowd
	}
	s.Duration = time.Duration(2*nodes+1) * time.Second // each JVM compiles the same code
	return j, firstRounds / 2
}

// playersOf adds pandad with transaction.flush=commit where that makes a difference.
func (s *stage) playersOf(j job) []contender {
	i := slices.IndexFunc(s.players, func(c contender) bool { return c.name == report.Pandad })
	if i < 0 || !j.scenario.Transactional() {
		return s.players
	}
	return slices.Insert(slices.Clone(s.players), i+1, contender{name: report.PandadDeferring, addresses: s.players[i].addresses})
}
