package clients

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	reassignTool = "reassign.ReassignPartitionsCommand"
	electionTool = "LeaderElectionCommand"
	quorumTool   = "MetadataQuorumCommand"
)

func needCluster(t *testing.T, tb toolbox) {
	t.Helper()
	if !tb.broker.isCluster() {
		t.Skip("scripts/compat --brokers 3 runs this test")
	}
}

func commaList(ids []int32) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
}

// reassign gives a partition other replicas, and returns the file that names them.
func (tb toolbox) reassign(p raw.Partition, replicas []int32, args ...string) (plan string) {
	tb.t.Helper()
	plan = writeLines(tb.t, fmt.Sprintf(`{"version": 1, "partitions": [{"topic": %q, "partition": %d, "replicas": [%s]}]}`, p.Topic.Name, p.Index, commaList(replicas)))
	tb.run(reassignTool, append(args, "--execute", "--reassignment-json-file", plan)...).
		expect("^Successfully started partition reassignment for %s-%d$", p.Topic.Name, p.Index)
	tb.settle("the replicas have moved", func(in inspector) bool {
		now := in.placement(p)
		return slices.Equal(now.Replicas, replicas) && len(now.ISR) == len(replicas)
	})
	return plan
}

func testReassignTool(t *testing.T, tb toolbox) {
	needCluster(t, tb)
	p := tb.CreateTopic(1).Partition(0)
	tb.fill(p, 1000)
	want, all := tb.stored([]raw.Partition{p}), tb.placement(p).Replicas
	topics := writeLines(t, fmt.Sprintf(`{"version": 1, "topics": [{"topic": %q}]}`, p.Topic.Name))
	tb.run(reassignTool, "--generate", "--topics-to-move-json-file", topics, "--broker-list", commaList(all)).
		expect(`"topic":"%s","partition":0,"replicas":\[%s\]`, p.Topic.Name, commaList(all))

	// The second step leaves only a replica that was copied, and the third copies from that.
	for _, replicas := range [][]int32{all[1:], all[:1], all} {
		plan := tb.reassign(p, replicas, "--throttle", "50000000", "--additional")
		verified := tb.run(reassignTool, "--verify", "--reassignment-json-file", plan)
		verified.expect("^Reassignment of partition %s-0 is completed", p.Topic.Name)
		verified.expect("^Clearing topic-level throttles on topic %s$", p.Topic.Name)
		expectSame(t, "stored on "+commaList(replicas), tb.stored([]raw.Partition{p}), want)
	}
	tb.run(reassignTool, "--list").expect("^No partition reassignments found")
}

func testLeaderElectionTool(t *testing.T, tb toolbox) {
	needCluster(t, tb)
	p := tb.CreateTopic(1).Partition(0)
	tb.fill(p, 10)
	replicas := tb.placement(p).Replicas
	slices.Reverse(replicas)
	tb.reassign(p, replicas, "--additional")
	elect := func() output {
		return tb.run(electionTool, "--election-type", "preferred", "--topic", p.Topic.Name, "--partition", "0")
	}
	// On a slow machine the brokers have done it by themselves.
	elect().expect(`^(Successfully completed leader election \(PREFERRED\)|Valid replica already elected) for partitions %s-0$`, p.Topic.Name)
	tb.settle("the preferred replica leads", func(in inspector) bool { return in.placement(p).Leader == replicas[0] })
	elect().expect("^Valid replica already elected for partitions %s-0$", p.Topic.Name)
	check.Equal(t, "end offset", tb.offset(p, raw.Latest), 10)
}

func testQuorumTool(t *testing.T, tb toolbox) {
	needCluster(t, tb)
	status := tb.run(quorumTool, "describe", "--status")
	status.expect("^ClusterId: %s$", tb.clusterID())
	status.expect(`^LeaderId: [1-%d]$`, brokerCount)
	status.expect(`^HighWatermark: [1-9]\d*$`)
	status.expect(`^CurrentVoters: (.*"id": \d+){%d}`, brokerCount)
	replication := tb.run(quorumTool, "describe", "--replication")
	check.Equal(t, "leaders", replication.count(`^\d+ .* Leader$`), 1)
	check.Equal(t, "followers", replication.count(`^\d+ .* Follower$`), brokerCount-1)
}
