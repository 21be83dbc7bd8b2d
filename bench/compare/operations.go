package main

import "pandad/bench/load"

// operationOrder has the clean-ups first, which share a JVM, and last what leaves many partitions behind.
var operationOrder = []load.Headline{
	load.CompactedBytes, load.Disturbance, load.OffsetCommits, load.RebalanceTime, load.CreationTime, load.MetadataTime,
}

// keptTopics starts with an underscore, as do Kafka's own, which nobody waits to see deleted.
const keptTopics = "_kept"

func (j job) cleansUp() bool { return j.scenario.Cleanup != load.Cleanup{} }

// rehearsal returns the shorter job that warms a broker up for this one, and how many of so many rounds it may have.
func (j job) rehearsal(rounds int) (job, int) {
	s := &j.scenario
	s.Duration, s.BacklogBytes = warmRound, s.BacklogBytes/4
	switch s.Headline {
	case load.CompactedBytes:
		s.Cleanup.Bytes = max(s.Cleanup.Bytes/4, int64(s.Cleanup.Partitions)<<20)
		return j, min(rounds, longRounds)
	case load.CreationTime:
		return j, min(rounds, longRounds)
	case load.Disturbance:
		s.Cleanup = load.Cleanup{}
		return saturating(j), rounds
	}
	return j, rounds
}

func (s *stage) noteOperations(jobs []job) {
	for _, j := range jobs {
		s.note("%s", operationMethod[j.scenario.Headline])
	}
}
