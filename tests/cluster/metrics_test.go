package cluster

import (
	"fmt"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func (c cluster) awaitGauge(metric string, want float64) {
	c.t.Helper()
	c.awaitAll(fmt.Sprint(metric, " is ", want), func(b *harness.Broker) bool {
		got, exported := b.Metrics()[metric]
		return exported && got == want
	})
}

func TestClusterMetrics(t *testing.T) {
	c := startIn(t, "a", "a", "b")
	victim := c.Brokers[0]
	p := c.createOn(ids(c.Brokers...))
	c.createOn(ids(victim))
	c.awaitGauge("pandad_single_rack_partitions", 1)
	c.awaitGauge("pandad_under_replicated_partitions", 0)
	c.awaitGauge("pandad_leaderless_partitions", 0)
	c.awaitAll("the disk has room", func(b *harness.Broker) bool { return b.Metrics()["pandad_disk_free_bytes"] > 0 })
	elections := func() (sum float64) {
		for _, b := range c.Brokers[1:] {
			sum += b.Total("pandad_elections_total", "shard=")
		}
		return sum
	}
	before := elections()

	victim.Kill()
	for range 5 {
		c.produce(p, batch("missed"))
	}
	leader := c.leader(p)
	lag := func() float64 { return leader.Total("pandad_follower_lag_batches", `broker="`+idOf(victim)+`"`) }
	harness.Eventually(t, "the follower lags", func() bool { return lag() >= 5 })
	check.Equal(t, "an election is counted", elections() > before, true)
	c.awaitGauge("pandad_leaderless_partitions", 1)
	c.awaitGauge("pandad_under_replicated_partitions", 1)

	victim.Start()
	harness.Eventually(t, "the follower has caught up", func() bool { return lag() == 0 })
	c.awaitGauge("pandad_leaderless_partitions", 0)
	c.awaitGauge("pandad_under_replicated_partitions", 0)
}
