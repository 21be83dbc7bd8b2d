package cluster

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/admin/client"
	"pandad/net/admin/status"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestMinInsyncReplicasAndTrueISRs(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1, "min.insync.replicas=3")).Partition(0)
	c.awaitISR(p, c.Brokers...)
	want := []string{"with three"}
	c.produce(p, batch(want...))

	absent := c.follower(p)
	absent.Kill()
	c.awaitISR(p, c.running()...)
	check.Equal(t, "offline replicas", c.describe(c.leader(p), p).OfflineReplicas, ids(absent))
	refused := c.tryProduce(-1, p, batch("refused"))
	check.Code(t, "acks=all", refused.ErrorCode, kerr.NotEnoughReplicas)
	check.Equal(t, "offset of a refusal", refused.BaseOffset, -1)
	for i := range 20 {
		want = append(want, strings.Repeat(fmt.Sprintf("with two %03d", i), 40_000))
		check.Code(t, "acks=1", c.tryProduce(1, p, batch(want[i+1])).ErrorCode, nil)
	}

	// The moment that it is said to be in sync, its disk must hold everything.
	absent.Start()
	leader := c.leader(p)
	harness.Eventually(t, "the replica is in sync", func() bool { return slices.Contains(c.describe(leader, p).ISR, absent.ID) })
	absent.Kill()
	if !slices.ContainsFunc([]string{"journal/*", "topics/*/*"}, func(files string) bool {
		path, _, _ := harness.Locate(t, filepath.Join(absent.DataDir, files), []byte(want[len(want)-1]))
		return path != ""
	}) {
		t.Fatal("a replica in the ISR lacks the last record")
	}
	absent.Start()
	c.expectCopies(p, want...)
	c.awaitISR(p, c.Brokers...)
	c.produce(p, batch("with three again"))
	c.expectCopies(p, append(want, "with three again")...)
}

// isolate kills all but the leader of p.
func (c cluster) isolate(p raw.Partition) (survivor *harness.Broker, killed []*harness.Broker) {
	c.t.Helper()
	survivor = c.leader(p)
	killed = c.running(survivor)
	for _, b := range killed {
		b.Kill()
	}
	return survivor, killed
}

func TestNothingIsAcknowledgedWithoutAMajority(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	c.produce(p, batch("before"))
	survivor, killed := c.isolate(p)

	var doubtful []string
	for _, acks := range []int16{1, -1} {
		value := fmt.Sprint("acks=", acks)
		req := raw.Produce(raw.ProduceVersion, acks, p.With(batch(value)))
		req.TimeoutMillis = 500
		answer := c.produceAt(survivor, req)
		check.Equal(t, "offset of a failure", answer.BaseOffset, -1)
		if among(answer.ErrorCode, kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend) {
			doubtful = append(doubtful, value)
		} else if !among(answer.ErrorCode, kerr.NotLeaderForPartition, kerr.NotEnoughReplicas) {
			t.Fatalf("%s got %v", value, kerr.ErrorForCode(answer.ErrorCode))
		}
	}
	if answer := c.fetchAt(survivor, fetchFromRack(survivor.Rack, p.At(1))); answer.HighWatermark > 1 || len(answer.RecordBatches) > 0 {
		t.Fatal("a record that only one broker holds can be read")
	}
	creation := raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic("doubtful", 1))
	creation.TimeoutMillis = 500
	check.Code(t, "CreateTopics", c.ask[*kmsg.CreateTopicsResponse](survivor, creation).Topics[0].ErrorCode, kerr.RequestTimedOut)
	c.awaitAll("the partition has no leader", func(b *harness.Broker) bool {
		described := c.describe(b, p)
		return described.Leader == -1 && described.ErrorCode == kerr.LeaderNotAvailable.Code && b.Metrics()["pandad_leaderless_partitions"] == 1
	})

	harness.StartTogether(killed...)
	c.produce(p, batch("after"))
	values := c.leader(p).Dial(t).Values(p)
	c.expectCopies(p, values...)
	check.Equal(t, "values", slices.DeleteFunc(values, func(v string) bool { return slices.Contains(doubtful, v) }), []string{"before", "after"})
}

func TestRecoveringFromALostMajority(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1)).Partition(0)
	c.produce(p, batch("before"))
	c.expectCopies(p, "before")
	expectRefusal := func(b *harness.Broker, what string, recovery status.Recovery) {
		t.Helper()
		if _, err := (&client.Client{Addr: b.AdminURL()}).Recover(t.Context(), recovery); err == nil || !strings.Contains(err.Error(), "409") {
			t.Fatalf("a recovery %s got %v, want status 409", what, err)
		}
	}
	id := c.status(c.Brokers[0]).ID
	expectRefusal(c.Brokers[0], "from live brokers", status.Recovery{ClusterID: id, Lost: ids(c.Brokers[1:]...)})
	survivor, lost := c.isolate(p)
	c.awaitAll("the others are down", func(b *harness.Broker) bool {
		return !slices.ContainsFunc(c.status(b).Brokers, func(m status.Member) bool { return m.Alive && m.ID != b.ID })
	})
	check.Len(t, c.ask[*kmsg.MetadataResponse](survivor, raw.Metadata(raw.MetadataVersion)).Brokers, 3) // it may be the one that is cut off
	expectRefusal(survivor, "of another cluster", status.Recovery{ClusterID: "another", Lost: ids(lost...)})
	expectRefusal(survivor, "that leaves no majority", status.Recovery{ClusterID: id, Lost: ids(lost[0])})

	harness.Run(t, "cluster", "recover", "--admin", survivor.AdminURL(), "--lost", idOf(lost[0])+","+idOf(lost[1]), "--yes")
	check.Equal(t, "next offset", c.produce(p, batch("after")), 1)
	c.produce(c.create(replicated(1)).Partition(0), batch("new"))
	c.awaitHealth()

	// A lost broker that runs again is turned away, and the recovery outlasts a restart.
	lost[0].Launch()
	lost[0].AwaitExit()
	survivor.Kill()
	survivor.Start()
	c.expectCopies(p, "before", "after")

	c.Add(inRack("d"))
	c.Add(inRack("e"))
	c.command("replicas", p.Topic.Name, "--factor", "3")
	c.awaitISR(p, c.running()...)
	c.expectCopies(p, "before", "after")
}

func TestRecoveringASoleReplicaFromAReplacedDisk(t *testing.T) {
	c := start(t)
	victim := c.Brokers[0]
	p, kept := c.createOn(ids(victim)), c.create(replicated(1)).Partition(0)
	c.produce(p, batch("lost"))
	c.produce(kept, batch("kept"))
	c.expectCopies(kept, "kept")
	victim.Kill()
	victim.Wipe()
	victim.Start()
	c.expectCopies(kept, "kept")
	c.awaitGauge("pandad_leaderless_partitions", 1)

	harness.Run(t, "cluster", "recover", "--admin", c.Brokers[1].AdminURL(), "--yes")
	check.Equal(t, "next offset", c.produce(p, batch("after")), 0)
	c.awaitHealth()
	c.expectCopies(kept, "kept")
}
