package profiling

import (
	"testing"
	"time"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestPollingShardServesAndNeverSleeps(t *testing.T) {
	harness.PandadOnly(t)
	b := harness.Start(t, harness.Options{Shards: 1, Memory: "64MiB", Flags: []string{"--poll"}})
	c := b.Dial(t)
	p := c.CreateTopic(1).Partition(0)
	c.Produce(p, raw.NewBatch(time.Now().UnixMilli(), "polled"))
	check.Equal(t, "values", c.Values(p), []string{"polled"})

	slept, reported := b.Metrics()[`pandad_shard_seconds_total{shard="0",state="sleep"}`]
	check.Equal(t, "sleep is reported", reported, true)
	check.Equal(t, "seconds asleep", slept, 0)
}
