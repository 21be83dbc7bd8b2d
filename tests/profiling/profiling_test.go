package profiling

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cmd/pandad/top"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func batchOf(records, size int) raw.Batch {
	return raw.NewBatch(time.Now().UnixMilli(), slices.Repeat([]string{strings.Repeat("x", size)}, records)...)
}

func TestAHotPartitionShowsOnItsShard(t *testing.T) {
	for hot := range 2 {
		t.Run(fmt.Sprint("shard ", hot), func(t *testing.T) {
			b, topic := start(t)
			cold := 1 - hot
			const clientID = "hot\x1b[2J"
			produce(t, b, clientID, topic.Partition(hot).With(batchOf(10, 100)))

			var report top.Report
			harness.Eventually(t, "top lists a partition and a client", func() bool {
				report = runTop(t, b)
				return len(report.HotPartitions) > 0 && len(report.HotClients) > 0 && report.Shards[hot].BytesIn > 0
			})
			hottest := report.HotPartitions[0]
			check.Equal(t, "hottest partition", []any{hottest.Topic, int(hottest.Partition), hottest.Shard}, []any{topic.Name, hot, hot})
			check.Equal(t, "hottest client", report.HotClients[0].ClientID, clientID)
			check.Equal(t, "bytes into the other shard", report.Shards[cold].BytesIn, 0)
			if core := report.Shards[hot]; core.Flushes.PerSecond == 0 || core.Work == 0 || core.SubmissionsPerEnter < 1 {
				t.Errorf("the hot shard reports %+v", core)
			}
			var stages []string
			for _, stage := range report.APIs[0].Stages {
				stages = append(stages, stage.Name)
			}
			check.Equal(t, "stages of "+report.APIs[0].Name, stages, []string{"read", "hop", "append", "flush", "reply"})
			if table := harness.Run(t, "top", "--admin", b.AdminURL(), "--interval", "100ms"); !strings.Contains(table, `hot\x1b[2J`) {
				t.Errorf("the client id is not shown as text:\n%q", table)
			}

			series := b.Metrics()
			for shard, want := range map[int]bool{hot: true, cold: false} {
				for _, name := range []string{
					fmt.Sprintf(`pandad_hot_partition_bytes_per_second{partition="%d",shard="%d",topic=%q}`, hot, shard, topic.Name),
					fmt.Sprintf(`pandad_produced_bytes_total{shard="%d"}`, shard),
				} {
					check.Equal(t, name+" > 0", series[name] > 0, want)
				}
			}

			const appending = "pandad/partition.(*Partition)."
			harness.Eventually(t, "the profile has appends", func() bool { return samplesIn(t, b, hot, appending) > 0 })
			check.Equal(t, "appends in the other profile", samplesIn(t, b, cold, appending), 0)
		})
	}
}

func TestAStallShowsOnItsShard(t *testing.T) {
	b, _ := start(t, "--stall-threshold", "4ms")
	topic := costlyTopic(t, b, 2)
	// A partition's first append runs in the task group that loaded it.
	b.Dial(t).Produce(topic.Partition(1), batchOf(1, 1))
	produce(t, b, "costly", topic.Partition(1).With(costlyBatch()))

	const deflating = "flate."
	warning := regexp.MustCompile(`stalled.*"shard": (\d+), "group": "([^"]+)", "at_least": "[^"]+", "stack": .*` + regexp.QuoteMeta(deflating))
	var logged []string
	harness.Eventually(t, "a stall is logged with a stack through gzip", func() bool {
		logged = warning.FindStringSubmatch(b.Stderr())
		return logged != nil
	})
	check.Equal(t, "shard and group in the log", logged[1:], []string{"1", "requests"})

	// A crowded machine can stall the other shard too, but not in this code.
	harness.Eventually(t, "top counts stalls and lists the request", func() bool {
		report := runTop(t, b)
		return report.Shards[1].Stalls > 0 && slices.ContainsFunc(report.Slowest, func(r top.SlowRequest) bool { return r.ClientID == "costly" })
	})
	if stalls := b.Metrics()[`pandad_stalls_total{shard="1"}`]; stalls == 0 {
		t.Error("the metrics count no stall")
	}
	harness.Eventually(t, "the profile has gzip", func() bool { return samplesIn(t, b, 1, deflating) > 0 })
	check.Equal(t, "gzip in the other profile", samplesIn(t, b, 0, deflating), 0)
}

func TestShardThreadsHaveNames(t *testing.T) {
	b, _ := start(t)
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/comm", b.Pid()))
	check.NoError(t, err)
	var names []string
	for _, path := range paths {
		if name, _ := os.ReadFile(path); strings.HasPrefix(string(name), "shard-") { // a thread may have ended
			names = append(names, strings.TrimSpace(string(name)))
		}
	}
	slices.Sort(names)
	check.Equal(t, "threads", names, []string{"shard-0", "shard-1"})
}

func TestSeriesDoNotGrowWithTopicsOrClients(t *testing.T) {
	b, topic := start(t)
	c := b.Dial(t)
	c.Produce(topic.Partition(0), batchOf(1, 1))
	specs := make([]kmsg.CreateTopicsRequestTopic, 1000)
	for i := range specs {
		specs[i] = raw.NewTopic(fmt.Sprint("many-", i), 1)
	}
	var appends []raw.Append
	for _, created := range c.Call[*kmsg.CreateTopicsResponse](raw.CreateTopics(raw.CreateTopicsVersion, specs...)).Topics {
		check.Code(t, "create", created.ErrorCode, nil)
		appends = append(appends, raw.Topic{Name: created.Topic, ID: created.TopicID}.Partition(0).With(batchOf(1, 1)))
	}
	c.Call[*kmsg.ProduceResponse](raw.Produce(raw.ProduceVersion, -1, appends...))
	for i, a := range appends[:100] {
		produce(t, b, fmt.Sprintf("many-%d\xff\"\n", i), a)
	}

	var all, named int
	harness.Eventually(t, "the metrics name partitions and clients", func() bool {
		series := b.Metrics()
		all, named = len(series), 0
		for name := range series {
			if strings.Contains(name, "many-") {
				named++
			}
		}
		return named > 40
	})
	// The bounds that docs/profiling.md states, for two shards.
	if all > 2*800+20 || named > 2*40 {
		t.Errorf("%d series, of which %d name a topic or a client", all, named)
	}
}
