package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"pandad/bench/report"
)

const (
	// clusterNodes is also the replicas of each partition.
	clusterNodes = 3
	// clusterTimeout allows for a Kafka that makes thousands of replicas on a busy machine.
	clusterTimeout = 2 * time.Minute
	// patientQuorum keeps Kafka's controllers from holding an election after each suspension.
	patientQuorum = "controller.quorum.fetch.timeout.ms=3600000"
)

var replicatedTopic = map[string]string{"min.insync.replicas": "2"}

// clusterOrder has first what warms a JVM soonest, and last what leaves many partitions behind.
var clusterOrder = []struct {
	label string
	// warmRound is Kafka's, whose three JVMs each compile the same code.
	warmRound time.Duration
}{{"latency-1000", 14 * time.Second}, {"bulk", 1500 * time.Millisecond}, {"keyed", 5 * time.Second}}

func isCluster(section string) bool {
	return section == report.Cluster || section == report.ClusterTransactions
}

func nodesIn(section string) int {
	if isCluster(section) {
		return clusterNodes
	}
	return 1
}

// clusterJobs picks the cluster's jobs from those of a lone broker.
func clusterJobs(all []job) (jobs []job) {
	for i, wanted := range clusterOrder {
		j := all[slices.IndexFunc(all, func(j job) bool { return j.label == wanted.label })]
		j.scenario.MaxBytes /= clusterNodes
		if j.label == "keyed" { // its warm-up is for making files, and the disk has those of every replica
			j.scenario.Warmup *= clusterNodes
		}
		j.warmRound, j.last = wanted.warmRound, i == len(clusterOrder)-1
		jobs = append(jobs, j)
	}
	return jobs
}

// clusterRehearsal is rehearsal for a cluster.
func (j job) clusterRehearsal(isKafka bool) (job, int) {
	if j.timesRecords() {
		j = saturating(j)
	}
	if !isKafka {
		return j, 1
	}
	j.scenario.Duration = j.warmRound
	return j, firstRounds
}

// memberMemory is a pandad node's budget. Beside Kafka's limit, the three take half of the machine at most.
func (s *stage) memberMemory() int64 { return min(1<<30, s.memory/3/clusterNodes) }

// memberFlags make a pandad one node of a cluster, unless it is the only one.
func (s *stage) memberFlags(peerPorts []string, index int) []string {
	if len(peerPorts) == 1 {
		return nil
	}
	var seeds []string
	for _, port := range peerPorts {
		seeds = append(seeds, loopback(port))
	}
	cpu := s.brokerCPUs[index%len(s.brokerCPUs)]
	return []string{
		"--seeds", strings.Join(seeds, ","), "--peer-port", peerPorts[index],
		"--cpus", strconv.Itoa(cpu), "--memory", fmt.Sprint(s.memberMemory()>>20, "m"),
	}
}

func (s *stage) noteCluster() {
	s.note("Three nodes of each broker share one disk and one memory limit. Topics have three replicas and min.insync.replicas=2, and a run begins once all are in sync. " +
		"CPU and memory are sums over the nodes. Kafka's heap and threads are those of each node.")
	if s.startsKafka() && s.section.Name == report.Cluster {
		s.note("Kafka keeps one topic for all its runs of keyed. It warms up for up to twelve longer rounds of each scenario, with its compilers at a higher priority.")
	}
	s.note("Each pandad has one shard and %s; the shards are pinned to the CPUs in turn. These nodes idle between their turns, and are not suspended.",
		report.Quantity(float64(s.memberMemory()), "B"))
}
