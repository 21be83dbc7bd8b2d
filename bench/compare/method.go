package main

import (
	"strconv"

	"pandad/bench/load"
	"pandad/bench/report"
)

// The report's account of the method, for each part that was in use.

var loadMethod = []string{
	"The brokers take turns, each run on a new topic, after discarded runs of the same load. Producers are idempotent with acks=all, except in acks-1.",
	"The generator sends requests that were encoded ahead of time, and checks what it reads back for loss, duplicates and order. Of the Java client's records, the number is checked.",
	"Latency runs are open loop and timed from the intended send time, into HDR histograms. A percentile means little where it rests on a few records: the tables give their number.",
	"Bytes are those of keys and values, before compression; prefixes are decimal. Windows are short, so they do not show a disk that tires, nor retention where the scenario is not about it.",
}

const externalMethod = "The brokers were already running. The hardware above is the load's. Their CPU, memory and disk were not measured, and their caches were not dropped before the backlog was read."

var processMethod = []string{
	"pandad runs with its defaults and flushes every write before it acknowledges it. Brokers stay alive between their turns, suspended, and a turn ends when its files are deleted and writeback is over.",
	"CPU is the larger of two accounts of the window: the scheduler's clocks of the broker's threads (io_uring's workers and the interrupts that hit them included) and of all kernel threads; " +
		"and, where the broker has CPUs to itself, the time that they were not idle, to 10 ms. pandad's polling counts. It is divided by what was produced or, for a backlog, drained.",
	"Peak memory is the largest resident set in the window, which for Kafka is mostly its pre-touched heap. The figure with page cache is the cgroup's at the window's end.",
	"Disk bytes are all that the machine wrote in the window, plus the growth of dirty page cache, which is writeback that Kafka still owes. The CPU for that writeback is not charged to Kafka.",
	"Before a backlog is read, the broker's files are written out and evicted from the page cache, and pandad is restarted to empty its own cache.",
	"The flush time is the median of a direct 4 KiB write over written blocks and its fdatasync. The disk's durable rate is that of four writers of direct, flushed 1 MiB blocks " +
		"into a fresh, preallocated 2 GiB file, measured in each round of bulk.",
}

var kafkaMethod = []string{
	"Kafka as shipped acknowledges from the page cache. With flush.messages=1, a topic setting, the same JVM flushes first; for those turns it gets " +
		strconv.Itoa(flushingIOThreads) + " IO threads, so that its flushes overlap. Flushing is turned on after a run's unmeasured writes, such as a backlog.",
	"Before each scenario, a broker repeats it until its compilers use under 3% of the time and its memory stops growing, for at most twelve rounds at first and five after that (fewer with --quick, or as --warm-rounds says). Kafka's compilers run on the load's CPU, apart from the measured windows of latency and of the Java client; what they still take of a measured window is in the tables of costs. " +
		"Memory for Kafka's page cache is touched before each of its closed-loop runs and freed just ahead of need, so that Kafka does not pay for a virtual machine's first touches.",
}

var transactionMethod = []string{
	"Producers speak version 2 of the protocol (Produce v12, EndTxn v5), each commits back to back, and a transaction's first produce is answered before its others are sent. " +
		"A request refused with CONCURRENT_TRANSACTIONS is repeated at once, as by a Java client with retry.backoff.ms=0; its default is 100 ms. " +
		"Kafka also retries such a produce by itself, after add.partitions.to.txn.retry.backoff.ms, which is 20 ms as shipped.",
	"A transaction counts if it begins within the window, and is visible once a read_committed consumer that long-polls has all of its records. " +
		"After the window each producer aborts one and commits another. The consumer must get exactly the committed records. The imports are read back afterwards.",
	report.PandadDeferring + " is the same broker, with transaction.flush=commit on the topic. Flushes are the rise of " + flushMetric + " on all nodes: " +
		"those of journals, which concurrent transactions share, without the segment writes that go in parallel with one.",
	"Kafka first warms up for up to six longer rounds, with " + strconv.Itoa(crowd) + " times the producers if the transactions are small, and then for up to " +
		strconv.Itoa(transactionRounds) + " rounds of each scenario.",
}

var secureMethod = []string{
	"Both brokers serve SASL_SSL with TLS 1.3, AES-128-GCM and an ECDSA P-256 certificate. The load logs in with SCRAM-SHA-256 before the window, as a user who is no superuser. " +
		"Kafka has its StandardAuthorizer, and also a plain listener for the set-up, which is idle afterwards.",
	"Both have the same " + strconv.Itoa(aclCount) + " ACLs of " + strconv.Itoa(teamCount) + " teams and the load, a quarter of them prefixed. A prefix lets the load in, and ten teams may read under it too. " +
		"Before its first run, each broker must describe exactly those ACLs, refuse a wrong password, and deny the load a team's topic and one of its own prefix that an ACL forbids.",
	"The generator encrypts and decrypts with crypto/tls on its one core, in full records. In fan-out it does so for the producers and all three consumers. Kafka may warm up for twice as many rounds as elsewhere.",
}

var validationMethod = []string{
	"One pandad takes the same load in turn on topics without validation and with it. Values are orders of twelve fields, filled to the record's size with items of three fields each.",
	"Before each run with validation, the broker must refuse a record that would pass at any lesser depth. Payloads are checked off the shard's thread, but on the broker's CPUs, and that time counts.",
}

var operationMethod = map[load.Headline]string{
	load.CompactedBytes: "Compaction is timed from the change of cleanup.policy until DescribeLogDirs shows 99% of the superseded bytes gone, so it includes a broker's delay in starting. " +
		"The topic has min.cleanable.dirty.ratio=0, is written out first, and stays in Kafka's page cache. Exactly the last record of each key must be left.",
	load.Disturbance: "Beside a clean-up, latency is from the intended send time to the acknowledgement, and the target is against the same broker's quiet window in the same run. " +
		"The measured window runs from the last DescribeLogDirs that finds the other topic whole to the first that finds it cleaned up; both windows have those requests, up to 50 a second.",
	load.OffsetCommits: "Each group commits on a connection of its own, with requests encoded ahead of time. The last offsets are read back and checked.",
	load.RebalanceTime: "A rebalance is timed from one member's JoinGroup until the last member has its assignment. The others send heartbeats without a pause until they hear of it. " +
		"Each assignment is checked. The figure is a run's median.",
	load.CreationTime: "Partitions are created once in each run. Afterwards each of them is written and read back.",
	load.MetadataTime: "Metadata is asked for by one connection, and each reply is checked. The figure is a run's median.",
}
