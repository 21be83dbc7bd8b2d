package speed

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kgo"
)

// BenchmarkClusterIdlePartitions creates 10,000 partitions of three replicas and writes a record to each. Once the brokers have
// stopped writing, it reports each one's share of a core; the target is 2%. One op is a second. create-s is until all are in sync.
func BenchmarkClusterIdlePartitions(b *testing.B) {
	const perTopic = 1000
	c := startCluster(b)
	var records []*kgo.Record
	start := time.Now()
	for range scaled(10_000) / perTopic {
		topic := c.create(perTopic)
		for partition := range int32(perTopic) {
			records = append(records, &kgo.Record{Topic: topic.name, Partition: partition, Value: []byte("once")})
		}
	}
	created := time.Since(start)
	client := c.connect(promptClient)
	must(b, client.ProduceSync(b.Context(), records...).FirstErr())
	client.Close()
	c.awaitQuietDisk()

	var before [clusterSize]time.Duration
	for i, broker := range c.Brokers {
		before[i] = cpuTime(b, broker.Pid())
	}
	for b.Loop() {
		time.Sleep(time.Second)
	}
	peak := 0
	for i, broker := range c.Brokers {
		b.ReportMetric(100*float64(cpuTime(b, broker.Pid())-before[i])/float64(b.Elapsed()), fmt.Sprintf("%%core-%d", broker.ID))
		peak = max(peak, broker.PeakRSS())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(created.Seconds(), "create-s")
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
}

// awaitQuietDisk returns when no broker has written for idleTime, so that its checkpoints are over.
func (c cluster) awaitQuietDisk() {
	c.b.Helper()
	var last uint64
	since := time.Now()
	c.await("the brokers stop writing", func() bool {
		var written uint64
		for _, broker := range c.Brokers {
			process, err := procfs.NewProc(broker.Pid())
			must(c.b, err)
			counts, err := process.IO()
			must(c.b, err)
			written += counts.WriteBytes
		}
		if written != last {
			last, since = written, time.Now()
		}
		return time.Since(since) > idleTime
	})
}
