package main

import (
	"time"

	"pandad/bench/load"
	"pandad/bench/report"
)

// kafkaDefaults are Kafka's settings in each section. docs/performance.md has those that did worse.
var kafkaDefaults = map[string]kafkaSettings{
	report.Throughput:          {heap: "1g", networkThreads: 1, ioThreads: 1},
	report.Latency:             {heap: "6g", networkThreads: 1, ioThreads: 1},
	report.SlowFlush:           {heap: "6g", networkThreads: 1, ioThreads: 1},
	report.Clients:             {heap: "1g", networkThreads: 1, ioThreads: 1},
	report.Operations:          {heap: "3g", networkThreads: 1, ioThreads: 1, properties: "group.initial.rebalance.delay.ms=0"},
	report.Shared:              {heap: "2g", networkThreads: 2, ioThreads: 2},
	report.Cluster:             {heap: "1g", networkThreads: 1, ioThreads: 1, properties: patientQuorum},
	report.Transactions:        {heap: "3g", networkThreads: 1, ioThreads: 1},
	report.ClusterTransactions: {heap: "1g", networkThreads: 1, ioThreads: 1, properties: patientQuorum + " " + replicatedTransactions},
	report.Secure:              {heap: "1g", networkThreads: 1, ioThreads: 1}, // and those of Latency for its latency
	report.Start:               {heap: "1g", networkThreads: 3, ioThreads: 8}, // as shipped
}

// promptCleanup makes Kafka start a clean-up at once. Its dedupe buffer is as shipped, and holds five million keys.
// Beside thousands of partitions these intervals would keep it busy, so other jobs get a JVM without them.
const promptCleanup = "log.cleaner.backoff.ms=20 log.retention.check.interval.ms=100 log.cleaner.dedupe.buffer.size=134217728"

// flushingIOThreads is what Kafka has during its turns with flush.messages=1, where a thread waits out each flush.
const flushingIOThreads = 16

// A pace says how often and how long a section's scenarios run.
type pace struct {
	runs   int
	window time.Duration
}

var paces = map[string]pace{
	report.Throughput:          {5, 1500 * time.Millisecond},
	report.Latency:             {5, 2000 * time.Millisecond},
	report.SlowFlush:           {5, 1200 * time.Millisecond},
	report.Clients:             {5, 1500 * time.Millisecond},
	report.Operations:          {5, 1200 * time.Millisecond},
	report.Shared:              {5, 1200 * time.Millisecond},
	report.Cluster:             {5, 2000 * time.Millisecond},
	report.Transactions:        {5, 1200 * time.Millisecond},
	report.ClusterTransactions: {5, 1200 * time.Millisecond},
	report.Secure:              {5, 2000 * time.Millisecond},
	report.Validation:          {5, time.Second},
	report.Start:               {5, time.Second}, // the window is the idle time before memory is read
}

var quickPace = pace{1, time.Second}

// quickSections are what --quick runs unless --only names others.
var quickSections = []string{report.Throughput, report.Latency, report.Clients, report.Start}

const (
	// leadIn is the load before each window.
	leadIn = 400 * time.Millisecond
	// A broker warms up on each scenario in at most so many discarded rounds, until its
	// compilers take less than quietCompilers of a window and it grows by less than quietGrowth.
	warmRound                = 1500 * time.Millisecond
	firstRounds, laterRounds = 12, 5
	longRounds               = 2 // where a round takes as long as its work does
	quietCompilers           = 0.03
	quietGrowth              = 64 << 20

	brokerNice                = -10 // what pandad gives its shards
	addedFlush                = time.Millisecond
	saturationShare           = 0.7
	javaRecords, javaWarmedBy = 300_000, 120_000
)

// largePageCache is more than Kafka fills in one run.
const largePageCache = 2560 << 20

// pageCacheLead returns more page cache than Kafka fills in a tenth of a second of a job.
func pageCacheLead(j job) int {
	if j.scenario.RecordsPerBatch > 1 || j.scenario.BatchesPerRequest > 1 || j.scenario.Headline == load.CompactedBytes {
		return 256 << 20
	}
	return 32 << 20
}
